#include "calls.h"

enum { FIRST_RUNS = 8, MAX_RUNS = 1 << 16 };

bool xs_tickets_init(XsTickets *tickets) {
    *tickets = (XsTickets){malloc(FIRST_RUNS * sizeof(XsTicketRun)), 0, FIRST_RUNS};
    return tickets->runs;
}

static void make_room(XsTickets *tickets) {
    size_t doubled = 2 * tickets->capacity, half = tickets->count / 2;
    XsTicketRun *runs = doubled <= MAX_RUNS ? realloc(tickets->runs, doubled * sizeof *runs) : NULL;
    if (runs) {
        tickets->runs = runs;
        tickets->capacity = doubled;
    } else {
        memmove(tickets->runs, tickets->runs + half, half * sizeof *runs);
        tickets->count = half;
    }
}

void xs_tickets_add(XsTickets *tickets, uint64_t number, XsOutcome outcome, int64_t ok) {
    XsTicketRun before = xs_tickets_find(tickets, number - 1, ok);
    XsTicketRun run = {number, outcome, true};
    if (outcome.status != ok) {
        run.outcome.ticket = before.outcome.ticket;
        run.accepted = before.accepted;
    } else if (before.accepted && before.outcome.status == ok &&
               outcome.ticket == before.outcome.ticket + 1) {
        return;
    }
    if (tickets->count == tickets->capacity) make_room(tickets);
    tickets->runs[tickets->count++] = run;
}

XsTicketRun xs_tickets_find(const XsTickets *tickets, uint64_t number, int64_t ok) {
    if (!number || !tickets->count) return (XsTicketRun){number, {ok, number}, false};
    size_t low = 0, high = tickets->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(tickets->runs[middle].first <= number ? &low : &high) = middle;
    }
    XsTicketRun run = tickets->runs[low];
    if (number < run.first)
        run.outcome.status = ok;
    else if (run.outcome.status == ok)
        run.outcome.ticket += number - run.first;
    return run;
}
