/* What port.toml and the hand-written parts share. A function named XFoo takes over clFoo. */
#pragma once
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))
/* The next layer's function, or the driver's. */
#define CL(name) xs_real(cl##name)
#define ASK(get, object, what, answer) (!CL(get)(object, what, sizeof answer, &answer, NULL))
/* The handle that a function answers with, or NULL. */
#define ANSWER(get, object, what)                                                                  \
    ({                                                                                             \
        void *answer;                                                                              \
        get(object, what, sizeof answer, &answer, NULL) ? NULL : answer;                           \
    })
#define add_barrier(...) xs_next(clEnqueueBarrierWithWaitList)(__VA_ARGS__, NULL)

typedef struct {
    const char *platform, *device; /* how their names begin */
    XsManners manners;
    bool is_thread_safe;       /* as the specification asks, and as Oclgrind is not */
    bool keeps_order;          /* even on an out-of-order queue, nothing overtakes a gate */
    bool overlaps_queues;      /* a kernel can run while one of another queue does */
    bool sizes_by_range;       /* its choice of a local size ignores barriers and local memory */
    bool finds_locals_by_name; /* so it misses those of a kernel that another calls */
    bool misplaces_barriers;   /* see guard.cl */
    bool loads_kernel_files; /* as .../NAME/VARIANT/NAME.so, which tells where a worker may park */
    bool finish_misses_flushed; /* clFinish does not wait for what another thread has flushed */
} Driver;

/* What we keep for a queue, beside the core's. */
typedef struct {
    cl_command_queue handle;
    cl_context context;
    cl_device_id device;
    const Driver *driver;
    bool is_cpu, takes_gates, may_overtake;
    cl_command_queue_properties profiling;
    cl_uint groups_at_once;
    bool is_lowered;          /* we have added a priority to its properties */
    size_t listed_properties; /* the length of the program's own list */

    /* For launches in slices, of which one runs at a time. */
    pthread_mutex_t equipping;
    uint64_t launches;
    uint64_t *stop_word; /* NULL if a running kernel could not be relied on to see it */
    cl_mem stop;         /* over that word, unless it is in shared virtual memory */
    cl_mem claims;       /* for each work-group, the number of the last launch in which it ran */
    cl_mem scratch;      /* if commands may overtake: for the command that stands for a launch */
    struct SideQueue {
        cl_command_queue handle;
        cl_event last;
    } side_queues[XS_MAX_SLICES_AT_ONCE]; /* for the slices after the first */
} Queue;

/* device.c. False for a queue that is not to be scheduled. */
bool describe_queue(cl_command_queue handle, XsQueueSetup *setup);
XsDeviceKey key_of(cl_device_id device);

/* memory.c. Its `text` names the device, or with NULL the context's first. */
XsDeviceKey key_of_memory(cl_context context, cl_device_id device);
/* 0 for arguments that are missing, or too large to count: the driver will refuse those. */
uint64_t image_bytes(const cl_image_format *format, size_t width, size_t height, size_t depth);
uint64_t described_bytes(const cl_image_format *format, const cl_image_desc *image);
cl_mem storage_of(const cl_image_desc *image);

/* workers.c. A CPU device's threads, if all of them are known and can be parked; else NULL. */
XsWorkers *find_workers(cl_context context, cl_device_id device);

/* events.c. Changes the count of those that the program has yet to set, and returns it. */
long count_user_events(long change);
/* A launch in slices, for which the program has a stand-in's event. */
typedef struct Span Span;
Span *hold_span(cl_event event);
Span *begin_span(cl_event stand_in, cl_event first_slice);
/* Takes over the event. Either may be NULL. */
void end_span(Span *span, cl_event last_slice);

/* extensions.c. The program has a way to set kernel arguments that we cannot see. */
extern bool has_unseen_arguments;
extern XsMap queue_of_buffer; /* noted when it is made, since PoCL 3.1 answers wrongly if asked */

/* slicing.c */
/* Whether XSCHED_OPENCL_SLICE asks for every launch to be sliced. */
bool slices_always(void);
/* Releases what the queue's slices have needed. */
void unequip(Queue *queue);

/* launch.c */
typedef struct {
    cl_uint dimensions;
    const size_t *offset, *global, *local;
} Range;
/* `launch` has the core's queue and the events. */
cl_int launch_kernel(XsLaunch *launch, cl_command_queue queue, cl_kernel kernel, Range range);

/* Reads a variable that is one of two words. */
static inline bool choose(const char *name, const char *yes, const char *no, bool usual) {
    const char *given = getenv(name) ?: "";
    if (!strcasecmp(given, yes) || !strcasecmp(given, no)) return !strcasecmp(given, yes);
    if (*given)
        xs_fall_back(XS_FALLBACK_BAD_SETTING, "ignoring %s=%s: choose %s or %s", name, given, no,
                     yes);
    return usual;
}

static inline XsEventState state_of(cl_event event) {
    cl_int status;
    if (!ASK(GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, status) || status < 0)
        return XS_EVENT_FAILED;
    if (status == CL_COMPLETE) return XS_EVENT_ENDED;
    return status == CL_QUEUED ? XS_EVENT_QUEUED : XS_EVENT_BEGUN;
}

static inline uint64_t owner_of(cl_event event) {
    cl_command_queue queue;
    return ASK(GetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) ? (uintptr_t)queue : XS_ANY;
}

static inline cl_event mark(cl_command_queue queue) {
    cl_event event;
    return CL(EnqueueMarker)(queue, &event) == CL_SUCCESS ? event : NULL;
}

static inline void CL_CALLBACK relay(cl_event event, cl_int status, void *notify) {
    ((void (*)(void))notify)();
}

/* A failure also ends the commands that were last seen to wait for some other event. */
static inline void CL_CALLBACK report_end(cl_event event, cl_int status, void *unused) {
    xs_event_ended(status == CL_COMPLETE ? event : NULL);
}
