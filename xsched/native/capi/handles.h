/* What the C API finds by number: its own objects, and the queues that shims have announced. */
#pragma once
#include "host.h"
#include "replay.h"

/* The start of a counted object. A handle is never used again, so a stale one finds nothing. */
typedef struct XsObject {
    uint64_t handle;
    unsigned references, forks;
    int kind;
    void (*finish)(struct XsObject *object);
} XsObject;

/* Zeroed, with one reference. NULL when memory runs out. */
void *xs_object_create(size_t size, void (*finish)(XsObject *object));
/* Takes over that reference. Returns the handle, or 0 when memory runs out. */
uint64_t xs_object_publish(XsObject *object, int kind);
/* False if another thread was first. */
bool xs_object_withdraw(XsObject *object);
XsObject *xs_object_get(uint64_t handle, int kind);
bool xs_was_withdrawn(uint64_t handle);
void xs_object_retain(XsObject *object);
void xs_object_put(XsObject *object); /* which may be NULL */

typedef struct XsAnnounced {
    struct XsAnnounced *next;
    uint64_t native;
    XsEngine *engine;
    bool (*is_busy)(uint64_t native);
    uint32_t users, forks;
} XsAnnounced;

/* xs_withdraw_queue waits for the matching put. */
XsAnnounced *xs_announced_get(uint64_t native);
void xs_announced_put(XsAnnounced **announced);
