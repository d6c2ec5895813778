#include "table.h"

#include "member.h"

#include <stddef.h>

_Static_assert(offsetof(XsSlot, report) == 64 && sizeof(XsSlot) == 256, "slots fill cache lines");

#define YIELD_NS (100 * XS_US)
#define OF_LATE_NS (5000 * XS_MS)
enum { MAX_LOAN_CHAIN = 8, CHECK_BITS = 30 };
#define BARRED (XS_RANK_NEVER | XS_SUSPENDED)

static XsSlot *end_of(XsTable *table) {
    uint32_t used = XS_LOAD(table->slots_used);
    return table->slots + XS_MIN(used, XS_MAX_QUEUES);
}

static bool has_expired(XsSlot *slot, uint64_t now) {
    uint64_t expires = XS_LOAD(slot->expires_ns);
    return expires && expires <= now;
}

static bool is_barred(XsSlot *slot, uint64_t now) {
    uint8_t flags = XS_LOAD(slot->flags);
    return flags & XS_SUSPENDED || (flags & XS_RANK_NEVER && !has_expired(slot, now));
}

static bool competes(XsSlot *slot, uint64_t now) {
    return !(XS_LOAD(slot->flags) & BARRED) && !has_expired(slot, now);
}

static bool is_ready(XsSlot *slot, uint64_t now) {
    uint64_t until = XS_LOAD(slot->ready_until_ns);
    return now < until && until - now < 2 * XS_LEASE_MS * XS_MS;
}

static int64_t rank_of(XsSlot *slot) {
    bool from_ready = XS_LOAD(slot->flags) & XS_RANK_FROM_READY;
    return (uint64_t)XS_LOAD(slot->rank) + (from_ready ? XS_LOAD(slot->ready_since_ns) : 0);
}

/* The queue whose readiness backs this slot's rank: itself, or the one that it is waiting for. */
static XsSlot *runner_for(XsTable *table, XsSlot *slot, uint64_t now) {
    for (int hops = 0; hops < MAX_LOAN_CHAIN; hops++) {
        if (is_ready(slot, now)) return slot;
        uint16_t next = XS_LOAD(slot->waits_for);
        if (next == 0 || next > XS_MAX_QUEUES) break;
        slot = &table->slots[next - 1];
    }
    return NULL;
}

static int64_t rank_with_loans(XsTable *table, XsSlot *me, uint64_t now) {
    int64_t rank = rank_of(me);
    for (XsSlot *other = table->slots, *end = end_of(table); other < end; other++)
        if (XS_LOAD(other->waits_for) && competes(other, now) && rank_of(other) < rank &&
            runner_for(table, other, now) == me)
            rank = rank_of(other);
    return rank;
}

static void recheck_by(XsVerdict *verdict, uint64_t time_ns) {
    if (time_ns && time_ns < verdict->recheck_ns) verdict->recheck_ns = time_ns;
}

/* When an idle queue stops keeping the device from a command of this length; 0 if it does not. */
static uint64_t kept_until(XsSlot *slot, uint64_t now, uint64_t length_ns) {
    uint8_t lingering = XS_LOAD(slot->lingering);
    uint64_t keep_ns = (lingering - !!lingering) * XS_KEEP_STEP_NS;
    uint64_t until = XS_LOAD(slot->ready_until_ns) + keep_ns;
    return keep_ns && length_ns > keep_ns && now < until && until - now < 2 * keep_ns ? until : 0;
}

static uint64_t window_beside(XsSlot *rival, uint64_t now) {
    uint64_t idle_ns = now - XS_MIN(now, XS_LOAD(rival->ready_until_ns));
    return xs_pauses_window_ns(XS_LOAD(rival->report.rest_steps) * XS_KEEP_STEP_NS, idle_ns);
}

XsVerdict xs_table_judge(XsTable *table, XsSlot *me, uint64_t now) {
    return xs_table_judge_length(table, me, now, 0);
}

XsVerdict xs_table_judge_length(XsTable *table, XsSlot *me, uint64_t now, uint64_t length_ns) {
    XsVerdict verdict = {.may_launch = !is_barred(me, now), .recheck_ns = XS_FOREVER};
    if (!has_expired(me, now)) recheck_by(&verdict, XS_LOAD(me->expires_ns));
    if (!competes(me, now)) {
        verdict.contested = !verdict.may_launch;
        return verdict;
    }

    uint32_t domain = XS_LOAD(me->domain), better = 0;
    uint8_t my_flags = XS_LOAD(me->flags);
    int64_t rank = rank_with_loans(table, me, now);
    int64_t best = rank;
    for (XsSlot *other = table->slots, *end = end_of(table); other < end; other++) {
        if (other == me) continue;
        bool is_better = rank_of(other) < rank && competes(other, now);
        uint64_t kept_ns = 0;
        if (XS_LOAD(other->domain) == domain) {
            uint8_t flags = XS_LOAD(other->flags), either = my_flags | flags;
            bool take_turns = my_flags & flags & XS_IN_TURNS || either & XS_RANK_FROM_READY;
            bool may_swap = take_turns || either & XS_RANK_VARIES;
            if (is_better || may_swap) {
                uint64_t window_ns = may_swap ? XS_SHORT_WINDOW_NS : window_beside(other, now);
                verdict.window_ns = XS_MIN(verdict.window_ns ?: XS_FOREVER, window_ns);
                verdict.contested = true;
            }
            verdict.expects_rival |=
                is_better && !take_turns && now < XS_LOAD(other->ready_until_ns) + OF_LATE_NS;
            if (is_better && !take_turns && !XS_LOAD(other->waits_for))
                kept_ns = kept_until(other, now, length_ns);
        }
        XsSlot *runner = kept_ns ? other : is_better ? runner_for(table, other, now) : NULL;
        if (!runner || runner == me || XS_LOAD(runner->domain) != domain || is_barred(runner, now))
            continue;
        better++;
        if (rank_of(other) < best) {
            best = rank_of(other);
            verdict.behind = runner;
        }
        recheck_by(&verdict, kept_ns ?: XS_LOAD(runner->ready_until_ns));
        recheck_by(&verdict, XS_LOAD(other->expires_ns));
    }
    uint16_t width = XS_LOAD(me->width);
    verdict.may_launch = better < XS_MAX(width, 1u);
    if (verdict.may_launch) verdict.recheck_ns = XS_FOREVER;
    return verdict;
}

/* Waking every held queue at each change would cost as much as the work of a crowded device, so
 * the waker picks. It may wake too many, never too few. */
void xs_table_wake(XsTable *table, uint32_t domain, uint64_t effective_ns) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* pairs with the one after a write to `awaits` */
    uint64_t now = xs_now_ns();
    XsSlot *end = end_of(table);
    int64_t best = INT64_MAX;
    bool loans = false;
    for (XsSlot *slot = table->slots; slot < end; slot++) {
        loans |= XS_LOAD(slot->waits_for) != 0;
        /* Nobody announces the end of a linger, so those behind one must wake and set a timer. */
        if (XS_LOAD(slot->domain) == domain && is_ready(slot, now) && competes(slot, now) &&
            !XS_LOAD(slot->lingering) && rank_of(slot) < best)
            best = rank_of(slot);
    }
    for (XsSlot *slot = table->slots; slot < end; slot++) {
        uint8_t awaits = XS_LOAD(slot->awaits);
        if (awaits == XS_AWAITS_NOTHING || XS_LOAD(slot->domain) != domain) continue;
        bool barred = is_barred(slot, now), behind = rank_of(slot) > best && competes(slot, now);
        bool changed = awaits == XS_AWAITS_TURN ? !barred && (!behind || XS_LOAD(slot->width) > 1)
                                                : barred || behind;
        uint64_t wakes_at = XS_LOAD(slot->wakes_at_ns);
        if ((changed || loans) && (wakes_at == 0 || wakes_at > effective_ns))
            xs_futex_bump(&slot->wake);
    }
}

void xs_table_await_yield(XsTable *table, XsSlot *me, uint64_t now) {
    for (XsSlot *other = table->slots, *end = end_of(table); other < end; other++)
        while (XS_LOAD(other->domain) == XS_LOAD(me->domain) && XS_LOAD(other->awaits) &&
               is_ready(other, now) && rank_of(other) > rank_of(me) &&
               (XS_LOAD(other->awaits) == XS_AWAITS_RIVAL || !XS_LOAD(other->wakes_at_ns)))
            if (xs_now_ns() > now + YIELD_NS) return;
}

static int64_t sealed(XsHint hint, int64_t value) {
    return (uint64_t)value << CHECK_BITS | xs_key(hint + 1, value) >> (64 - CHECK_BITS);
}

void xs_table_write_hint(XsSlot *slot, XsHint hint, int64_t value) {
    XS_STORE(slot->hints[hint], sealed(hint, value));
}

void xs_table_read_hint(XsSlot *slot, XsHint hint, int64_t *value) {
    int64_t word = XS_LOAD(slot->hints[hint]);
    if (word == sealed(hint, word >> CHECK_BITS)) *value = word >> CHECK_BITS;
}

void xs_table_trace(XsTable *table, XsEvent event) {
    uint32_t index = __atomic_fetch_add(&table->events_written, 1, __ATOMIC_RELAXED);
    XsEvent *place = &table->events[index % XS_TRACE_EVENTS];
    XS_STORE(place->time_ns, event.time_ns);
    XS_STORE(place->queue, event.queue);
    XS_STORE(place->state, event.state);
    XS_STORE(place->behind, event.behind);
    for (size_t at = 0; at < sizeof event.kernel; at++)
        XS_STORE(place->kernel[at], event.kernel[at]);
    __atomic_store_n(&place->number, index + 1, __ATOMIC_RELEASE);
}

void xs_table_ring(XsTable *table) { xs_futex_bump(&table->bell); }

uint32_t xs_table_await_bell(XsTable *table, uint32_t seen) {
    xs_futex_wait(&table->bell, seen, XS_FOREVER);
    return XS_LOAD(table->bell);
}
