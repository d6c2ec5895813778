/* A queue's whole verdict: what its rank allows, and then what its limit, its place in the
 * background and its window make of that. */
#include "member.h"

/* A queue that has been held by order may soon be again. */
#define WARY_NS (1000 * XS_MS)
/* Threads wake this late on an idle machine too. */
#define JITTER_NS (250 * XS_US)

static uint8_t flags_of(XsMember *member) { return XS_LOAD(member->slot->flags); }

static void tighten(XsVerdict *verdict, uint64_t window_ns) {
    verdict->company = XS_CONTESTED;
    verdict->window_ns = XS_MIN(verdict->window_ns, window_ns);
}

static void recheck_by(XsVerdict *verdict, uint64_t time_ns) {
    verdict->recheck_ns = XS_MIN(verdict->recheck_ns, time_ns);
}

/* ---- Frames ---- */

static void set_frames(XsMember *member, uint8_t state) {
    bool changes_rank =
        state == XS_FRAME_GOES_AHEAD || member->own.report.frames == XS_FRAME_GOES_AHEAD;
    XS_REPORT(member, frames, state);
    if (changes_rank) xs_member_wake_others(member, 0);
}

void xs_member_end_frame(XsMember *member, bool was_shown, uint64_t now) {
    bool is_window = xs_frames_fall_back(&member->frames, was_shown, now);
    set_frames(member, is_window ? XS_SHOWS_FRAMES : XS_NO_FRAMES);
}

/* Returns whether the queue has just gone ahead. */
static bool follow_frames(XsMember *member, XsVerdict *verdict, uint64_t now) {
    if (!(flags_of(member) & XS_KEEPS_FRAMES)) return false;
    if (member->own.report.frames == XS_FRAME_GOES_AHEAD) {
        tighten(verdict, XS_FOREVER);
        recheck_by(verdict, now + xs_frames_charge(&member->frames, 0, false, now));
    } else if (member->own.report.frames && !verdict->may_launch && verdict->behind) {
        uint64_t due_ns = xs_frames_due_ns(&member->frames);
        if (now < due_ns) return recheck_by(verdict, due_ns), false;
        xs_frames_go_ahead(&member->frames, verdict->behind, now);
        set_frames(member, XS_FRAME_GOES_AHEAD);
        return true;
    }
    return false;
}

/* ---- Time used ---- */

void xs_member_charge(XsMember *member, bool has_completed, uint64_t now) {
    uint64_t busy_ns = xs_stopwatch_ns(member->own.report.busy, now);
    uint64_t used_ns = busy_ns - XS_MIN(member->charged_ns, busy_ns);
    member->charged_ns = busy_ns;
    if (member->table && XS_LOAD(member->slot->limit))
        xs_limits_charge(member->table, member->slot, &member->tally, used_ns, now);
    if (member->frames.began_ns && !xs_frames_charge(&member->frames, used_ns, has_completed, now))
        xs_member_end_frame(member, false, now);
}

/* On a CPU device the operating system does it better, once the workers are in its idle class. */
static bool looks_out_for_outsiders(XsMember *member) {
    return flags_of(member) & XS_BACKGROUND && !member->has_idle_workers;
}

/* One delay that others may have caused teaches nothing. If delays go on, the work may really have
 * become longer, and that is learnt a step at a time. */
uint64_t xs_member_discount_delay(XsMember *member, uint64_t elapsed_ns, uint64_t expected_ns,
                                  uint64_t now) {
    if (!member->table || !expected_ns) return elapsed_ns;
    bool is_late = elapsed_ns > expected_ns * 5 / 4 + JITTER_NS;
    bool had_company =
        is_late && xs_table_had_company(member->table, member->slot, now - elapsed_ns);
    bool looks_out = looks_out_for_outsiders(member), was_delayed = member->was_delayed;
    uint64_t delay_ns = is_late && !had_company ? elapsed_ns - expected_ns : 0;
    if (looks_out) xs_outsiders_note(&member->outsiders, delay_ns, expected_ns, now);
    member->was_delayed = is_late && (had_company || looks_out);
    return !member->was_delayed ? elapsed_ns : was_delayed ? 2 * expected_ns : 0;
}

/* ---- The verdict ---- */

static XsPace pace_of(XsMember *member, uint64_t now) {
    XsPace pace = {.until_ns = XS_FOREVER, .window_ns = XS_FOREVER};
    if (XS_LOAD(member->slot->limit))
        pace = xs_limits_pace(member->table, member->slot, member->is_past_limit, now);
    member->is_past_limit = pace.is_resting;
    if (!looks_out_for_outsiders(member)) return pace;
    pace.window_ns = XS_MIN(pace.window_ns, xs_outsiders_window_ns(&member->outsiders, now));
    if (pace.is_resting || now >= member->outsiders.resumes_ns) return pace;
    return (XsPace){true, member->outsiders.resumes_ns, pace.window_ns};
}

static XsVerdict judge_in_table(XsMember *member, uint64_t now, uint64_t length_ns) {
    xs_member_charge(member, false, now);
    XsPace pace = pace_of(member, now);
    if (pace.is_resting != member->own.report.is_resting) {
        XS_REPORT(member, is_resting, pace.is_resting);
        xs_member_wake_others(member, 0);
    }
    XsVerdict verdict;
    do verdict = xs_table_judge(member->table, member->slot, &member->survey, now, length_ns);
    while (member->ready && follow_frames(member, &verdict, now));
    if (pace.window_ns != XS_FOREVER) tighten(&verdict, pace.window_ns);
    if (pace.is_resting || verdict.may_launch) recheck_by(&verdict, pace.until_ns);
    return verdict;
}

static uint32_t why_held(XsMember *member, XsVerdict verdict) {
    if (verdict.may_launch) return XS_ABOUT_TO_RUN;
    if (member->behind) return XS_OUTRANKED;
    return flags_of(member) & XS_SUSPENDED ? XS_HELD_BY_OPERATOR : XS_HELD_BY_POLICY;
}

XsVerdict xs_member_judge(XsMember *member, uint64_t now, uint64_t length_ns) {
    XsVerdict verdict = {.recheck_ns = XS_FOREVER, .window_ns = XS_FOREVER};
    if (!member->own.report.self_suspended) {
        if (!member->table) return member->without_slot;
        verdict = judge_in_table(member, now, length_ns);
    }
    if (!verdict.may_launch && !verdict.behind && !member->own.report.is_resting)
        member->barred_ns = now;
    if (member->barred_ns && now < member->barred_ns + WARY_NS)
        tighten(&verdict, XS_SHORT_WINDOW_NS);
    member->behind = verdict.behind && !verdict.may_launch ? XS_LOAD(verdict.behind->id) : 0;
    member->why_held = why_held(member, verdict);
    xs_member_trace(member, now);
    return verdict;
}
