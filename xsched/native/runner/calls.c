#include "calls.h"

#include <stdio.h>

struct XsCopy {
    XsCopy *next;
    max_align_t data[];
};

static void *allocate(XsCall *call, size_t bytes) {
    XS_KEEP_ERRNO;
    XsCopy *copy = bytes < XS_MAX_HELD_BYTES - call->bytes ? malloc(sizeof *copy + bytes) : NULL;
    call->incomplete |= !copy;
    if (!copy) return NULL;
    copy->next = call->copies;
    call->copies = copy;
    call->bytes += bytes;
    return copy->data;
}

XsCall *xs_call_create(XsOutcome (*run)(void *arguments), size_t size) {
    XS_KEEP_ERRNO;
    XsCall *call = malloc(sizeof *call);
    if (!call) return NULL;
    *call = (XsCall){.run = run, .size = size, .bytes = sizeof *call};
    call->arguments = allocate(call, size);
    return call;
}

bool xs_call_copy(XsCall *call, const void *where, uint64_t count, size_t size) {
    const void *original;
    memcpy(&original, where, sizeof original);
    if (!call || call->incomplete || !original || !count) return false;
    size_t bytes;
    void *copy = allocate(call, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
    if (!copy) return false;
    memcpy(copy, original, bytes);
    memcpy((void *)where, &copy, sizeof copy);
    return true;
}

void xs_call_on_free(XsCall *call, void (*finish)(void *arguments)) {
    if (call) call->finish = finish;
}

void xs_call_free(XsCall *call) {
    if (!call) return;
    if (call->finish && call->number) call->finish(call->arguments);
    for (XsCopy *copy; (copy = call->copies); free(copy)) call->copies = copy->next;
    free(call);
}

void xs_calls_append(XsCallList *list, XsCall *call) {
    call->next = NULL;
    *(list->first ? &list->last->next : &list->first) = call;
    list->last = call;
}

XsCall *xs_calls_pop(XsCallList *list) {
    XsCall *call = list->first;
    list->first = call->next;
    return call;
}

static _Thread_local XsLateError taken;

bool xs_late_keep(XsLateError *error, const XsDriver *driver, int64_t status) {
    if (status == driver->ok || error->status != driver->ok) return false;
    const char *text = driver->last_error ? driver->last_error() : NULL;
    error->status = status;
    snprintf(error->text, sizeof error->text, "%s", text ? text : "");
    return true;
}

int64_t xs_late_take(XsLateError *error, const XsDriver *driver) {
    int64_t status = error->status;
    if (status != driver->ok) taken = *error;
    error->status = driver->ok;
    return status;
}

const char *xs_late_error(void) { return *taken.text ? taken.text : NULL; }
void xs_forget_late_error(void) { *taken.text = '\0'; }
