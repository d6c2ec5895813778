/* A held launch must return a ticket before the driver has given one. So the program gets the
 * command's number, and this map turns that back into the driver's ticket. */
#ifndef XSCHED_TICKETS_H
#define XSCHED_TICKETS_H
#include "xqueue.h"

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

#endif
