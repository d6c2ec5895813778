#include "outcomes.h"

#include "host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <xsched/shim/ports.h>

enum { FIRST_RUNS = 4, MAX_RUNS = 1 << 16, MAX_TEXT = 4096 };

bool xs_outcomes_init(XsOutcomes *outcomes) {
    *outcomes =
        (XsOutcomes){.runs = malloc(FIRST_RUNS * sizeof(XsTicketRun)), .capacity = FIRST_RUNS};
    return outcomes->runs;
}

void xs_outcomes_free(XsOutcomes *outcomes) {
    free(outcomes->runs);
    free(outcomes->refusal.text);
    free(outcomes->failure.text);
}

static void make_room(XsOutcomes *outcomes) {
    XS_KEEP_ERRNO;
    size_t doubled = 2 * outcomes->capacity, half = outcomes->count / 2;
    XsTicketRun *runs =
        doubled <= MAX_RUNS ? realloc(outcomes->runs, doubled * sizeof *runs) : NULL;
    if (runs) {
        outcomes->runs = runs;
        outcomes->capacity = doubled;
    } else {
        memmove(outcomes->runs, outcomes->runs + half, half * sizeof *runs);
        outcomes->count = half;
    }
}

void xs_tickets_add(XsOutcomes *outcomes, uint64_t serial, XsOutcome outcome, int64_t ok) {
    XsTicketRun before = xs_tickets_find(outcomes, serial - 1, ok);
    XsTicketRun run = {serial, outcome, true};
    if (outcome.status != ok) {
        run.outcome.ticket = before.outcome.ticket;
        run.accepted = before.accepted;
    } else if (before.accepted && before.outcome.status == ok &&
               outcome.ticket == before.outcome.ticket + 1) {
        return;
    }
    if (outcomes->count == outcomes->capacity) make_room(outcomes);
    outcomes->runs[outcomes->count++] = run;
}

XsTicketRun xs_tickets_find(const XsOutcomes *outcomes, uint64_t serial, int64_t ok) {
    if (!serial || !outcomes->count) return (XsTicketRun){serial, {ok, serial}, false};
    size_t low = 0, high = outcomes->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(outcomes->runs[middle].first <= serial ? &low : &high) = middle;
    }
    XsTicketRun run = outcomes->runs[low];
    if (serial < run.first)
        run.outcome.status = ok;
    else if (run.outcome.status == ok)
        run.outcome.ticket += serial - run.first;
    return run;
}

static _Thread_local char taken[MAX_TEXT];

void xs_late_keep(XsLateError *error, const XsDriver *driver, int64_t status, uint64_t serial) {
    if (status == driver->ok || error->is_pending) return;
    XS_KEEP_ERRNO;
    const char *text = driver->last_error ? driver->last_error() : NULL;
    free(error->text);
    *error = (XsLateError){true, status, serial, text ? strdup(text) : NULL};
}

int64_t xs_late_take(XsLateError *error, const XsDriver *driver, uint64_t serial) {
    if (!error->is_pending || error->serial > serial) return driver->ok;
    error->is_pending = false;
    snprintf(taken, sizeof taken, "%s", error->text ?: "");
    return error->status;
}

const char *xs_late_error(void) { return *taken ? taken : NULL; }
void xs_forget_late_error(void) { *taken = '\0'; }
