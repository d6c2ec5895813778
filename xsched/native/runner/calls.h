/* Held calls, with the copies of their arguments. */
#ifndef XSCHED_CALLS_H
#define XSCHED_CALLS_H
#include "xqueue.h"

/* Past this, a launch blocks until there is room, as it would in a driver whose ring is full. */
#define XS_MAX_HELD_BYTES ((size_t)256 << 20)

typedef struct XsCopy XsCopy;

struct XsCall {
    XsCall *next;
    uint64_t number;
    XsOutcome (*run)(void *arguments); /* NULL: a thread waits to make this call itself */
    void (*finish)(void *arguments);
    XsCopy *copies;
    size_t size, bytes; /* of the arguments, and of everything */
    bool incomplete;
    max_align_t *arguments;
};

typedef struct {
    XsCall *first, *last;
} XsCallList;

void xs_call_free(XsCall *call);
void xs_calls_append(XsCallList *list, XsCall *call);
XsCall *xs_calls_pop(XsCallList *list);

#endif
