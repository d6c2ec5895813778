#include "engine.h"

#include "backlog.h"
#include "client/session.h"

#include <xsched/shim/watcher.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { RUNNING = 1, DEACTIVATED, INTERRUPTED } Stop; /* numbered like the levels */

struct XsEngine {
    XsMember member;
    int level, next_level, default_level, preempts_from;
    bool is_level_chosen; /* by someone, and not by default */
    bool fixed_level, stops_anywhere;
    Stop stop;
    bool is_background; /* atomic: at the last verdict */
    bool blocked, preempted, roused;
    uint64_t recheck_ns, sleeps_until_ns;
    uint64_t timed_to_ns;      /* the busy time already put down to completed commands */
    uint64_t priority_through; /* the last command that carries the published thread priority */
    uint64_t halted_since_ns;  /* 0 while the work in flight may be running */
    uint64_t frame_through;    /* the last command of a frame that was presented; or XS_ALL */
    uint64_t overdue_since_ns, last_extra;
    uint32_t *swappers_news; /* a futex to change when work comes while its memory is away */
    XsBacklog backlog;
};

static bool has_unfinished(XsEngine *engine) {
    return engine->backlog.completed < engine->backlog.submitted;
}

static bool has_in_flight(XsEngine *engine) {
    return engine->backlog.completed < engine->backlog.launched;
}

/* ---- What the table is told ---- */

static void publish(XsEngine *engine, uint64_t now) {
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

static void carry_priority(XsEngine *engine, int priority, uint64_t through) {
    engine->priority_through = through;
    xs_member_set_thread_priority(&engine->member, priority);
}

/* An idle queue keeps its last thread priority: a service whose requests all carry the same one
 * then never troubles the server. */
static void review_priority(XsEngine *engine) {
    if (engine->member.own.report.thread_priority == XS_NO_PRIORITY ||
        engine->backlog.completed < engine->priority_through || !has_unfinished(engine))
        return;
    uint64_t through;
    int priority = xs_backlog_top_priority(&engine->backlog, &through);
    carry_priority(engine, priority, through);
}

static int choose_level(XsEngine *engine, int level) {
    engine->is_level_chosen = level;
    level = level ?: engine->default_level;
    return engine->next_level = XS_MAX(1, XS_MIN(level, engine->member.max_level));
}

static void review_level(XsEngine *engine) {
    uint8_t *order = &engine->member.slot->wanted_level;
    if (XS_LOAD(*order)) choose_level(engine, __atomic_exchange_n(order, 0, __ATOMIC_RELAXED));
    if (engine->level == engine->next_level) return;
    if (engine->fixed_level && has_in_flight(engine)) return;
    engine->level = engine->next_level;
    XS_REPORT(&engine->member, level, engine->level);
}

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
    review_level(engine);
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
        publish(engine, now);
    } else if (action.kind == XS_DO_CONTROL) {
        engine->stop += action.control == XS_DEACTIVATE || action.control == XS_INTERRUPT ? 1 : -1;
    } else if (engine->recheck_ns < engine->sleeps_until_ns) {
        engine->sleeps_until_ns = 0;
        xs_futex_bump(&engine->member.slot->wake);
    }
    action.through = engine->backlog.launched;
    return action;
}

static void rouse_swapper(XsEngine *engine) {
    if (engine->member.own.report.whereabouts) xs_futex_bump(engine->swappers_news);
}

uint64_t xs_engine_submit(XsEngine *engine, XsCommand command, int priority) {
    XS_LOCKED(&engine->member.lock);
    bool first = !has_unfinished(engine);
    uint64_t number = xs_backlog_add(&engine->backlog, command, priority);
    if (number && (first || priority >= engine->member.own.report.thread_priority))
        carry_priority(engine, priority, number);
    if (!first) return number;
    rouse_swapper(engine);
    uint64_t now = xs_now_ns();
    publish(engine, now);
    if (engine->member.table) xs_table_await_yield(engine->member.table, engine->member.slot, now);
    return number;
}

static uint64_t running_ns(XsEngine *engine, uint64_t now) {
    return xs_stopwatch_ns(engine->member.own.report.busy, now) - engine->timed_to_ns;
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
    review_priority(engine);
    publish(engine, now);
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

static void rouse(XsEngine *engine) {
    engine->roused = true;
    if (engine->sleeps_until_ns) xs_futex_bump(&engine->member.slot->wake);
    engine->sleeps_until_ns = 0;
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
    review_level(engine);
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
    review_level(engine);
    return engine->level;
}

uint64_t xs_engine_id(XsEngine *engine) {
    xs_session_await(&engine->member);
    XS_LOCKED(&engine->member.lock);
    return engine->member.id;
}

/* ---- What the queue knows better ---- */

void xs_engine_waive_room(XsEngine *engine, uint64_t through) {
    XS_LOCKED(&engine->member.lock);
    engine->backlog.waived = XS_MAX(engine->backlog.waived, through);
}

void xs_engine_set_halted(XsEngine *engine, bool halted) {
    XS_LOCKED(&engine->member.lock);
    uint64_t now = xs_now_ns();
    engine->halted_since_ns = halted ? now : 0;
    publish(engine, now);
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
    publish(engine, xs_now_ns());
}

void xs_engine_let_overdue_go(XsEngine *engine, uint64_t patience_ns) {
    XS_LOCKED(&engine->member.lock);
    XsBacklog *backlog = &engine->backlog;
    uint64_t now = xs_now_ns();
    if (!has_in_flight(engine) || engine->stop != RUNNING) return;
    if (!engine->overdue_since_ns) {
        if (running_ns(engine, now) < patience_ns + 2 * xs_backlog_expected_ns(backlog)) return;
        engine->overdue_since_ns = now;
        publish(engine, now);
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
    choose_level(engine, engine->is_level_chosen ? engine->next_level : 0);
    review_level(engine);
}

/* ---- Steering ---- */

void xs_engine_suspend(XsEngine *engine, bool suspended) {
    XS_LOCKED(&engine->member.lock);
    XS_REPORT(&engine->member, self_suspended, suspended);
    publish(engine, xs_now_ns());
    rouse(engine);
    rouse_swapper(engine);
}

void xs_engine_set_whereabouts(XsEngine *engine, XsWhereabouts where, uint32_t *swappers_news) {
    XS_LOCKED(&engine->member.lock);
    engine->swappers_news = swappers_news;
    XS_REPORT(&engine->member, whereabouts, where);
    publish(engine, xs_now_ns());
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
    review_priority(engine);
    publish(engine, xs_now_ns());
}

int xs_engine_set_level(XsEngine *engine, int level) {
    XS_LOCKED(&engine->member.lock);
    review_level(engine); /* an order that came earlier must not win */
    level = choose_level(engine, level);
    review_level(engine);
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

/* ---- Life ---- */

XsEngine *xs_engine_create(const XsEngineConfig *config) {
    XS_KEEP_ERRNO;
    xs_tell_watcher(XS_NOTHING_TO_SAY);
    XsEngine *engine = calloc(1, sizeof *engine);
    if (!engine) return NULL;
    XsMember *member = &engine->member;
    xs_member_init(member, config->platform, config->device, config->max_level);
    member->driver_priority = config->driver_priority;
    member->linger_ns = member->fixed_linger_ns = config->linger_us * XS_US;
    engine->default_level = config->default_level ?: member->max_level;
    member->survey.follows_habits = config->varies_windows;
    engine->stop = RUNNING;
    engine->frame_through = XS_ALL;
    engine->preempts_from = XS_MAX(config->preempts_from, 2);
    engine->fixed_level = config->fixed_level;
    engine->stops_anywhere = config->stops_anywhere;
    engine->backlog.whole_windows = config->whole_windows;
    engine->backlog.unbounded = config->unbounded;
    engine->backlog.depth = XS_MAX(config->depth, 1);
    xs_engine_set_limits(engine, xs_setting("XSCHED_AUTO_XQUEUE_THRESHOLD", 1, 1 << 20, 0),
                         xs_setting("XSCHED_AUTO_XQUEUE_BATCH_SIZE", 1, 1 << 20, 0));

    int asked = xs_setting("XSCHED_AUTO_XQUEUE_LEVEL", 1, 3, 0);
    int level = xs_engine_set_level(engine, asked);
    if (level < asked)
        xs_fall_back(XS_FALLBACK_LOWER_LEVEL, "%s has no Level %d on %s: using Level %d",
                     member->platform, asked, member->device, level);

    if (!config->is_nested) xs_session_join(member, config->socket);
    xs_engine_is_bounded(engine); /* which sets the first window */
    uint64_t id = xs_setting("XSCHED_VERBOSE", 0, 1, 0) ? xs_engine_id(engine) : 0;
    if (id)
        xs_warn("scheduling %s queue %llu on %s at Level %d", member->platform,
                (unsigned long long)id, member->device, level);
    return engine;
}

void xs_engine_leave(XsEngine *engine) {
    XS_KEEP_ERRNO;
    xs_session_leave(&engine->member);
    XS_LOCKED(&engine->member.lock);
    xs_member_detach(&engine->member);
}

void xs_engine_destroy(XsEngine *engine) {
    if (engine->member.session) xs_engine_leave(engine);
    pthread_mutex_destroy(&engine->member.lock);
    free(engine->backlog.estimates.rest);
    free(engine->backlog.ring);
    free(engine);
}
