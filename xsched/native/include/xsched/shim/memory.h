/* Counts what a process has allocated on each device, and holds it to its cap. A shim that is
 * generated from a description with a [memory] table calls all this. errno is never changed.
 *
 * It is the program's view: what the program has freed is free, even while the driver still needs
 * it for unfinished work. None of this is on the launch path.
 */
#pragma once
#include "queue.h"

/* How a program names an allocation. The context is XS_ANY if the call does not say. */
typedef struct {
    const char *platform;
    uint64_t context, handle;
} XsMemory;

typedef struct {
    XsMemory memory;    /* its handle is set between `begin` and `end` */
    XsDeviceKey device; /* empty stands for the platform's name, as it does for a queue */
    uint64_t bytes;
    uint64_t part_of; /* a handle. If that one is counted, this one is free, and keeps it alive */
    uint64_t span;    /* for a mapping, whose handle is its address: the bytes that it covers */

    struct XsOwnAccount *account;
    uint64_t reserved;

    uint64_t device_bytes; /* the device's size, if known: see swap.h */
    bool asks_for_room;
} XsAllocation;

/* Comes before the driver's call. False if the cap has no room: fail that call, with no `end`. */
bool xs_allocation_begin(XsAllocation *allocation);
void xs_allocation_end(XsAllocation *allocation, bool was_made);

void xs_memory_retain(XsMemory memory);
/* Take a mark before the driver's call, and release after it. By then another thread may have been
 * given the same handle, and the mark tells the two apart. */
uint64_t xs_memory_mark(void);
/* Drops one reference. With XS_ANY for the handle, frees all that the context has. */
void xs_memory_release(XsMemory memory, uint64_t mark);
/* Frees the mappings that lie end to end in so many bytes from this address. */
void xs_memory_release_span(XsMemory first, uint64_t span, uint64_t mark);

/* The bytes that this process may have on each device, or 0 if it has no cap. */
uint64_t xs_memory_cap(void);
uint64_t xs_memory_used(const char *platform, const XsDeviceKey *device);
/* What to tell a program in place of the driver's answers for a device's size, and its room. */
uint64_t xs_memory_total(uint64_t real);
uint64_t xs_memory_free(const char *platform, const XsDeviceKey *device, uint64_t real);
