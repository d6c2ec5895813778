/* The objects behind the C API's handles. */
#pragma once
#include "handles.h"
#include "queue/queue.h"

#include <xsched.h>
#include <xsched/platform.h>

/* These two guard programs against old calls, and here the functions are defined. */
#undef XHintSetScheduler
#undef XQueueSetLaunchConfig

typedef struct {
    XsObject object;
    HwQueueCallbacks callbacks;
    int (*synchronize_native)(void *);
    void *data;
    XsDeviceKey platform, device;
    XQueueHandle xqueue; /* atomic */
} HwQueue;

typedef struct {
    XsObject object;
    HwQueue *hw;
    XsQueue *queue;
    bool is_shims; /* a shim has the queue: commands go to the shim at once, and it holds them */
    XResult error; /* atomic: the first that nobody was told of */
    uint32_t threshold, batch_size; /* atomic: kept, since a call may give just one */
} XQueue;

/* Its handle ends with its launch, unless that fails: then it lasts until that has been told. */
typedef struct {
    XsObject object;
    LaunchCallback launch;
    void *data;
    /* All atomic. */
    XQueueHandle xqueue;
    uint64_t serial;
    XResult result;
} HwCommand;

static inline void end_use(XsObject **object) { xs_object_put(*object); }

/* Declares a pointer to the handle's object, which stays valid until the end of the block. */
#define USE(Type, name, kind, handle)                                                              \
    __attribute__((cleanup(end_use))) XsObject *name##_use = xs_object_get(handle, kind);          \
    Type *name = (Type *)name##_use;                                                               \
    if (!name) return kXSchedErrorNotFound

/* The program may destroy a shim's queue at any time. */
#define USE_XQUEUE(handle)                                                                         \
    USE(XQueue, xqueue, XS_X_QUEUE, handle);                                                       \
    if (xqueue->is_shims && !xs_is_findable(xqueue->queue)) return kXSchedErrorNotFound

#define EXCHANGE(word, expected, wanted) __sync_bool_compare_and_swap(&(word), expected, wanted)

static inline bool xs_is_findable(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    return queue->listing.is_findable;
}

static inline void xs_note_error(XQueue *xqueue, XResult error) {
    EXCHANGE(xqueue->error, kXSchedSuccess, error);
}

/* hwqueue.c */
XResult xs_hw_synchronize(HwQueue *hw);
/* Retains the queue with which a shim schedules this one of a driver's. NULL if there is none. */
XsQueue *xs_shims_queue(void *native);

/* xqueue.c */
/* Waits for the commands up to this serial, and returns what the driver's wait said. */
XResult xs_xqueue_await(XQueue *xqueue, uint64_t serial);
/* The serial of the last command that has had its turn. */
uint64_t xs_last_allowed(XsQueue *queue);
void xs_note_submitted(void);
