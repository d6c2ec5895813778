/* A device's key and levels, and the life of its queues. */
#include "shim.h"

#include <sched.h>
#include <strings.h>

/* Vulkan has no query for this. Too small a guess only makes the first ranges short. */
enum { GROUPS_THAT_FILL_A_GPU = 256 };

static XsMap devices, queues;

Device *device_of(const void *object) { return xs_map_get(&devices, *(void *const *)object); }
Queue *find_queue(VkQueue handle) { return xs_map_get(&queues, handle); }

/* The same as OpenCL's, so that programs of both are scheduled against each other. */
static void write_key(Device *device, const VkPhysicalDeviceProperties *properties,
                      const uint8_t uuid[VK_UUID_SIZE]) {
    char *key = device->key.text;
    if (device->is_cpu) {
        strcpy(key, "cpu");
    } else if (memcmp(uuid, (uint8_t[VK_UUID_SIZE]){0}, VK_UUID_SIZE)) {
        key += sprintf(key, "uuid:");
        for (unsigned i = 0; i < VK_UUID_SIZE; i++) key += sprintf(key, "%02x", uuid[i]);
    } else {
        sprintf(key, "model:%04x:%04x", properties->vendorID, properties->deviceID);
        xs_fall_back(XS_FALLBACK_UNSEEN_QUEUE,
                     "this program can't ask for its GPU's UUID, so it is scheduled only against "
                     "other programs of Vulkan 1.0");
    }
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

bool follow_device(Device *device, const VkPhysicalDeviceProperties *properties,
                   const uint8_t uuid[VK_UUID_SIZE]) {
    device->is_cpu = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    device->groups_at_once = device->is_cpu ? count_cores() : GROUPS_THAT_FILL_A_GPU;
    device->cuts_always = reads_cut_always();
    write_key(device, properties, uuid);
    bool is_lavapipe = device->is_cpu && strncmp(properties->deviceName, "llvmpipe", 8) == 0;
    device->port = (XsPort){
        .platform = "vulkan",
        .max_level = is_lavapipe && enlist_workers(false) ? 3 : 2,
        .driver = {VK_SUCCESS, await_flight, .has_tickets = true, .waits_by_ticket = true},
    };
    return xs_map_put(&devices, *(void **)device->handle, device);
}

void expect_drawing(VkDevice handle) {
    Device *device = device_of(handle);
    if (device->port.max_level == 3 && !__atomic_exchange_n(&device->draws, true, __ATOMIC_RELAXED))
        enlist_workers(true);
}

static void offer_to_runner(Queue *queue) {
    Device *device = queue->device;
    XsNative native = {(uintptr_t)device->handle, (uintptr_t)queue->handle};
    queue->was_offered = true;
    xs_port_add_queue(&device->port, native, &device->key);
    XsQueue *runner = xs_port_find(&device->port, native);
    /* Level 2 stops nothing that is in flight: it keeps that short. */
    if (runner) xs_engine_preempt_from(xs_queue_engine(runner), 3);
    if (runner) xs_engine_vary_windows(xs_queue_engine(runner));
    XS_LOCKED(&device->lock);
    queue->runner = runner;
}

Queue *scheduled_queue(VkQueue handle) {
    Queue *queue = find_queue(handle);
    if (!queue || xs_inside_driver()) return NULL;
    if (!queue->was_offered) offer_to_runner(queue);
    return queue->runner ? queue : NULL;
}

static bool add_queue(Device *device, uint32_t family, VkQueue handle) {
    XS_LOCKED(&device->lock);
    if (find_queue(handle)) return false;
    Queue *queue = calloc(1, sizeof *queue);
    if (queue) *queue = (Queue){device->queues, device, handle, family};
    if (!queue || !xs_map_put(&queues, handle, queue)) {
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a queue runs unscheduled");
        return free(queue), false;
    }
    device->queues = queue;
    return !queue->next;
}

/* Programs ask for every queue and use few, so only the first joins the server before it is used.
 */
void follow_queue(VkDevice device, uint32_t family, VkQueue handle) {
    if (handle && add_queue(device_of(device), family, handle)) scheduled_queue(handle);
}

bool may_cut(Device *device) {
    XS_LOCKED(&device->lock);
    bool may = device->cuts_always || !device->queues;
    for (Queue *queue = device->queues; queue && !may; queue = queue->next)
        may = queue->runner && xs_engine_level(xs_queue_engine(queue->runner)) == 2;
    return may;
}

void XDestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator) {
    if (!handle) return;
    Device *device = device_of(handle);
    drain_device(handle);
    xs_port_remove(&device->port, (XsNative){(uintptr_t)handle, XS_ANY});
    for (Queue *queue; (queue = device->queues); free(queue)) {
        device->queues = queue->next;
        free_flights(queue);
        if (queue->pool) VK(device, DestroyCommandPool)(handle, queue->pool, NULL);
        if (queue->runner) xs_queue_release(queue->runner);
        xs_map_remove(&queues, queue->handle);
        free(queue->states);
    }
    forget_all_objects(device);
    xs_map_remove(&devices, *(void **)handle);
    VK(device, DestroyDevice)(handle, allocator);
    free(device->held_fences.entries);
    free(device);
}
