/* Opens the first Vulkan device. Any failure exits with 2. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>
#define S(name) .sType = VK_STRUCTURE_TYPE_##name
#define OK(call)                                                                                   \
    do {                                                                                           \
        VkResult r_ = (call);                                                                      \
        if (r_) printf("%s: %d\n", #call, r_), exit(2);                                            \
    } while (0)
static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static void open_device(const char *extension, void *features) {
    VkApplicationInfo app = {S(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    OK(vkCreateInstance(&(VkInstanceCreateInfo){S(INSTANCE_CREATE_INFO), .pApplicationInfo = &app},
                        0, &instance));
    vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical);
    VkPhysicalDeviceVulkan13Features f13 = {S(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), features,
                                            .synchronization2 = 1};
    VkPhysicalDeviceVulkan12Features f12 = {S(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), &f13,
                                            .timelineSemaphore = 1, .vulkanMemoryModel = 1,
                                            .vulkanMemoryModelDeviceScope = 1};
    VkDeviceQueueCreateInfo one = {S(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, (float[]){1}};
    OK(vkCreateDevice(physical,
                      &(VkDeviceCreateInfo){S(DEVICE_CREATE_INFO), &f12, 0, 1, &one,
                                            .enabledExtensionCount = !!extension, &extension},
                      0, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    OK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){S(COMMAND_POOL_CREATE_INFO)}, 0,
                           &pool));
}
static VkCommandBuffer begin(void) {
    VkCommandBuffer made;
    OK(vkAllocateCommandBuffers(
        device, &(VkCommandBufferAllocateInfo){S(COMMAND_BUFFER_ALLOCATE_INFO), 0, pool, 0, 1},
        &made));
    OK(vkBeginCommandBuffer(
        made, &(VkCommandBufferBeginInfo){S(COMMAND_BUFFER_BEGIN_INFO), 0,
                                          VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT}));
    return made;
}
