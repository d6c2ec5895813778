#include "limits.h"

#include "active.h"
#include "pauses.h"
#include "stopwatch.h"

/* One spell of work and one rest. It is less than a frame at 60 Hz, so no rest shows as stutter. */
#define PERIOD_NS (15 * XS_MS)
/* A job that had to wait for its turn may make that up. It is two rounds of the share policies. */
#define MOST_SAVED_NS (40 * XS_MS)
/* A clock that is further ahead has been overwritten, or else would seem to hang its job. */
#define MOST_OWED_NS (60000 * XS_MS)
enum { WINDOWS_IN_SPELL = 2 };

static XsLimit *limit_at(XsTable *table, uint32_t place) {
    return place && place <= XS_MAX_LIMITS ? &table->limits[place - 1] : NULL;
}

/* From the innermost. The count ends a circle that a scribble has made. */
#define EACH_LIMIT(limit, table, slot)                                                             \
    int left = XS_MAX_NESTING + 2;                                                                 \
    for (XsLimit *limit = limit_at(table, XS_LOAD((slot)->limit)); limit && left--;                \
         limit = limit_at(table, XS_LOAD(limit->outer)))

static uint64_t percent_of(XsLimit *limit) {
    uint32_t percent = XS_LOAD(limit->percent);
    return XS_MAX(1, XS_MIN(percent, 99));
}

static XsLimit *outermost(XsTable *table, XsSlot *slot) {
    XsLimit *found = NULL;
    EACH_LIMIT(limit, table, slot) found = limit;
    return found;
}

/* The part of the device that the queues under the slot's limit have had since the last tally. */
static double part_of_device(XsTable *table, XsSlot *slot, XsTally *last, uint64_t used_ns,
                             uint64_t now) {
    XsTally tally = {0};
    uint64_t others = 0;
    XsLimit *own = outermost(table, slot);
    EACH_ACTIVE(other, table) {
        if (XS_LOAD(other->domain) != XS_LOAD(slot->domain)) continue;
        bool is_within = outermost(table, other) == own;
        *(is_within ? &tally.within_ns : &tally.others_ns) +=
            xs_stopwatch_ns(XS_LOAD(other->report.busy), now);
        others += !is_within;
    }
    /* A sum jumps when a queue becomes active, or ceases to be. */
    double within_ns = XS_MAX(tally.within_ns - XS_MIN(last->within_ns, tally.within_ns), used_ns);
    double others_ns =
        XS_MIN(tally.others_ns - XS_MIN(last->others_ns, tally.others_ns), others * used_ns);
    *last = tally;
    return others_ns ? within_ns / (within_ns + others_ns) : 1;
}

void xs_limits_charge(XsTable *table, XsSlot *slot, XsTally *last, uint64_t used_ns, uint64_t now) {
    double part = part_of_device(table, slot, last, used_ns, now);
    if (!used_ns) return;
    EACH_LIMIT(limit, table, slot) {
        /* Time in which several of the job's queues worked counts once. */
        uint64_t charged_to_ns = __atomic_exchange_n(&limit->charged_to_ns, now, __ATOMIC_RELAXED);
        uint64_t new_ns = XS_MIN(used_ns, now - XS_MIN(charged_to_ns, now));
        uint64_t earliest_ns = now - XS_MIN(now, new_ns + (charged_to_ns ? MOST_SAVED_NS : 0));
        uint64_t seen_ns = XS_LOAD(limit->earned_at_ns), earned_at_ns;
        do {
            earned_at_ns =
                XS_MAX(seen_ns, earliest_ns) + (uint64_t)(part * new_ns * 100 / percent_of(limit));
            earned_at_ns = XS_MIN(earned_at_ns, now + MOST_OWED_NS);
        } while (!__atomic_compare_exchange_n(&limit->earned_at_ns, &seen_ns, earned_at_ns, true,
                                              __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    }
}

XsPace xs_limits_pace(XsTable *table, XsSlot *slot, bool was_resting, uint64_t now) {
    uint64_t rest_ends_ns = 0, rest_begins_ns = XS_FOREVER, window_ns = XS_FOREVER;
    bool is_spent = false;
    EACH_LIMIT(limit, table, slot) {
        uint64_t percent = percent_of(limit), rest_ns = PERIOD_NS * (100 - percent) / 100;
        uint64_t earned_at_ns = XS_LOAD(limit->earned_at_ns);
        if (earned_at_ns > now + 2 * MOST_OWED_NS)
            XS_STORE(limit->earned_at_ns, earned_at_ns = now);
        uint64_t slack_ns = now + rest_ns - XS_MIN(earned_at_ns, now + rest_ns);
        is_spent |= slack_ns < rest_ns / 16;
        rest_ends_ns = XS_MAX(rest_ends_ns, earned_at_ns);
        rest_begins_ns = XS_MIN(rest_begins_ns, now + slack_ns * percent / (100 - percent));
        window_ns = XS_MIN(window_ns, (PERIOD_NS - rest_ns) / WINDOWS_IN_SPELL);
    }
    bool is_resting = is_spent || (was_resting && now < rest_ends_ns);
    return (XsPace){is_resting, is_resting ? rest_ends_ns : rest_begins_ns,
                    XS_MAX(window_ns, XS_SHORT_WINDOW_NS)};
}
