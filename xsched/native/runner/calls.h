/* What replaying a call needs: copies of its arguments, and ways to give its ticket and error. */
#pragma once
#include "host.h"
#include "replay.h"

#include <stdlib.h>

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

/* A held launch must return a ticket before the driver has given one. So the program gets the
 * command's number, and this map turns that back into the driver's ticket. */

/* Commands from `first` on, whose tickets count up from the outcome's. A refused command is a run
 * of its own, and has the ticket of the last accepted one, if `accepted` says there was any. */
typedef struct {
    uint64_t first;
    XsOutcome outcome;
    bool accepted;
} XsTicketRun;

typedef struct {
    XsTicketRun *runs;
    size_t count, capacity;
} XsTickets;

/* False when memory runs out. */
bool xs_tickets_init(XsTickets *tickets);
void xs_tickets_add(XsTickets *tickets, uint64_t number, XsOutcome outcome, int64_t ok);
/* Very old commands are forgotten, and get the oldest ticket known, which has ended too. */
XsTicketRun xs_tickets_find(const XsTickets *tickets, uint64_t number, int64_t ok);

/* An error that our thread got from the driver, and that the program has yet to be told of. */

typedef struct {
    int64_t status;
    char text[4096];
} XsLateError;

/* Keeps the first error, and says whether this is it. Call it on the thread that got the status. */
bool xs_late_keep(XsLateError *error, const XsDriver *driver, int64_t status);
/* Returns the status once. Its text is then this thread's xs_late_error. */
int64_t xs_late_take(XsLateError *error, const XsDriver *driver);
