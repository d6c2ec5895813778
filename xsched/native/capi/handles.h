/* The C API's objects, which a program knows by number. */
#pragma once
#include "host/host.h"

typedef enum { XS_HW_QUEUE, XS_HW_COMMAND, XS_X_QUEUE, XS_KINDS_OF_OBJECT } XsObjectKind;

/* The start of a counted object. A handle is never used again, so a stale one finds nothing. */
typedef struct XsObject {
    uint64_t handle;
    unsigned references, forks;
    void (*finish)(struct XsObject *object);
} XsObject;

/* Zeroed, with one reference. NULL when memory runs out. */
void *xs_object_create(size_t size, void (*finish)(XsObject *object));
/* Takes over that reference. Returns the handle, or 0 when memory runs out. */
uint64_t xs_object_publish(XsObject *object, XsObjectKind kind);
/* False if another thread was first. */
bool xs_object_withdraw(XsObject *object);
XsObject *xs_object_get(uint64_t handle, XsObjectKind kind);
/* Whether it was the handle of such an object, and is so no longer. */
bool xs_was_withdrawn(uint64_t handle, XsObjectKind kind);
void xs_object_retain(XsObject *object);
void xs_object_put(XsObject *object); /* which may be NULL */
