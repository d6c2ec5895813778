/* What the driver said to calls that the program did not make itself. */
#pragma once
#include <xsched/shim/queue.h>

/* A held launch must return a ticket before the driver has given one. So the program gets the
 * call's serial, and we turn that back into the driver's ticket.
 *
 * A run is the calls from `first` on, whose tickets count up from the outcome's. A refused call is
 * a run of its own, and has the ticket of the last accepted one, if `accepted` says there was any.
 */
typedef struct {
    uint64_t first;
    XsOutcome outcome;
    bool accepted;
} XsTicketRun;

/* An error that our thread got from the driver, and that the program has yet to be told of. */
typedef struct {
    bool is_pending;
    int64_t status;
    uint64_t serial;
    char *text;
} XsLateError;

typedef struct {
    XsTicketRun *runs;
    size_t count, capacity;
    XsLateError refusal; /* of a held launch */
    XsLateError failure; /* which a wait of ours has cleared */
} XsOutcomes;

/* False when memory runs out. */
bool xs_outcomes_init(XsOutcomes *outcomes);
void xs_outcomes_free(XsOutcomes *outcomes);
void xs_tickets_add(XsOutcomes *outcomes, uint64_t serial, XsOutcome outcome, int64_t ok);
/* Very old calls are forgotten, and get the oldest ticket known, which has ended too. */
XsTicketRun xs_tickets_find(const XsOutcomes *outcomes, uint64_t serial, int64_t ok);

/* Keeps the first error. Call it on the thread that got the status. */
void xs_late_keep(XsLateError *error, const XsDriver *driver, int64_t status, uint64_t serial);
/* Returns the status of an error up to this serial, once; otherwise `ok`. Its text is then this
 * thread's xs_late_error. */
int64_t xs_late_take(XsLateError *error, const XsDriver *driver, uint64_t serial);
