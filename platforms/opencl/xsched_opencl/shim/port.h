/* What port.toml's expressions call. */
#ifndef XSCHED_OPENCL_PORT_H
#define XSCHED_OPENCL_PORT_H
#include "driver.h"

/* The next layer's function, or the driver's. */
#define CL(name) xs_real(cl##name)
#define ASK(get, object, what, answer) (!CL(get)(object, what, sizeof answer, &answer, NULL))

/* False for a queue that is not to be scheduled. */
bool describe_queue(cl_command_queue handle, XsQueueSetup *setup);
cl_command_queue queue_of_command_buffer(void *buffer, cl_uint count, cl_command_queue *queues);
/* Changes the count of those that the program has yet to set, and returns it. */
long count_user_events(long change);

static inline uint64_t volume(const size_t *region) {
    return region ? region[0] * region[1] * region[2] : 1;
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
    (void)event, (void)status;
    ((void (*)(void))notify)();
}

/* NULL for an object that is not valid, whose release then fails at once. */
#define CONTEXT_OF(name, type, get, what)                                                          \
    static inline cl_context name(type object) {                                                   \
        cl_context context;                                                                        \
        return ASK(get, object, what, context) ? context : NULL;                                   \
    }
CONTEXT_OF(context_of_kernel, cl_kernel, GetKernelInfo, CL_KERNEL_CONTEXT)
CONTEXT_OF(context_of_memory, cl_mem, GetMemObjectInfo, CL_MEM_CONTEXT)
CONTEXT_OF(context_of_program, cl_program, GetProgramInfo, CL_PROGRAM_CONTEXT)
CONTEXT_OF(context_of_sampler, cl_sampler, GetSamplerInfo, CL_SAMPLER_CONTEXT)

#endif
