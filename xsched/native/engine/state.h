/* What the files of this folder share. The member's lock guards it all. */
#pragma once
#include "backlog.h"
#include "engine.h"
#include "ranks/member.h"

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

static inline bool has_unfinished(XsEngine *engine) {
    return engine->backlog.completed < engine->backlog.submitted;
}

static inline bool has_in_flight(XsEngine *engine) {
    return engine->backlog.completed < engine->backlog.launched;
}

static inline void rouse_swapper(XsEngine *engine) {
    if (engine->member.own.report.whereabouts) xs_futex_bump(engine->swappers_news);
}

static inline uint64_t running_ns(XsEngine *engine, uint64_t now) {
    return xs_stopwatch_ns(engine->member.own.report.busy, now) - engine->timed_to_ns;
}

static inline void rouse(XsEngine *engine) {
    engine->roused = true;
    if (engine->sleeps_until_ns) xs_futex_bump(&engine->member.slot->wake);
    engine->sleeps_until_ns = 0;
}

/* ---- reports.c ---- */

void xs_engine_publish(XsEngine *engine, uint64_t now);
void xs_engine_carry_priority(XsEngine *engine, int priority, uint64_t through);
void xs_engine_review_priority(XsEngine *engine);
int xs_engine_choose_level(XsEngine *engine, int level);
void xs_engine_review_level(XsEngine *engine);
