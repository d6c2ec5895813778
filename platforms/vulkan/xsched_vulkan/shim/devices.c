/* A device's key and levels, and the life of its queues. */
#include "shim.h"

#include <sched.h>
#include <strings.h>

/* Vulkan has no query for this. Too small a guess only makes the first ranges short. */
enum { GROUPS_THAT_FILL_A_GPU = 256 };

static const XsPort PORT = {
    .platform = "vulkan",
    .driver = {.ok = VK_SUCCESS, .finish = XS_FINISH_BY_MARKER, .markers = &MARKER_CALLS},
};

/* ---- Devices ---- */

static void write_key(Device *device, VkPhysicalDevice physical,
                      const VkPhysicalDeviceProperties *basic) {
    device->key = identify(physical);
    if (*device->key.text) return;
    sprintf(device->key.text, "model:%04x:%04x", basic->vendorID, basic->deviceID);
    xs_fall_back(XS_FALLBACK_UNSEEN_QUEUE, "the driver does not say which GPU this is, so the "
                                           "program is scheduled only against others like it");
}

static bool reads_cut_always(void) {
    const char *given = getenv("XSCHED_VULKAN_CUT") ?: "";
    if (*given && strcasecmp(given, "auto") && strcasecmp(given, "always"))
        xs_fall_back(XS_FALLBACK_BAD_SETTING,
                     "ignoring XSCHED_VULKAN_CUT=%s: choose auto or always", given);
    return !strcasecmp(given, "always");
}

static uint32_t count_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
}

bool follow_device(Device *device, VkPhysicalDevice physical, Threads before) {
    VkPhysicalDeviceProperties about;
    device->instance->properties(physical, &about);
    if (XS_MIN(device->instance->version, about.apiVersion) < VK_API_VERSION_1_1)
        device->next[xs_index_vkCmdDispatchBase] = device->next[xs_index_vkCmdDispatchBaseKHR];
    device->is_cpu = about.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    device->groups_at_once = device->is_cpu ? count_cores() : GROUPS_THAT_FILL_A_GPU;
    device->cuts_always = reads_cut_always();
    write_key(device, physical, &about);
    bool is_lavapipe = device->is_cpu && strncmp(about.deviceName, "llvmpipe", 8) == 0;
    device->can_park = is_lavapipe && find_workers(device->instance, before);
    follow_memory(device, physical);
    xs_guard_exit();
    return xs_map_put(&devices, *(void **)device->handle, device);
}

void XDestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator) {
    if (!handle) return;
    Device *device = device_of(handle);
    flush_device(handle);
    xs_port_remove(&PORT, (XsNative){(uintptr_t)handle, XS_ANY});
    for (Queue *queue; (queue = device->queues); free(queue)) {
        device->queues = queue->next;
        free_slicer(queue);
        if (queue->core) xs_queue_release(queue->core);
        xs_map_remove(&queues, queue->handle);
    }
    forget_all_objects(device);
    forget_swap(device);
    xs_map_remove(&devices, *(void **)handle);
    VK(device, DestroyDevice)(handle, allocator);
    if (device->can_park) xs_workers_prune(device->instance->workers);
    free(device);
}

/* ---- Queues ---- */

static void offer_to_core(Queue *queue) {
    Device *device = queue->device;
    XsNative native = {(uintptr_t)device->handle, (uintptr_t)queue->handle};
    XsQueueSetup setup;
    xs_port_describe(&PORT, native, &device->key, &setup);
    setup.max_level = device->can_park ? 3 : 2;
    setup.cuts_ahead = true;
    setup.driver_priority = device->priority;
    if (device->can_park) {
        setup.level_3 = XS_PREEMPT_BY_PARKING;
        setup.workers = device->instance->workers;
    }
    xs_port_adopt(&setup);
    XsQueue *core = xs_port_find(&PORT, native), *none = NULL;
    /* Threads that share a queue may both make its first submit. */
    if (core && !__atomic_compare_exchange_n(&queue->core, &none, core, false, __ATOMIC_ACQ_REL,
                                             __ATOMIC_ACQUIRE))
        xs_queue_release(core);
    __atomic_store_n(&queue->was_offered, true, __ATOMIC_RELEASE);
}

Queue *scheduled_queue(VkQueue handle) {
    Queue *queue = find_queue(handle);
    if (!queue || xs_inside_driver()) return NULL;
    if (!__atomic_load_n(&queue->was_offered, __ATOMIC_ACQUIRE)) offer_to_core(queue);
    return queue->core ? queue : NULL;
}

/* Returns whether it is the device's first. */
static bool add_queue(Device *device, uint32_t family, VkQueue handle) {
    XS_LOCKED(&device->lock);
    if (find_queue(handle)) return false;
    Queue *queue = calloc(1, sizeof *queue);
    if (queue) *queue = (Queue){device->queues, device, handle, family};
    if (!queue || !xs_map_put(&queues, handle, queue)) {
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a queue runs unscheduled");
        return free(queue), false;
    }
    __atomic_store_n(&device->queues, queue, __ATOMIC_RELEASE);
    return !queue->next;
}

/* Programs ask for every queue and use few, so only the first joins the server before it is used.
 */
void follow_queue(VkDevice device, uint32_t family, VkQueue handle) {
    if (handle && add_queue(device_of(device), family, handle)) scheduled_queue(handle);
}
