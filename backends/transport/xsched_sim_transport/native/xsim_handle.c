#include "xsim_handle.h"

#include <stdio.h>
#include <stdlib.h>

static void *allocate(size_t size, int *status) {
    void *object = calloc(1, size);
    *status = object ? XSIM_OK : xsim_fail(XSIM_SYSTEM, "out of memory");
    return object;
}

void *xsim_owner_open(const char *model, const char *name, size_t size, int *status) {
    xsim_owner *owner = allocate(size, status);
    if (owner) *status = xsim_open(model, name, &owner->device);
    if (!*status) *status = xsim_swap_join(owner);
    if (*status) {
        if (owner) xsim_close(owner->device);
        free(owner);
        return NULL;
    }
    snprintf(owner->name, sizeof owner->name, "%s", name);
    pthread_mutex_init(&owner->lock, NULL);
    return owner;
}

static void *adopt(xsim_owner *owner, xsim_handle *handle, int status) {
    if (status) {
        free(handle);
        return NULL;
    }
    handle->owner = owner;
    pthread_mutex_lock(&owner->lock);
    LIST_INSERT_HEAD(&owner->handles, handle, siblings);
    pthread_mutex_unlock(&owner->lock);
    return handle;
}

void *xsim_handle_with_buffer(xsim_owner *owner, size_t size, size_t bytes, int *status) {
    xsim_handle *handle = allocate(size, status);
    if (handle) *status = xsim_buffer_create(owner->device, bytes, &handle->buffer);
    return adopt(owner, handle, *status);
}

void *xsim_handle_with_queue(xsim_owner *owner, size_t size, int *status) {
    xsim_handle *handle = allocate(size, status);
    if (handle) *status = xsim_queue_create(owner->device, &handle->queue);
    return adopt(owner, handle, *status);
}

int xsim_handle_preempt(void *queue, xsim_preemption action) {
    xsim_handle *handle = queue;
    if (!handle) return xsim_fail(XSIM_INVALID, "the queue is NULL");
    return xsim_preempt(handle->owner->device, handle->queue, action);
}

int xsim_handle_destroy(void *object) {
    xsim_handle *handle = object;
    if (!handle) return xsim_fail(XSIM_INVALID, "the handle to destroy is NULL");
    xsim_owner *owner = handle->owner;
    pthread_mutex_lock(&owner->lock);
    LIST_REMOVE(handle, siblings);
    pthread_mutex_unlock(&owner->lock);
    int status = handle->queue ? xsim_queue_destroy(owner->device, handle->queue)
                               : xsim_buffer_destroy(owner->device, &handle->buffer);
    free(handle);
    return status;
}

void xsim_owner_close(xsim_owner *owner) {
    while (!LIST_EMPTY(&owner->handles)) xsim_handle_destroy(LIST_FIRST(&owner->handles));
    xsim_swap_leave(owner);
    xsim_close(owner->device);
    pthread_mutex_destroy(&owner->lock);
    free(owner);
}
