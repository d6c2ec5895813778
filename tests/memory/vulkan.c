/* The scenarios expect a cap of 32 MiB. */
#include "puppet.h"

#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

static VkPhysicalDevice physical;
static VkDevice device;

static void open_device(void) {
    VkDeviceQueueCreateInfo one = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, (float[]){1}};
    VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, &one};
    CHECK(!vkCreateDevice(physical, &info, NULL, &device));
}

static void start(void) {
    VkInstance instance;
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo about = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
    CHECK(!vkCreateInstance(&about, NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) >= 0 && physical);
    open_device();
}

static uint64_t device_size(void) {
    VkPhysicalDeviceMemoryProperties old;
    VkPhysicalDeviceMemoryProperties2 new = {TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2)};
    vkGetPhysicalDeviceMemoryProperties(physical, &old);
    vkGetPhysicalDeviceMemoryProperties2(physical, &new);
    CHECK(old.memoryHeaps->size == new.memoryProperties.memoryHeaps->size);
    return old.memoryHeaps->size;
}

static void *allocate(uint64_t bytes) {
    VkDeviceMemory memory;
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = bytes};
    VkResult result = vkAllocateMemory(device, &info, NULL, &memory);
    CHECK(result == VK_SUCCESS || result == VK_ERROR_OUT_OF_DEVICE_MEMORY);
    return result ? NULL : memory;
}

static void release(void *memory) { vkFreeMemory(device, memory, NULL); }

static void devices(void) {
    VkDevice first = device;
    CHECK(allocate(20 * MIB));
    open_device();
    void *kept = allocate(2 * MIB);
    release(NULL);
    CHECK(room() == 10);
    vkDestroyDevice(first, NULL);
    CHECK(room() == 30);
    release(kept);
}

/* An older lavapipe leaves these numbers alone, so they stand in for a busy driver's answer. */
static void budget(void) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT heaps = {
        TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT), NULL, {900 * MIB}, {500 * MIB}};
    VkPhysicalDeviceMemoryProperties2 about = {TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2), &heaps};
    void *memory = allocate(20 * MIB);
    vkGetPhysicalDeviceMemoryProperties2(physical, &about);
    CHECK(*heaps.heapBudget == 32 * MIB && *heaps.heapUsage == 20 * MIB);
    release(memory);
}

static void run_scenario(const char *name) {
    CHECK(!strcmp(name, "devices") || !strcmp(name, "budget"));
    strcmp(name, "devices") ? budget() : devices();
}
