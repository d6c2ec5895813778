/* What the hand-written parts of the shim share. A function named XFoo takes over clFoo. */
#ifndef XSCHED_OPENCL_SHIM_H
#define XSCHED_OPENCL_SHIM_H
#include "host.h"
#include "port.h"

#include <stdio.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

typedef struct {
    const char *platform, *device; /* how their names begin */
    XsManners manners;
    bool overtakes_gates;      /* on an out-of-order queue */
    bool overlaps_queues;      /* a kernel can run while one of another queue does */
    bool sizes_by_range;       /* its choice of a local size ignores barriers and local memory */
    bool finds_locals_by_name; /* so it misses those of a kernel that another calls */
    bool loads_kernel_files; /* as .../NAME/VARIANT/NAME.so, which tells where a worker may park */
    bool finish_misses_flushed; /* clFinish does not wait for what another thread has flushed */
} Driver;

/* What we keep for a queue, beside the runner. */
typedef struct {
    cl_command_queue handle;
    cl_context context;
    cl_device_id device;
    const Driver *driver;
    bool takes_gates;
    cl_command_queue_properties profiling;
    cl_uint groups_at_once;

    /* For launches in passes, of which one runs at a time. */
    pthread_mutex_t equipping;
    uint64_t launches, *stop_word;
    cl_mem stop, owed;
    cl_command_queue stopper; /* for a device that does not see the host's memory */
    struct Lane {
        cl_command_queue queue;
        cl_event last;
    } lanes[XS_MAX_PASSES_AT_ONCE];
} Queue;

/* workers.c. Whether all of a CPU driver's threads are known, so that they can be parked. */
bool find_workers(cl_context context, cl_device_id device, cl_uint count);

/* events.c. The program's event for a launch in passes is a marker, made to look like the launch.
 */
typedef struct Span Span;
Span *begin_span(cl_event marker, cl_event first_pass);
/* Takes over the event. Either may be NULL. */
void end_span(Span *span, cl_event last_pass);

/* extensions.c. The program has a way to set kernel arguments that we cannot see. */
extern bool has_unseen_arguments;

/* launch.c */
cl_int launch_kernel(XsQueue *runner, cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local,
                     cl_uint wait_count, const cl_event *wait_list, cl_event *event);

#endif
