/* Decides what a queue may launch, and what it must stop. */
#include "client/session.h"
#include "state.h"

/* ---- Decisions ---- */

/* `length_ns` is that of the command that would be launched, or 0. */
static XsVerdict judge(XsEngine *engine, uint64_t now, float length_ns) {
    bool runs_whole = engine->level < engine->preempts_from;
    XsVerdict verdict =
        xs_member_judge(&engine->member, now, runs_whole ? XS_MIN(length_ns, 1e18f) : 0);
    XS_STORE(engine->is_background, XS_LOAD(engine->member.slot->flags) & XS_BACKGROUND);
    if (engine->member.own.report.whereabouts) {
        verdict.may_launch = false;
        verdict.recheck_ns = XS_FOREVER;
    }
    engine->backlog.contested =
        verdict.company == XS_CONTESTED && !(engine->stops_anywhere && engine->level == 3);
    engine->backlog.short_window_ns = XS_MIN(verdict.window_ns, XS_LONG_WINDOW_NS);
    engine->backlog.shallow = engine->backlog.contested && verdict.expects_rival;
    return verdict;
}

static XsAction control(XsControl control) {
    return (XsAction){.kind = XS_DO_CONTROL, .control = control};
}

static XsAction decide(XsEngine *engine, uint64_t now, uint8_t *awaits) {
    XsReport *report = &engine->member.own.report;
    /* Memory can move only once the work in flight has ended. Whoever moves it wakes the queue. */
    bool awaits_memory = report->whereabouts && !report->self_suspended;
    bool stoppable =
        has_in_flight(engine) && engine->level >= engine->preempts_from && !awaits_memory;
    XsVerdict verdict = {.may_launch = true, .recheck_ns = XS_FOREVER};
    if (stoppable || xs_backlog_can_launch(&engine->backlog))
        verdict = judge(engine, now, xs_backlog_next_ns(&engine->backlog));
    bool allowed = verdict.may_launch;
    engine->recheck_ns = verdict.recheck_ns;
    *awaits = !allowed ? XS_AWAITS_TURN : stoppable ? XS_AWAITS_RIVAL : XS_AWAITS_NOTHING;
    if (awaits_memory) *awaits = XS_AWAITS_NOTHING;

    Stop wanted = stoppable && !allowed ? (Stop)engine->level : RUNNING;
    if (engine->stop < wanted)
        return control(engine->stop == RUNNING ? XS_DEACTIVATE : XS_INTERRUPT);
    if (engine->stop > wanted)
        return control(engine->stop == INTERRUPTED ? XS_RESTORE : XS_REACTIVATE);
    /* Asked again, since judging may have shortened the window. */
    bool launches = allowed && xs_backlog_can_launch(&engine->backlog);
    return (XsAction){.kind = launches ? XS_DO_LAUNCH : XS_DO_NOTHING};
}

/* A rival may move between our scan and our saying what we await, so say it and scan again. */
static XsAction plan(XsEngine *engine, uint64_t now) {
    xs_engine_review_level(engine);
    for (;;) {
        uint8_t awaits;
        XsAction action = decide(engine, now, &awaits);
        if (awaits == engine->member.own.awaits) return action;
        xs_member_set_awaits(&engine->member, awaits);
    }
}

static void count_preemption(XsEngine *engine) {
    XsMember *member = &engine->member;
    bool held = member->own.awaits == XS_AWAITS_TURN;
    if (held && !engine->preempted)
        XS_REPORT(member, preemptions, member->own.report.preemptions + 1);
    engine->preempted = held;
}

XsAction xs_engine_next_action(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    uint64_t now = xs_now_ns();
    XsAction action = plan(engine, now);
    count_preemption(engine);
    if (action.kind == XS_DO_LAUNCH) {
        xs_backlog_launch(&engine->backlog);
        xs_engine_publish(engine, now);
    } else if (action.kind == XS_DO_CONTROL) {
        engine->stop += action.control == XS_DEACTIVATE || action.control == XS_INTERRUPT ? 1 : -1;
    } else if (engine->recheck_ns < engine->sleeps_until_ns) {
        engine->sleeps_until_ns = 0;
        xs_futex_bump(&engine->member.slot->wake);
    }
    action.through = engine->backlog.launched;
    return action;
}

uint64_t xs_engine_submit(XsEngine *engine, XsCommand command, int priority) {
    XS_LOCKED(&engine->member.lock);
    bool first = !has_unfinished(engine);
    uint64_t number = xs_backlog_add(&engine->backlog, command, priority);
    if (number && (first || priority >= engine->member.own.report.thread_priority))
        xs_engine_carry_priority(engine, priority, number);
    if (!first) return number;
    rouse_swapper(engine);
    uint64_t now = xs_now_ns();
    xs_engine_publish(engine, now);
    if (engine->member.table) xs_table_await_yield(engine->member.table, engine->member.slot, now);
    return number;
}

static void end_frame_if_drawn(XsEngine *engine, uint64_t now) {
    if (engine->backlog.completed < engine->frame_through) return;
    engine->frame_through = XS_ALL;
    xs_member_end_frame(&engine->member, true, now);
}

void xs_engine_note_frame(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    engine->frame_through = XS_MIN(engine->frame_through, engine->backlog.submitted);
    end_frame_if_drawn(engine, xs_now_ns());
}

void xs_engine_completed(XsEngine *engine, uint64_t through, bool was_seen) {
    XS_LOCKED(&engine->member.lock);
    XsMember *member = &engine->member;
    through = XS_MIN(through, engine->backlog.launched);
    if (through <= engine->backlog.completed) return;
    uint64_t now = xs_now_ns();
    if (engine->halted_since_ns) {
        /* It has ended while it was taken to stand still, so it had the device all along. */
        XS_REPORT(member, busy, member->own.report.busy + 2 * (now - engine->halted_since_ns));
        engine->halted_since_ns = now;
    }
    /* Were our own patience learnt as a command's time, each wait would be longer than the last. */
    uint64_t ran_ns = running_ns(engine, now), since = engine->overdue_since_ns;
    uint64_t elapsed_ns = XS_MAX(since ? now - since : ran_ns, 1);
    if (member->traced.queue)
        xs_member_rename_run(member, xs_backlog_longest_name(&engine->backlog, through));
    uint64_t expected_ns = was_seen ? xs_backlog_timed_ns(&engine->backlog, through) : 0;
    elapsed_ns = xs_member_discount_delay(member, elapsed_ns, expected_ns, now);
    xs_backlog_complete(&engine->backlog, through, was_seen ? elapsed_ns : 0);
    XS_STORE(member->slot->busy_until_ns, now);
    xs_member_charge(member, true, now);
    end_frame_if_drawn(engine, now);
    if (!has_in_flight(engine)) engine->halted_since_ns = 0;
    engine->overdue_since_ns = engine->last_extra = 0;
    engine->timed_to_ns += ran_ns;
    XS_REPORT(member, commands_completed, through);
    xs_engine_review_priority(engine);
    xs_engine_publish(engine, now);
}

void xs_engine_wait(XsEngine *engine, uint64_t until_ns) {
    XS_LOCKED(&engine->member.lock);
    uint32_t *word = &engine->member.slot->wake, seen = __atomic_load_n(word, __ATOMIC_SEQ_CST);
    if (!engine->roused && plan(engine, xs_now_ns()).kind == XS_DO_NOTHING) {
        until_ns = engine->sleeps_until_ns = XS_MIN(until_ns, engine->recheck_ns);
        XS_STORE(engine->member.slot->wakes_at_ns, until_ns);
        pthread_mutex_unlock(&engine->member.lock);
        xs_futex_wait(word, seen, until_ns);
        pthread_mutex_lock(&engine->member.lock);
        engine->sleeps_until_ns = 0;
        __atomic_store_n(&engine->member.slot->wakes_at_ns, 0, __ATOMIC_SEQ_CST);
    }
    engine->roused = false;
}

void xs_engine_rouse(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    rouse(engine);
}

/* ---- Questions ---- */

bool xs_engine_fits(XsEngine *engine, XsCommand command) {
    XS_LOCKED(&engine->member.lock);
    return xs_backlog_fits(&engine->backlog, command);
}

/* A count that someone has set is a bound that they want kept. */
static bool is_bounded(XsEngine *engine, XsVerdict verdict) {
    return verdict.company == XS_CONTESTED || engine->backlog.threshold;
}

XsOffer xs_engine_offer(XsEngine *engine, XsCommand command, bool overfills) {
    XS_LOCKED(&engine->member.lock);
    XsBacklog *backlog = &engine->backlog;
    XsVerdict verdict = judge(engine, xs_now_ns(), xs_backlog_estimate_ns(backlog, command));
    XsOffer offer = {.window_ns = xs_backlog_window_ns(backlog)};
    offer.last_number = xs_backlog_last_with_room(backlog);
    offer.company = is_bounded(engine, verdict) ? XS_CONTESTED : verdict.company;
    if (!verdict.may_launch || engine->stop != RUNNING || backlog->launched < backlog->submitted)
        return offer;
    if (overfills && !is_bounded(engine, verdict))
        offer.allowance_ns = XS_SHORT_WINDOW_NS / 2;
    else if (xs_backlog_has_room(backlog, command))
        offer.allowance_ns = 1 + xs_backlog_spare_ns(backlog, command);
    return offer;
}

XsOutlook xs_engine_outlook(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    xs_engine_review_level(engine);
    XsVerdict verdict = judge(engine, xs_now_ns(), 0);
    return (XsOutlook){
        .level = engine->level,
        .may_build = engine->is_level_chosen && engine->level > 1,
        .is_contested = verdict.company == XS_CONTESTED,
        .window_ns = xs_backlog_window_ns(&engine->backlog),
    };
}

bool xs_engine_is_bounded(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    return is_bounded(engine, judge(engine, xs_now_ns(), 0));
}

uint64_t xs_engine_estimate_ns(XsEngine *engine, XsCommand command) {
    float estimate = xs_backlog_estimate_ns(&engine->backlog, command);
    return XS_MIN(estimate, 1e18f);
}

uint64_t xs_engine_in_flight_ns(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    return engine->backlog.in_flight_ns;
}

uint64_t xs_engine_running_ns(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    return running_ns(engine, xs_now_ns());
}

uint64_t xs_engine_held_ns(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    return xs_stopwatch_ns(engine->member.own.report.waited, xs_now_ns());
}

int xs_engine_level(XsEngine *engine) {
    XS_LOCKED(&engine->member.lock);
    xs_engine_review_level(engine);
    return engine->level;
}

uint64_t xs_engine_id(XsEngine *engine) {
    xs_session_await(&engine->member);
    XS_LOCKED(&engine->member.lock);
    return engine->member.id;
}
