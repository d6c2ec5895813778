/* Makes a device whose queue has the global priority given, or none for 0, and waits for its input
 * to end. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

int main(int argc, char **argv) {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkDeviceQueueGlobalPriorityCreateInfoEXT priority = {
        TYPE(DEVICE_QUEUE_GLOBAL_PRIORITY_CREATE_INFO_EXT), .globalPriority = atoi(argv[1])};
    int asks = priority.globalPriority != 0;
    VkDeviceQueueCreateInfo one = {TYPE(DEVICE_QUEUE_CREATE_INFO), asks ? &priority : NULL,
                                   .queueCount = 1, &(float){1}};
    VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, &one,
                               .enabledExtensionCount = asks,
                               (const char *[]){VK_EXT_GLOBAL_PRIORITY_EXTENSION_NAME}};
    if (vkCreateInstance(&(VkInstanceCreateInfo){TYPE(INSTANCE_CREATE_INFO)}, NULL, &instance) ||
        vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) < 0 ||
        vkCreateDevice(physical, &info, NULL, &device))
        return 1;
    vkGetDeviceQueue(device, 0, 0, &queue);
    getchar();
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}
