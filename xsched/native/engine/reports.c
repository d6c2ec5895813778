/* What the table is told of a queue. */
#include "state.h"

#include <stdio.h>
#include <string.h>

void xs_engine_publish(XsEngine *engine, uint64_t now) {
    XsMember *member = &engine->member;
    XsReport *report = &member->own.report;
    bool is_stuck = engine->blocked || engine->overdue_since_ns;
    bool wants_device = has_unfinished(engine) && !report->self_suspended && !is_stuck;
    bool ready = wants_device && (!report->whereabouts || has_in_flight(engine));
    bool busy = has_in_flight(engine) && !is_stuck && !engine->halted_since_ns;
    /* Others were held during a short pause, so it is charged; but no command took that time. */
    uint64_t pause = xs_member_set_ready(member, ready, now);
    engine->timed_to_ns += pause;
    XS_REPORT(member, busy, xs_stopwatch_set(report->busy + 2 * pause, busy, now));
    XS_REPORT(member, waited, xs_stopwatch_set(report->waited, wants_device && !busy, now));
    xs_member_charge(member, false, now);
    member->kernel = busy ? xs_backlog_oldest_name(&engine->backlog) : NULL;
    xs_member_trace(member, now);
}

void xs_engine_carry_priority(XsEngine *engine, int priority, uint64_t through) {
    engine->priority_through = through;
    xs_member_set_thread_priority(&engine->member, priority);
}

/* An idle queue keeps its last thread priority: a service whose requests all carry the same one
 * then never troubles the server. */
void xs_engine_review_priority(XsEngine *engine) {
    if (engine->member.own.report.thread_priority == XS_NO_PRIORITY ||
        engine->backlog.completed < engine->priority_through || !has_unfinished(engine))
        return;
    uint64_t through;
    int priority = xs_backlog_top_priority(&engine->backlog, &through);
    xs_engine_carry_priority(engine, priority, through);
}

int xs_engine_choose_level(XsEngine *engine, int level) {
    engine->is_level_chosen = level;
    level = level ?: engine->default_level;
    return engine->next_level = XS_MAX(1, XS_MIN(level, engine->member.max_level));
}

void xs_engine_review_level(XsEngine *engine) {
    uint8_t *order = &engine->member.slot->wanted_level;
    if (XS_LOAD(*order))
        xs_engine_choose_level(engine, __atomic_exchange_n(order, 0, __ATOMIC_RELAXED));
    if (engine->level == engine->next_level) return;
    if (engine->fixed_level && has_in_flight(engine)) return;
    engine->level = engine->next_level;
    XS_REPORT(&engine->member, level, engine->level);
}

void xs_engine_count_launch(XsEngine *engine, const char *why_whole) {
    XsMember *member = &engine->member;
    XsReport *report = &member->own.report;
    XS_LOCKED(&engine->member.lock);
    XS_REPORT(member, sliced, report->sliced + !why_whole);
    XS_REPORT(member, whole, report->whole + !!why_whole);
    if (why_whole && *why_whole && strcmp(why_whole, report->why_whole) != 0) {
        snprintf(report->why_whole, sizeof report->why_whole, "%s", why_whole);
        memmove(member->slot->report.why_whole, report->why_whole, sizeof report->why_whole);
    }
}

void xs_engine_count_short_launches(XsEngine *engine, uint64_t count) {
    XS_LOCKED(&engine->member.lock);
    XS_REPORT(&engine->member, whole, engine->member.own.report.whole + count);
}
