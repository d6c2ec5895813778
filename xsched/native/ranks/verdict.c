#include "verdict.h"

#include "active.h"
#include "frames.h"
#include "pauses.h"

#define YIELD_NS (100 * XS_US)
/* A rival that has had work this recently is likely to come back. */
#define OF_LATE_NS (5000 * XS_MS)
/* Any client can overwrite the count of changes, so a survey is not trusted for long. */
#define SURVEY_NS (100 * XS_MS)
enum { MAX_LOAN_CHAIN = 8 };

void xs_table_set_active(XsTable *table, XsSlot *slot, bool is_active) {
    size_t at = slot - table->slots;
    uint64_t *word = &table->active[at / 64], bit = 1ull << at % 64;
    if (!!(XS_LOAD(*word) & bit) != is_active) __atomic_fetch_xor(word, bit, __ATOMIC_SEQ_CST);
}

static bool has_expired(XsSlot *slot, uint64_t now) {
    uint64_t expires = XS_LOAD(slot->expires_ns);
    return expires && expires <= now;
}

static bool is_barred(XsSlot *slot, uint64_t now) {
    uint8_t flags = XS_LOAD(slot->flags);
    return flags & XS_SUSPENDED || (flags & XS_RANK_NEVER && !has_expired(slot, now)) ||
           XS_LOAD(slot->report.is_resting);
}

static bool competes(XsSlot *slot, uint64_t now) {
    return !is_barred(slot, now) && !has_expired(slot, now);
}

static bool is_ready(XsSlot *slot, uint64_t now) {
    uint64_t until = XS_LOAD(slot->ready_until_ns);
    return now < until && until - now < 2 * XS_LEASE_MS * XS_MS;
}

static uint8_t frames_of(XsSlot *slot) {
    return XS_LOAD(slot->flags) & XS_KEEPS_FRAMES ? XS_LOAD(slot->report.frames) : XS_NO_FRAMES;
}

static int64_t given_rank(XsSlot *slot) {
    bool from_ready = XS_LOAD(slot->flags) & XS_RANK_FROM_READY;
    return (uint64_t)XS_LOAD(slot->rank) + (from_ready ? XS_LOAD(slot->ready_since_ns) : 0);
}

static int64_t rank_of(XsSlot *slot) {
    return frames_of(slot) == XS_FRAME_GOES_AHEAD ? INT64_MIN : given_rank(slot);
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
    EACH_ACTIVE(other, table) {
        if (XS_LOAD(other->waits_for) && competes(other, now) && rank_of(other) < rank &&
            runner_for(table, other, now) == me)
            rank = rank_of(other);
    }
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

/* How another queue of the same device stands to one of this rank. */
typedef struct {
    bool is_better;
    bool takes_turns; /* the policy has the two of them go in turn */
    bool may_swap;    /* their order may change before either hears of it */
    bool is_rival;
} Standing;

static Standing standing_of(XsSlot *other, XsSlot *me, int64_t rank, uint64_t now) {
    uint8_t mine = XS_LOAD(me->flags), theirs = XS_LOAD(other->flags);
    Standing standing = {.is_better = rank_of(other) < rank && competes(other, now)};
    standing.takes_turns = mine & theirs & XS_IN_TURNS || (mine | theirs) & XS_RANK_FROM_READY;
    standing.may_swap = standing.takes_turns || (mine | theirs) & XS_RANK_VARIES;
    /* A job's queues of equal rank are one tenant, which has nobody to take turns with. */
    bool is_same_tenant =
        XS_LOAD(other->job) == XS_LOAD(me->job) && XS_LOAD(other->rank) == XS_LOAD(me->rank);
    /* One that has only gone ahead for a frame, or only rests, is the rival that it was before. */
    bool outranks =
        given_rank(other) < rank && (competes(other, now) || XS_LOAD(other->report.is_resting));
    standing.is_rival = !is_same_tenant && (outranks || standing.may_swap);
    /* Its turn comes with its memory, so until then nobody's work is kept short for its sake. */
    if (standing.takes_turns && XS_LOAD(other->report.whereabouts)) standing.is_rival = false;
    return standing;
}

static void note_rival(XsSurvey *survey, XsSlot *rival, Standing standing) {
    if (standing.is_rival && standing.is_better && !standing.takes_turns)
        survey->rival_seen_ns = XS_MAX(survey->rival_seen_ns, XS_LOAD(rival->ready_until_ns));
}

static void take_survey(XsTable *table, XsSlot *me, XsSurvey *survey, int64_t rank, uint64_t now) {
    uint32_t changes = __atomic_load_n(&table->rank_changes, __ATOMIC_ACQUIRE);
    if (now < survey->until_ns && survey->rank_changes == changes && survey->rank == rank) return;
    *survey = (XsSurvey){survey->follows_habits, changes, rank, .until_ns = now + SURVEY_NS};
    for (XsSlot *other = table->slots, *end = end_of(table); other < end; other++) {
        if (other == me || XS_LOAD(other->domain) != XS_LOAD(me->domain)) continue;
        Standing standing = standing_of(other, me, rank, now);
        survey->rivals += standing.is_rival;
        note_rival(survey, other, standing);
        if (XS_LOAD(other->job) != XS_LOAD(me->job)) survey->company = XS_UNCONTESTED;
    }
    if (survey->rivals) survey->company = XS_CONTESTED;
}

XsVerdict xs_table_judge(XsTable *table, XsSlot *me, XsSurvey *survey, uint64_t now,
                         uint64_t length_ns) {
    XsVerdict verdict = {
        .may_launch = !is_barred(me, now), .window_ns = XS_FOREVER, .recheck_ns = XS_FOREVER};
    if (!has_expired(me, now)) recheck_by(&verdict, XS_LOAD(me->expires_ns));
    if (!competes(me, now)) {
        verdict.company = verdict.may_launch ? XS_ALONE : XS_CONTESTED;
        return verdict;
    }

    uint32_t domain = XS_LOAD(me->domain), better = 0, active_rivals = 0;
    int64_t rank = rank_with_loans(table, me, now), best = rank;
    take_survey(table, me, survey, rank, now);
    EACH_ACTIVE(other, table) {
        if (other == me) continue;
        Standing standing = standing_of(other, me, rank, now);
        uint64_t kept_ns = 0;
        bool is_beside = XS_LOAD(other->domain) == domain;
        if (is_beside && frames_of(other) && given_rank(other) > given_rank(me))
            verdict.window_ns = XS_MIN(verdict.window_ns, XS_WINDOW_BESIDE_FRAMES_NS);
        if (is_beside && standing.is_rival) {
            active_rivals++;
            note_rival(survey, other, standing);
            bool follows_habit = survey->follows_habits && !standing.may_swap;
            verdict.window_ns = XS_MIN(verdict.window_ns, follows_habit ? window_beside(other, now)
                                                                        : XS_SHORT_WINDOW_NS);
            if (standing.is_better && !standing.takes_turns && !XS_LOAD(other->waits_for))
                kept_ns = kept_until(other, now, length_ns);
        }
        XsSlot *runner = kept_ns              ? other
                         : standing.is_better ? runner_for(table, other, now)
                                              : NULL;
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
    if (active_rivals < survey->rivals) /* one of them is quiet, and may come at any time */
        verdict.window_ns = XS_MIN(verdict.window_ns, XS_SHORT_WINDOW_NS);
    bool may_give_way = verdict.window_ns != XS_FOREVER || !verdict.may_launch;
    verdict.company = may_give_way ? XS_CONTESTED : survey->company;
    verdict.expects_rival = survey->rival_seen_ns && now < survey->rival_seen_ns + OF_LATE_NS;
    return verdict;
}

bool xs_table_had_company(XsTable *table, XsSlot *me, uint64_t since_ns) {
    EACH_ACTIVE(other, table) {
        if (other != me && XS_LOAD(other->domain) == XS_LOAD(me->domain) &&
            (XS_LOAD(other->report.busy) & 1 || XS_LOAD(other->busy_until_ns) > since_ns))
            return true;
    }
    return false;
}

/* Waking every held queue at each change would cost as much as the work of a crowded device, so
 * the waker picks. It may wake too many, never too few. */
void xs_table_wake(XsTable *table, uint32_t domain, uint64_t effective_ns) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* pairs with the one after a write to `awaits` */
    uint64_t now = xs_now_ns();
    int64_t best = INT64_MAX;
    bool loans = false;
    EACH_ACTIVE(slot, table) {
        loans |= XS_LOAD(slot->waits_for) != 0;
        /* Nobody announces the end of a linger, so those behind one must wake and set a timer. */
        if (XS_LOAD(slot->domain) == domain && is_ready(slot, now) && competes(slot, now) &&
            !XS_LOAD(slot->lingering) && rank_of(slot) < best)
            best = rank_of(slot);
    }
    EACH_ACTIVE(slot, table) {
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

void xs_table_announce(XsTable *table, uint32_t domain) {
    __atomic_add_fetch(&table->rank_changes, 1, __ATOMIC_RELEASE);
    xs_table_wake(table, domain, 0);
}

void xs_table_await_yield(XsTable *table, XsSlot *me, uint64_t now) {
    EACH_ACTIVE(other, table) {
        while (XS_LOAD(other->domain) == XS_LOAD(me->domain) && XS_LOAD(other->awaits) &&
               is_ready(other, now) && rank_of(other) > rank_of(me) &&
               (XS_LOAD(other->awaits) == XS_AWAITS_RIVAL || !XS_LOAD(other->wakes_at_ns)))
            if (xs_now_ns() > now + YIELD_NS) return;
    }
}
