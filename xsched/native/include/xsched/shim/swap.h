/* Moves a process's memory off a device when another needs the room, and brings it back. A platform
 * supplies the two calls. The server decides when, and the core holds the queues meanwhile.
 * docs/swap.md follows a swap through it. errno is never changed. */
#pragma once
#include "memory.h"

enum { XS_MOST_REASONS = 4 };

/* The two calls are made on a thread of ours, one at a time, while no queue of the device has work
 * in flight. Each returns NULL, or else a literal that says why it did not move all that it should.
 */
typedef struct XsMover {
    /* Moves at least so many bytes to the host. It frees nothing whose copy is not whole. */
    const char *(*move_out)(void *data, uint64_t bytes);
    /* Returns XS_NO_ROOM if the device is too full. */
    const char *(*move_in)(void *data);
    /* It moves all of the process's memory or none, and so has nothing to report. */
    bool is_whole;
    /* Work still gives right results while its memory is out, only more slowly. */
    bool runs_from_host;
    /* Some of the driver's calls do not return while the memory is out: see xs_swap_enter. */
    bool blocks_calls;
} XsMover;

#define XS_NO_ROOM "the device has no room"

typedef struct XsSwap XsSwap;

/* Whether this process's memory may be moved. The first answer holds for good, since it decides how
 * memory is allocated. */
bool xs_swap_is_asked(void);

/* ---- For a platform that keeps track of what it can move ---- */

typedef struct {
    uint64_t movable; /* wherever it is now */
    uint64_t out;
    struct {
        const char *why; /* a literal of a few words */
        uint64_t bytes;
    } staying[XS_MOST_REASONS];
} XsHoldings;

/* NULL when memory or threads run out. */
XsSwap *xs_swap_offer(const char *platform, const XsDeviceKey *device, const XsMover *mover,
                      void *data);
/* Waits for a move that is under way. The mover is then called no more. */
void xs_swap_withdraw(XsSwap *swap);
void xs_swap_report(XsSwap *swap, const XsHoldings *holdings);
/* Says once, and in `xsched list`, why nothing that the platform has on the device can move. */
void xs_swap_decline(const char *platform, const XsDeviceKey *device, const char *why);
/* True during an allocation that is to get the host's memory where the device's runs out. */
bool xs_allocation_may_use_host(void);

/* ---- Around an allocation, whether or not this process's own memory may move ---- */

/* Whether to set the allocation's `device_bytes`, for which the driver may have to be asked. */
bool xs_allocation_lacks_device_size(const XsAllocation *allocation);
/* Follows each try of the driver's call. If that was refused for want of room, this waits while
 * others make some, and returns whether to try again. Bytes that are not to be counted need no
 * xs_allocation_begin. After a try that succeeds, call it once the bytes are counted. */
bool xs_allocation_retry(XsAllocation *allocation, bool is_exhausted);
/* What a program could allocate, if the driver says that so much is free. */
uint64_t xs_memory_obtainable(const char *platform, const XsDeviceKey *device, uint64_t free);

/* ---- For a driver that moves a process's memory as a whole ---- */

/* A shim has one, which starts with its mover and then zeros. Its `data` is the device's key. */
typedef struct {
    XsMover mover;
    XsSwap *swap;          /* atomic; NULL until its memory may move */
    const char *why_stays; /* atomic */
} XsWholeSwap;

/* Follows an allocation. */
void xs_swap_follow(XsWholeSwap *whole, const XsAllocation *allocation);
/* The process must never move again. `why` is a literal, or NULL if it may after all. */
void xs_swap_forbid(XsWholeSwap *whole, const char *why);
/* These bracket a call that needs the memory, once there is a `swap`. `enter` waits until the
 * memory is back, and returns what to pass to `leave`. */
XsSwap *xs_swap_enter(XsSwap *swap);
void xs_swap_leave(XsSwap *swap);
