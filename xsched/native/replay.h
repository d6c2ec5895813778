/* Hold and replay: what a shim generated from a port description calls. It maps the driver's
 * handles to queues, and gives each kind of described call its meaning. errno is never changed. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
#include "xqueue.h"
#pragma GCC visibility push(default)

typedef struct {
    const char *platform;
    int max_level, default_level;
    bool destroy_drops; /* destroying a queue cancels its unfinished commands */
    XsDriver driver;
} XsPort;

/* In an XsNative: the call does not say. */
#define XS_ANY UINT64_MAX

/* A handle of any type as a word, and back. */
#define XS_WORD(value)                                                                             \
    __extension__({                                                                                \
        __typeof__(value) xs_handle = (value);                                                     \
        uint64_t xs_word = 0;                                                                      \
        memcpy(&xs_word, &xs_handle, sizeof xs_handle + 0 * sizeof(char[9 - sizeof xs_handle]));   \
        xs_word;                                                                                   \
    })
#define XS_HANDLE(type, word)                                                                      \
    __extension__({                                                                                \
        __typeof__(type) xs_handle;                                                                \
        memcpy(&xs_handle, &(word), sizeof xs_handle);                                             \
        xs_handle;                                                                                 \
    })

/* A device's key, built from its parts. */
typedef struct {
    char text[96];
} XsDeviceKey;
void xs_device_text(XsDeviceKey *key, const char *text);
void xs_device_number(XsDeviceKey *key, long long number);
uint64_t xs_key_text(uint64_t key, const char *text);

void xs_port_add_context(const XsPort *port, uint64_t context, const XsDeviceKey *device);
/* With no device, the queue is on its context's. */
void xs_port_add_queue(const XsPort *port, XsNative native, const XsDeviceKey *device);
/* Retains the queue. NULL means that the call goes straight to the driver. */
XsQueue *xs_port_find(const XsPort *port, XsNative native);

/* Whether a queue that is added now, on this thread, will be scheduled. */
bool xs_port_takes_queues(void);
/* For XsNative.thread. The queues that have it end with the calling thread. */
uint64_t xs_thread_number(void);
/* Keeps calls on the default queue, and on the others, from overtaking each other's held ones. */
void xs_port_keep_order(const XsPort *port, XsNative native, uint64_t default_queue);

/* Closes every queue that matches. Returns the refusal of a held launch, or `ok`. One queue with
 * fences is not waited for: it is closed when its work has ended. */
int64_t xs_port_remove(const XsPort *port, XsNative native);
/* Waits until the driver has what they hold. A refusal replaces an `ok` in `late`, if given. */
void xs_port_drain(const XsPort *port, XsNative native, int64_t *late);

/* Brackets a wait of the program's. Unless `begin` says that the time is up, or already has the
 * error in `late`, the caller makes the driver's call, with `ticket`, and passes its status to
 * `end`, which returns the status for the program. */
typedef struct {
    const XsPort *port;
    XsNative native;
    uint64_t number;     /* the program's ticket, or XS_ALL */
    uint64_t timeout_us; /* XS_NO_TIMEOUT if none */
    uint64_t ticket;
    int64_t late;
} XsWait;
typedef enum { XS_ASK_DRIVER, XS_TIMED_OUT, XS_FAILED } XsWaitStep;
XsWaitStep xs_wait_begin(XsWait *wait);
int64_t xs_wait_end(XsWait *wait, int64_t status);

/* Brackets a call that runs to completion and names no queue. `enter` blocks until its turn. */
typedef struct XsLane XsLane;
XsLane *xs_lane_enter(const XsPort *port, const XsDeviceKey *device, XsCommand command);
void xs_lane_leave(XsLane *lane);
/* The key that xs_port_add_context was given, or an empty one. */
XsDeviceKey xs_port_device_of(const XsPort *port, uint64_t context);

/* Tells the C API (HwQueueCreateNative) which engine schedules a driver's queue. A shim that has
 * its own queues calls these; withdraw a queue before destroying its engine. */
void xs_announce_queue(uint64_t native, XsEngine *engine, bool (*is_busy)(uint64_t native));
void xs_withdraw_queue(XsEngine *engine);

#ifdef __cplusplus
}
static inline void XS_DEVICE_PART(XsDeviceKey *key, const char *text) { xs_device_text(key, text); }
static inline void XS_DEVICE_PART(XsDeviceKey *key, long long n) { xs_device_number(key, n); }
#else
#define XS_DEVICE_PART(key, value)                                                                 \
    _Generic(value,                                                                                \
        char *: xs_device_text,                                                                    \
        const char *: xs_device_text,                                                              \
        default: xs_device_number)(key, value)
#endif
#pragma GCC visibility pop
