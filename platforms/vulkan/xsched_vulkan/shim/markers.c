/* Tells when a submit ends, by a fence of our own: the program may reset or destroy its fences, and
 * no thread of ours may wait on its queue. */
#include "shim.h"

#define FIRST_LOOK_NS (200 * XS_US)
#define SLOWEST_LOOK_NS (20 * XS_MS)

typedef struct Wait {
    struct Wait *next;
    Object *timeline;
    uint64_t value;
} Wait;

static Device *device_at(XsNative native) { return device_of((VkDevice)native.context); }

static void drop_first_wait(Marker *marker) {
    Wait *wait = marker->waits;
    marker->waits = wait->next;
    release_object(wait->timeline);
    free(wait);
}

void end_compiling(Marker *marker, void *submit) {
    void *expected = submit ?: XS_LOAD(marker->compiling);
    if (expected && __sync_bool_compare_and_swap(&marker->compiling, expected, NULL))
        xs_compile_end();
}

/* ---- What the core calls ---- */

static bool create(XsNative native, uint64_t *handle) {
    Device *device = device_at(native);
    VkFenceCreateInfo info = {TYPE(FENCE_CREATE_INFO)};
    Marker *marker = calloc(1, sizeof *marker);
    *handle = (uintptr_t)marker;
    if (marker && !VK(device, CreateFence)(device->handle, &info, NULL, &marker->fence))
        return true;
    return free(marker), false;
}

static bool is_passed(XsNative native, uint64_t handle) {
    Device *device = device_at(native);
    Marker *marker = (Marker *)handle;
    if (VK(device, GetFenceStatus)(device->handle, marker->fence) == VK_NOT_READY) return false;
    end_compiling(marker, NULL);
    return true;
}

/* The program may have told of the end by its own fence, a moment before ours was signalled. */
static bool reset(XsNative native, uint64_t handle) {
    Device *device = device_at(native);
    Marker *marker = (Marker *)handle;
    if (marker->is_submitted &&
        (!is_passed(native, handle) || VK(device, ResetFences)(device->handle, 1, &marker->fence)))
        return false;
    while (marker->waits) drop_first_wait(marker);
    marker->is_submitted = marker->was_stuck = false;
    return true;
}

/* Whether the work waits for a value that a timeline has yet to reach. */
static bool is_stuck(Device *device, Marker *marker) {
    for (uint64_t value; marker->waits; drop_first_wait(marker)) {
        Object *timeline = marker->waits->timeline;
        if (!timeline->is_destroyed &&
            !VK(device, GetSemaphoreCounterValue)(device->handle, timeline->handle, &value) &&
            value < marker->waits->value)
            return true;
    }
    return false;
}

/* Khronos's validation layer stalls for 10 s if we see a fence pass before the program's call that
 * let it pass has returned. So we don't wait on a fence while only the host could let it. */
static bool awaits_host(Marker *marker) {
    return ((Sync *)marker->waits->timeline)->last.value < marker->waits->value;
}

static XsMarkerState wait_for(XsNative native, uint64_t handle) {
    Device *device = device_at(native);
    Marker *marker = (Marker *)handle;
    bool stuck = false, has_changed = false;
    if (marker->waits) {
        XS_LOCKED(&device->lock);
        stuck = is_stuck(device, marker);
        has_changed = stuck != marker->was_stuck;
        marker->was_stuck = stuck;
        marker->look_ns =
            has_changed ? FIRST_LOOK_NS : XS_MIN(2 * marker->look_ns, SLOWEST_LOOK_NS);
        if (stuck && !has_changed && awaits_host(marker))
            xs_condition_wait(&device->host_signalled, &device->lock,
                              xs_now_ns() + marker->look_ns);
        if (stuck && awaits_host(marker)) return XS_MARKER_STUCK;
    }
    uint64_t timeout_ns = has_changed ? 0 : stuck ? marker->look_ns : UINT64_MAX;
    if (VK(device, WaitForFences)(device->handle, 1, &marker->fence, VK_TRUE, timeout_ns) ==
        VK_TIMEOUT)
        return stuck ? XS_MARKER_STUCK : XS_MARKER_AHEAD;
    end_compiling(marker, NULL);
    return XS_MARKER_PASSED;
}

static void destroy(XsNative native, uint64_t handle) {
    Device *device = device_at(native);
    Marker *marker = (Marker *)handle;
    if (marker->is_submitted)
        VK(device, WaitForFences)(device->handle, 1, &marker->fence, VK_TRUE, UINT64_MAX);
    end_compiling(marker, NULL);
    while (marker->waits) drop_first_wait(marker);
    VK(device, DestroyFence)(device->handle, marker->fence, NULL);
    free(marker);
}

const XsMarkerCalls MARKER_CALLS = {
    .create = create, .reset = reset, .wait = wait_for, .is_passed = is_passed, .destroy = destroy};

/* ---- Around a submit ---- */

Marker *take_marker(Queue *queue) { return (Marker *)xs_queue_take_marker(queue->core); }

void add_waits(Marker *marker, Device *device, const Batch *batch) {
    for (uint32_t i = 0; marker && i < batch->wait_count; i++) {
        Sync *sync = find_object(device, SEMAPHORES, batch->waits[i].semaphore);
        Wait *wait = sync && sync->is_timeline ? malloc(sizeof *wait) : NULL;
        if (!wait) continue;
        *wait = (Wait){marker->waits, hold_object(sync), batch->waits[i].value};
        marker->waits = wait;
    }
}

void use_marker(Queue *queue, Marker *marker, VkResult result, VkFence programs) {
    if (!marker) return;
    if (!result && programs)
        result = VK(queue->device, QueueSubmit)(queue->handle, 0, NULL, marker->fence);
    marker->is_submitted = !result;
    xs_queue_use_marker(queue->core, (uintptr_t)marker, !result);
}
