/* The program's events: those that it sets, its callbacks, and the one that it gets for a launch in
 * slices. That is a stand-in's, and answers for the launch from its first slice to its last. */
#include "shim.h"

struct Span {
    unsigned references; /* the program's, its callbacks', and the launch's */
    cl_event stand_in, first, last;
};

typedef struct {
    void(CL_CALLBACK *notify)(cl_event, cl_int, void *);
    void *argument;
    Span *span;
} Callback;

static XsMap spans;

long count_user_events(long change) {
    static long unset;
    return __atomic_add_fetch(&unset, change, __ATOMIC_RELAXED);
}

Span *hold_span(cl_event event) {
    Span *span = xs_map_get(&spans, event);
    if (span) __atomic_add_fetch(&span->references, 1, __ATOMIC_RELAXED);
    return span;
}

static void drop(Span *span) {
    if (!span || __atomic_sub_fetch(&span->references, 1, __ATOMIC_ACQ_REL)) return;
    xs_map_remove(&spans, span->stand_in);
    CL(ReleaseEvent)(span->stand_in);
    CL(ReleaseEvent)(span->first);
    if (span->last) CL(ReleaseEvent)(span->last);
    free(span);
}

Span *begin_span(cl_event stand_in, cl_event first_slice) {
    Span *span = malloc(sizeof *span);
    if (span) *span = (Span){2, stand_in, first_slice};
    if (!span || !xs_map_put(&spans, stand_in, span)) return free(span), NULL;
    CL(RetainEvent)(stand_in);
    CL(RetainEvent)(first_slice);
    return span;
}

void end_span(Span *span, cl_event last_slice) {
    if (span) __atomic_store_n(&span->last, last_slice, __ATOMIC_RELEASE);
    if (!span && last_slice) CL(ReleaseEvent)(last_slice);
    drop(span);
}

cl_int XReleaseEvent(cl_event event) {
    drop(xs_map_get(&spans, event));
    return CL(ReleaseEvent)(event);
}

cl_int XGetEventInfo(cl_event event, cl_event_info what, size_t room, void *value, size_t *size) {
    cl_int status = CL(GetEventInfo)(event, what, room, value, size), first, *answer = value;
    Span *span = status == CL_SUCCESS && value ? xs_map_get(&spans, event) : NULL;
    if (span && what == CL_EVENT_COMMAND_TYPE) *answer = CL_COMMAND_NDRANGE_KERNEL;
    if (span && what == CL_EVENT_COMMAND_EXECUTION_STATUS && *answer > CL_COMPLETE &&
        ASK(GetEventInfo, span->first, what, first))
        *answer = XS_MAX(first, CL_RUNNING);
    return status;
}

cl_int XGetEventProfilingInfo(cl_event event, cl_profiling_info what, size_t room, void *value,
                              size_t *size) {
    cl_int status = CL(GetEventProfilingInfo)(event, what, room, value, size);
    Span *span = status == CL_SUCCESS ? xs_map_get(&spans, event) : NULL;
    if (!span) return status;
    bool is_early = what <= CL_PROFILING_COMMAND_START;
    cl_event slice = is_early ? span->first : __atomic_load_n(&span->last, __ATOMIC_ACQUIRE);
    return slice ? CL(GetEventProfilingInfo)(slice, what, room, value, size) : status;
}

static void CL_CALLBACK call_back(cl_event event, cl_int status, void *pointer) {
    Callback callback = *(Callback *)pointer;
    free(pointer);
    xs_mark_in_callback(true);
    callback.notify(callback.span ? callback.span->stand_in : event, status, callback.argument);
    xs_mark_in_callback(false);
    drop(callback.span);
}

cl_int XSetEventCallback(cl_event event, cl_int when,
                         void(CL_CALLBACK *notify)(cl_event, cl_int, void *), void *argument) {
    Callback *callback = notify ? malloc(sizeof *callback) : NULL;
    if (!callback) return CL(SetEventCallback)(event, when, notify, argument);
    Span *span = hold_span(event);
    *callback = (Callback){notify, argument, span};
    cl_event watched = span && when != CL_COMPLETE ? span->first : event;
    cl_int status = CL(SetEventCallback)(watched, when, call_back, callback);
    if (status != CL_SUCCESS) drop(span), free(callback);
    return status;
}
