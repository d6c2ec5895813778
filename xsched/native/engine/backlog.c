#include "backlog.h"

#include "ranks/pauses.h"

#include <stdlib.h>

/* These bound the harm when a kind of command suddenly takes far longer than it did. The second is
 * for all that is in flight while a rival may have to wait for it. Sixteen of a GPU's shortest
 * kernels last about as long as it takes us to learn of an end. */
enum { MAX_WINDOW_COMMANDS = 512, MAX_CONTESTED_COMMANDS = 16 };
enum { FIRST_CAPACITY = 16 };

typedef struct XsEntry {
    uint64_t key;
    const char *name;
    float units, estimate_ns;
    uint32_t followers, followers_ns; /* in a head */
    int16_t priority;
    bool follows;
} Entry;

static Entry *entry_of(XsBacklog *backlog, uint64_t number) {
    return &backlog->ring[number & (backlog->capacity - 1)];
}

float xs_backlog_estimate_ns(XsBacklog *backlog, XsCommand command) {
    return xs_estimate(&backlog->estimates, command.key) * XS_MAX(command.units, 1);
}

float xs_backlog_expected_ns(XsBacklog *backlog) {
    float ns = 0;
    for (uint64_t number = backlog->completed + 1; number <= backlog->launched; number++) {
        Entry *entry = entry_of(backlog, number);
        ns += xs_estimate(&backlog->estimates, entry->key) * entry->units;
    }
    return ns;
}

uint64_t xs_backlog_timed_ns(XsBacklog *backlog, uint64_t through) {
    float ns = 0;
    for (uint64_t number = backlog->completed + 1; number <= through; number++) {
        if (!entry_of(backlog, number)->estimate_ns) return 0;
        ns += entry_of(backlog, number)->estimate_ns;
    }
    return XS_MIN(ns, 1e18f);
}

const char *xs_backlog_oldest_name(XsBacklog *backlog) {
    return entry_of(backlog, backlog->completed + 1)->name;
}

const char *xs_backlog_longest_name(XsBacklog *backlog, uint64_t through) {
    Entry *longest = entry_of(backlog, backlog->completed + 1);
    for (uint64_t number = backlog->completed + 2; number <= through; number++)
        if (entry_of(backlog, number)->estimate_ns > longest->estimate_ns)
            longest = entry_of(backlog, number);
    return longest->name;
}

/* What has no estimate fills any window. */
static uint64_t cost_ns(float estimate) {
    return estimate == 0 || estimate > XS_LONG_WINDOW_NS ? XS_LONG_WINDOW_NS : (uint64_t)estimate;
}

uint64_t xs_backlog_window_ns(XsBacklog *backlog) {
    return backlog->contested ? backlog->short_window_ns : XS_LONG_WINDOW_NS;
}

static uint64_t depth_of(XsBacklog *backlog) { return backlog->shallow ? 1 : backlog->depth; }

static uint64_t most_in_flight(XsBacklog *backlog) {
    return backlog->contested ? MAX_CONTESTED_COMMANDS : backlog->depth * MAX_WINDOW_COMMANDS;
}

static bool has_room(XsBacklog *backlog, uint64_t commands, uint64_t ns, bool may_top_up) {
    uint64_t in_flight = backlog->launched - backlog->completed;
    uint64_t budget = depth_of(backlog) * xs_backlog_window_ns(backlog);
    if (in_flight == 0 || backlog->unbounded || backlog->extra) return true;
    bool window_free = backlog->windows_in_flight < depth_of(backlog);
    if (backlog->threshold)
        return (may_top_up || window_free) && in_flight + commands <= backlog->threshold;
    if (window_free && backlog->in_flight_ns < budget) return true;
    return may_top_up && backlog->in_flight_ns + ns <= budget &&
           in_flight < most_in_flight(backlog);
}

static bool next_window_has_room(XsBacklog *backlog, bool may_top_up) {
    if (backlog->launched == backlog->submitted) return false;
    Entry *head = entry_of(backlog, backlog->launched + 1);
    head->estimate_ns = xs_estimate(&backlog->estimates, head->key) * head->units;
    uint64_t ns = cost_ns(head->estimate_ns) + head->followers_ns;
    return backlog->launched < backlog->waived ||
           has_room(backlog, 1 + head->followers, ns, may_top_up);
}

bool xs_backlog_can_launch(XsBacklog *backlog) {
    return next_window_has_room(backlog, !backlog->whole_windows);
}

float xs_backlog_next_ns(XsBacklog *backlog) {
    if (backlog->launched == backlog->submitted) return 0;
    Entry *head = entry_of(backlog, backlog->launched + 1);
    return head->estimate_ns + head->followers_ns;
}

void xs_backlog_launch(XsBacklog *backlog) {
    do {
        Entry *head = entry_of(backlog, backlog->launched + 1);
        backlog->launched += 1 + head->followers;
        backlog->in_flight_ns += cost_ns(head->estimate_ns) + head->followers_ns;
        backlog->windows_in_flight++;
        backlog->extra -= backlog->extra > 0;
    } while (next_window_has_room(backlog, true));
}

uint64_t xs_backlog_last_with_room(XsBacklog *backlog) {
    bool is_counted = backlog->contested && !backlog->threshold && !backlog->unbounded;
    return is_counted && !backlog->extra ? backlog->completed + MAX_CONTESTED_COMMANDS : UINT64_MAX;
}

bool xs_backlog_has_room(XsBacklog *backlog, XsCommand command) {
    uint64_t ns = cost_ns(xs_backlog_estimate_ns(backlog, command));
    return backlog->launched == backlog->submitted &&
           backlog->launched < xs_backlog_last_with_room(backlog) &&
           has_room(backlog, 1, ns, !backlog->whole_windows);
}

uint64_t xs_backlog_spare_ns(XsBacklog *backlog, XsCommand command) {
    uint64_t used = backlog->in_flight_ns + cost_ns(xs_backlog_estimate_ns(backlog, command));
    uint64_t budget = depth_of(backlog) * xs_backlog_window_ns(backlog);
    if (backlog->threshold || used >= budget) return 0;
    return XS_MIN(budget - used, XS_SHORT_WINDOW_NS / 2);
}

bool xs_backlog_fits(XsBacklog *backlog, XsCommand command) {
    uint64_t length = backlog->submitted + 1 - backlog->last_head;
    uint32_t limit = backlog->window_size ? backlog->window_size : backlog->threshold;
    if (!limit) limit = most_in_flight(backlog) / backlog->depth;
    if (!backlog->last_head || length >= limit) return false;
    uint64_t ns = cost_ns(xs_backlog_estimate_ns(backlog, command));
    return backlog->threshold || backlog->last_window_ns + ns <= xs_backlog_window_ns(backlog);
}

static bool make_room_in_ring(XsBacklog *backlog) {
    if (backlog->submitted - backlog->completed < backlog->capacity) return true;
    uint64_t capacity = XS_MAX(2 * backlog->capacity, FIRST_CAPACITY);
    XS_KEEP_ERRNO;
    Entry *ring = malloc(capacity * sizeof *ring);
    if (!ring) return false;
    for (uint64_t number = backlog->completed + 1; number <= backlog->submitted; number++)
        ring[number & (capacity - 1)] = *entry_of(backlog, number);
    free(backlog->ring);
    backlog->ring = ring;
    backlog->capacity = capacity;
    return true;
}

uint64_t xs_backlog_add(XsBacklog *backlog, XsCommand command, int priority) {
    if (!make_room_in_ring(backlog)) return 0;
    uint64_t number = ++backlog->submitted;
    Entry *entry = entry_of(backlog, number);
    *entry = (Entry){
        .key = command.key,
        .name = command.name,
        .units = XS_MAX(command.units, 1),
        .estimate_ns = xs_backlog_estimate_ns(backlog, command),
        .priority = priority,
        .follows = command.follows,
    };
    uint64_t cost = cost_ns(entry->estimate_ns);
    backlog->last_window_ns = cost + (command.follows ? backlog->last_window_ns : 0);
    if (!command.follows) {
        backlog->last_head = number;
    } else if (backlog->launched == number - 1) {
        backlog->launched++;
        backlog->in_flight_ns += cost;
    } else {
        Entry *head = entry_of(backlog, backlog->last_head);
        head->followers++;
        head->followers_ns += XS_MIN(cost, UINT32_MAX - head->followers_ns);
    }
    return number;
}

/* Only the total is known, so it is shared out in proportion to the estimates, and what they do
 * not explain goes to the commands that have none. */
static void learn(XsBacklog *backlog, uint64_t through, float elapsed_ns) {
    float expected = 0, unknown = 0;
    for (uint64_t number = backlog->completed + 1; number <= through; number++) {
        expected += entry_of(backlog, number)->estimate_ns;
        unknown += entry_of(backlog, number)->estimate_ns == 0;
    }
    for (uint64_t number = backlog->completed + 1; number <= through; number++) {
        Entry *entry = entry_of(backlog, number);
        if (number < through && entry_of(backlog, number + 1)->key == entry->key) continue;
        if (unknown && entry->estimate_ns) continue;
        float ns = unknown ? (elapsed_ns - expected) / unknown
                           : elapsed_ns * entry->estimate_ns / expected;
        xs_estimate_learn(&backlog->estimates, entry->key, XS_MAX(ns, 100) / entry->units);
    }
}

void xs_backlog_complete(XsBacklog *backlog, uint64_t through, float elapsed_ns) {
    if (elapsed_ns) learn(backlog, through, elapsed_ns);
    backlog->extra = 0;
    while (backlog->completed < through) {
        Entry *entry = entry_of(backlog, ++backlog->completed);
        backlog->in_flight_ns -= XS_MIN(cost_ns(entry->estimate_ns), backlog->in_flight_ns);
        backlog->windows_in_flight -= !entry->follows;
    }
}

void xs_backlog_drop(XsBacklog *backlog) {
    backlog->last_head = backlog->waived = 0;
    backlog->submitted = backlog->launched;
}

int xs_backlog_top_priority(XsBacklog *backlog, uint64_t *through) {
    uint64_t best = backlog->submitted;
    for (uint64_t number = best; number > backlog->completed; number--)
        if (entry_of(backlog, number)->priority > entry_of(backlog, best)->priority) best = number;
    *through = best;
    return entry_of(backlog, best)->priority;
}
