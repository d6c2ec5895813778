/* The program sees one event for a sliced launch: the last slice's, with the first's early times.
 */
#include "program.h"

typedef struct {
    unsigned references; /* the program's, to the last slice's event */
    cl_event first;
} Sliced;

static Map sliced_events = MAP_INITIALIZER;

void stand_for_slices(cl_event last, cl_event first) {
    Sliced *sliced = malloc(sizeof *sliced);
    if (!sliced) return;
    *sliced = (Sliced){1, first};
    next.clRetainEvent(first);
    pthread_mutex_lock(&sliced_events.lock);
    bool kept = map_put(&sliced_events, last, sliced);
    pthread_mutex_unlock(&sliced_events.lock);
    if (kept) return;
    next.clReleaseEvent(first);
    free(sliced);
}

cl_int XRetainEvent(cl_event event) {
    Sliced *sliced = map_find(&sliced_events, event);
    if (sliced) __atomic_add_fetch(&sliced->references, 1, __ATOMIC_RELAXED);
    return next.clRetainEvent(event);
}

cl_int XReleaseEvent(cl_event event) {
    Sliced *sliced = map_find(&sliced_events, event);
    if (sliced && __atomic_sub_fetch(&sliced->references, 1, __ATOMIC_ACQ_REL) == 0) {
        pthread_mutex_lock(&sliced_events.lock);
        map_remove(&sliced_events, event);
        pthread_mutex_unlock(&sliced_events.lock);
        release_after_gates((Release)next.clReleaseEvent, sliced->first);
        free(sliced);
    }
    return release_after_gates((Release)next.clReleaseEvent, event);
}

cl_int XGetEventProfilingInfo(cl_event event, cl_profiling_info what, size_t room, void *value,
                              size_t *size_out) {
    cl_int status = next.clGetEventProfilingInfo(event, what, room, value, size_out);
    bool is_early = what >= CL_PROFILING_COMMAND_QUEUED && what <= CL_PROFILING_COMMAND_START;
    Sliced *sliced = status == CL_SUCCESS && is_early ? map_find(&sliced_events, event) : NULL;
    return sliced ? next.clGetEventProfilingInfo(sliced->first, what, room, value, size_out)
                  : status;
}
