/* The objects behind the handles, which our own interface and XSched's share. */
#pragma once
#include "handles.h"
#include "xsched.h"

enum { HW_QUEUE = 1, HW_COMMAND, X_QUEUE };

typedef struct {
    XsObject object;
    HwQueueCallbacks callbacks;
    int (*synchronize_native)(void *);
    void *data;
    XsDeviceKey platform, device;
    XQueueHandle xqueue; /* atomic */
} HwQueue;

/* With no `queue`, a shim schedules the native queue: commands go to the shim at once, which holds
 * them, and control goes to its engine. */
typedef struct {
    XsObject object;
    HwQueue *hw;
    XsQueue *queue;
    XResult error;                  /* atomic: the first that nobody was told of */
    uint32_t threshold, batch_size; /* atomic: kept for XSched's calls, which may give just one */
} XQueue;

typedef struct {
    XsObject object;
    LaunchCallback launch;
    void *data;
    /* All atomic. */
    bool is_given_up; /* the program will not destroy it, so its handle ends with its launch */
    XQueueHandle xqueue;
    uint64_t number;
    XResult result;
    bool launched, forgotten; /* its held call is gone: it has ended, or was dropped */
} HwCommand;

static inline void end_use(XsObject **object) { xs_object_put(*object); }

/* Declares a pointer to the handle's object, which stays valid until the end of the block. */
#define USE(Type, name, kind, handle)                                                              \
    __attribute__((cleanup(end_use))) XsObject *name##_use = xs_object_get(handle, kind);          \
    Type *name = (Type *)name##_use;                                                               \
    if (!name) return kXSchedErrorNotFound

#define EXCHANGE(word, expected, wanted) __sync_bool_compare_and_swap(&(word), expected, wanted)

/* Pins the engine until the end of the block. A shim's queue may be destroyed at any time. */
#define USE_ENGINE(xq)                                                                             \
    USE(XQueue, xqueue, X_QUEUE, xq);                                                              \
    __attribute__((cleanup(xs_announced_put))) XsAnnounced *announced =                            \
        xqueue->queue ? NULL : xs_announced_get((uintptr_t)xqueue->hw->data);                      \
    if (!xqueue->queue && !announced) return kXSchedErrorNotFound;                                 \
    XsEngine *engine __attribute__((unused)) =                                                     \
        announced ? announced->engine : xs_queue_engine(xqueue->queue)

XResult xs_hw_synchronize(HwQueue *hw);
bool xs_is_taken_by_shim(HwQueue *hw);
/* Waits for the commands up to `number`, and keeps an error for XQueueWaitAll. */
void xs_xqueue_await(XQueue *xqueue, uint64_t number);
/* The value, or the end of the hint's range that it lies past. */
int64_t xs_nearest_hint(XsHint name, int64_t value);
