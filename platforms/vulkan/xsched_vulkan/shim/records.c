/* Finds our records of the program's instances, devices and queues. */
#include "shim.h"

XsMap instances, devices, queues;

Instance *instance_of(const void *object) { return xs_map_get(&instances, *(void *const *)object); }
Device *device_of(const void *object) { return xs_map_get(&devices, *(void *const *)object); }
Queue *find_queue(VkQueue handle) { return xs_map_get(&queues, handle); }

const void *find_in_chain(const void *chain, VkStructureType type) {
    const VkBaseInStructure *item = chain;
    while (item && item->sType != type) item = item->pNext;
    return item;
}

bool may_cut(Device *device) {
    if (device->cuts_always || !XS_LOAD(device->queues)) return true;
    EACH_SCHEDULED(queue, device) {
        if (xs_queue_level(queue->core) == 2) return true;
    }
    return false;
}

/* Recording takes tens of microseconds, in which a worse queue could start a whole slice. */
void expect_submit(Device *device) {
    EACH_SCHEDULED(queue, device) xs_queue_expect_work(queue->core);
}

void note_frame(Device *device) { EACH_SCHEDULED(queue, device) xs_queue_note_frame(queue->core); }

bool has_extension(Instance *instance, VkPhysicalDevice physical, const char *name) {
    uint32_t count = 0;
    instance->extensions(physical, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    bool is_there = false;
    if (all) instance->extensions(physical, NULL, &count, all);
    for (uint32_t i = 0; all && i < count; i++) is_there |= strcmp(all[i].extensionName, name) == 0;
    free(all);
    return is_there;
}
