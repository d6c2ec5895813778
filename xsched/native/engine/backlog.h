/* A queue's unfinished commands, and how many of them may be in flight.
 * A window is a command, its head, and those that follow it. */
#pragma once
#include "estimates.h"

#include <xsched/shim/queue.h>

/* The window of a queue that nothing can outrank. It bounds the wait of a rival that is yet to
 * come, and is long enough for the cost of a window not to show. */
#define XS_LONG_WINDOW_NS 5000000ull

typedef struct {
    uint64_t completed, launched, submitted; /* the number of the last command that is so */
    bool contested, whole_windows, unbounded;
    bool shallow; /* one window at a time: a rival waits for less, but the device drains */
    uint64_t short_window_ns; /* while contested */
    uint32_t depth, threshold, window_size;
    uint64_t waived; /* the last command that needs no room */
    uint64_t extra;  /* windows that may go without room, until the next completion */

    struct XsEntry *ring; /* by number modulo capacity */
    uint64_t capacity;
    uint64_t last_head, last_window_ns;
    uint64_t in_flight_ns, windows_in_flight;
    XsEstimates estimates;
} XsBacklog;

float xs_backlog_estimate_ns(XsBacklog *backlog, XsCommand command);
/* The sum of the estimates of what is in flight. */
float xs_backlog_expected_ns(XsBacklog *backlog);
/* The sum of the estimates that the commands up to this one had. 0 if any had none. */
uint64_t xs_backlog_timed_ns(XsBacklog *backlog, uint64_t through);
/* Of the oldest unfinished command, which must exist. */
const char *xs_backlog_oldest_name(XsBacklog *backlog);
/* Of the unfinished command, up to `through`, whose estimate is the longest. */
const char *xs_backlog_longest_name(XsBacklog *backlog, uint64_t through);
uint64_t xs_backlog_window_ns(XsBacklog *backlog);
/* Whether the command may follow the last one added. */
bool xs_backlog_fits(XsBacklog *backlog, XsCommand command);
/* The number of the last command that may be launched at once, however short they all seem. */
uint64_t xs_backlog_last_with_room(XsBacklog *backlog);
/* Whether nothing is held, and the command has room in flight. */
bool xs_backlog_has_room(XsBacklog *backlog, XsCommand command);
/* The room in flight after the command, up to half a short window. 0 under a count threshold. */
uint64_t xs_backlog_spare_ns(XsBacklog *backlog, XsCommand command);
/* Returns its number, or 0 when memory runs out. */
uint64_t xs_backlog_add(XsBacklog *backlog, XsCommand command, int priority);

bool xs_backlog_can_launch(XsBacklog *backlog);
/* The estimate of the next window, as of the last call to that. 0 if there is none. */
float xs_backlog_next_ns(XsBacklog *backlog);
/* Counts as launched the next window, and those after it that have room. */
void xs_backlog_launch(XsBacklog *backlog);
/* With no `elapsed_ns`, nothing is learnt. */
void xs_backlog_complete(XsBacklog *backlog, uint64_t through, float elapsed_ns);
void xs_backlog_drop(XsBacklog *backlog);
/* The highest priority among the unfinished commands, and the last one that has it. */
int xs_backlog_top_priority(XsBacklog *backlog, uint64_t *through);
