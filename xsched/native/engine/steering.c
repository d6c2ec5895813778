/* What others tell an engine, besides its commands and their ends. */
#include "client/session.h"
#include "state.h"

/* ---- What the queue knows better ---- */

void xs_engine_waive_room(XsEngine *engine, uint64_t through) {
    XS_LOCKED(&engine->member.lock);
    engine->backlog.waived = XS_MAX(engine->backlog.waived, through);
}

void xs_engine_set_halted(XsEngine *engine, bool halted) {
    XS_LOCKED(&engine->member.lock);
    uint64_t now = xs_now_ns();
    engine->halted_since_ns = halted ? now : 0;
    xs_engine_publish(engine, now);
}

void xs_engine_note_idle_workers(XsEngine *engine, bool are_idle) {
    XS_LOCKED(&engine->member.lock);
    engine->member.has_idle_workers = are_idle;
}

void xs_engine_rest(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    xs_member_rest(&engine->member);
}

void xs_engine_waits_for(XsEngine *engine, XsEngine *other) {
    XsTable *table = NULL;
    uint16_t borrower = 0;
    if (other && other != engine) {
        XS_LOCKED(&other->member.lock);
        table = other->member.table;
        if (table) borrower = 1 + (other->member.slot - table->slots);
    }
    XS_LOCKED(&engine->member.lock);
    xs_member_set_waits_for(&engine->member, table == engine->member.table ? borrower : 0);
}

void xs_engine_expect_work(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    XsReport *report = &engine->member.own.report;
    if (!has_unfinished(engine) && !report->self_suspended && !report->whereabouts)
        xs_member_expect_work(&engine->member, xs_now_ns());
}

void xs_engine_set_blocked(XsEngine *engine, bool blocked) {
    XS_LOCKED(&engine->member.lock);
    engine->blocked = blocked;
    xs_engine_publish(engine, xs_now_ns());
}

void xs_engine_let_overdue_go(XsEngine *engine, uint64_t patience_ns) {
    XS_LOCKED(&engine->member.lock);
    XsBacklog *backlog = &engine->backlog;
    uint64_t now = xs_now_ns();
    if (!has_in_flight(engine) || engine->stop != RUNNING) return;
    if (!engine->overdue_since_ns) {
        if (running_ns(engine, now) < patience_ns + 2 * xs_backlog_expected_ns(backlog)) return;
        engine->overdue_since_ns = now;
        xs_engine_publish(engine, now);
    }
    if (backlog->launched < backlog->submitted && !backlog->extra)
        backlog->extra = engine->last_extra = XS_MAX(2 * engine->last_extra, 1);
}

void xs_engine_preempt_from(XsEngine *engine, int level) {
    XS_LOCKED(&engine->member.lock);
    engine->preempts_from = level;
}

void xs_engine_lose_level_3(XsEngine *engine, int default_level) {
    XS_LOCKED(&engine->member.lock);
    XS_STORE(engine->member.max_level, 2);
    engine->default_level = XS_MIN(engine->default_level, default_level);
    xs_engine_choose_level(engine, engine->is_level_chosen ? engine->next_level : 0);
    xs_engine_review_level(engine);
}

/* ---- Steering ---- */

void xs_engine_suspend(XsEngine *engine, bool suspended) {
    XS_LOCKED(&engine->member.lock);
    XS_REPORT(&engine->member, self_suspended, suspended);
    xs_engine_publish(engine, xs_now_ns());
    rouse(engine);
    rouse_swapper(engine);
}

void xs_engine_set_whereabouts(XsEngine *engine, XsWhereabouts where, uint32_t *swappers_news) {
    XS_LOCKED(&engine->member.lock);
    engine->swappers_news = swappers_news;
    XS_REPORT(&engine->member, whereabouts, where);
    xs_engine_publish(engine, xs_now_ns());
    rouse(engine);
}

bool xs_engine_is_background(XsEngine *engine) { return XS_LOAD(engine->is_background); }

bool xs_engine_is_suspended(XsEngine *engine) {
    return XS_LOAD(engine->member.own.report.self_suspended);
}

void xs_engine_drop(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    xs_backlog_drop(&engine->backlog);
    engine->priority_through = 0;
    xs_engine_review_priority(engine);
    xs_engine_publish(engine, xs_now_ns());
}

int xs_engine_set_level(XsEngine *engine, int level) {
    XS_LOCKED(&engine->member.lock);
    xs_engine_review_level(engine); /* an order that came earlier must not win */
    level = xs_engine_choose_level(engine, level);
    xs_engine_review_level(engine);
    rouse(engine);
    return level;
}

void xs_engine_set_limits(XsEngine *engine, uint32_t threshold, uint32_t window_size) {
    XS_LOCKED(&engine->member.lock);
    engine->backlog.threshold = threshold;
    engine->backlog.window_size = threshold ? XS_MIN(window_size, threshold) : window_size;
    rouse(engine);
}

bool xs_engine_hint(XsEngine *engine, XsHint hint, int64_t value) {
    XS_KEEP_ERRNO;
    return (unsigned)hint < XS_HINT_COUNT && xs_session_hint(&engine->member, hint, value);
}
