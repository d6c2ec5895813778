/* The priority that the driver gives a queue among all processes. A compositor asks for a high one,
 * and we ask for a low one on behalf of a program in the background. */
#include "shim.h"

/* Well above what people give a job, and with room above them. */
enum { HIGH_PRIORITY = 64, REALTIME_PRIORITY = 128 };

typedef VkDeviceQueueGlobalPriorityCreateInfoKHR Priority;

static const Priority *priority_of(const VkDeviceQueueCreateInfo *queues) {
    return FIND(queues->pNext, DEVICE_QUEUE_GLOBAL_PRIORITY_CREATE_INFO_KHR);
}

int asked_priority(const VkDeviceCreateInfo *info) {
    int highest = 0;
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
        const Priority *asked = priority_of(&info->pQueueCreateInfos[i]);
        if (asked && asked->globalPriority == VK_QUEUE_GLOBAL_PRIORITY_REALTIME_KHR)
            highest = REALTIME_PRIORITY;
        if (asked && asked->globalPriority == VK_QUEUE_GLOBAL_PRIORITY_HIGH_KHR)
            highest = XS_MAX(highest, HIGH_PRIORITY);
    }
    return highest;
}

static const char *find_extension(Instance *instance, VkPhysicalDevice physical) {
    if (has_extension(instance, physical, VK_EXT_GLOBAL_PRIORITY_EXTENSION_NAME))
        return VK_EXT_GLOBAL_PRIORITY_EXTENSION_NAME;
    if (has_extension(instance, physical, VK_KHR_GLOBAL_PRIORITY_EXTENSION_NAME))
        return VK_KHR_GLOBAL_PRIORITY_EXTENSION_NAME;
    return NULL;
}

bool create_with_low_priority(PFN_vkCreateDevice create, VkPhysicalDevice physical,
                              VkDeviceCreateInfo info, const VkAllocationCallbacks *allocator,
                              VkDevice *made) {
    const char *extension =
        xs_is_background() ? find_extension(instance_of(physical), physical) : NULL;
    if (!extension || !info.queueCreateInfoCount) return false;
    VkDeviceQueueCreateInfo queues[info.queueCreateInfoCount];
    Priority lows[info.queueCreateInfoCount];
    for (uint32_t i = 0; i < info.queueCreateInfoCount; i++) {
        queues[i] = info.pQueueCreateInfos[i];
        if (priority_of(&queues[i])) return false;
        lows[i] = (Priority){TYPE(DEVICE_QUEUE_GLOBAL_PRIORITY_CREATE_INFO_KHR), queues[i].pNext,
                             VK_QUEUE_GLOBAL_PRIORITY_LOW_KHR};
        queues[i].pNext = &lows[i];
    }
    const char *names[info.enabledExtensionCount + 1];
    uint32_t count = 0;
    for (uint32_t i = 0; i < info.enabledExtensionCount; i++)
        if (strcmp(info.ppEnabledExtensionNames[i], extension) != 0)
            names[count++] = info.ppEnabledExtensionNames[i];
    names[count++] = extension;
    info.pQueueCreateInfos = queues;
    info.enabledExtensionCount = count;
    info.ppEnabledExtensionNames = names;
    return create(physical, &info, allocator, made) == VK_SUCCESS;
}
