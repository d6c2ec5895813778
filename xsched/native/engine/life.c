/* Making and ending an engine. */
#include "client/session.h"
#include "state.h"

#include <xsched/shim/watcher.h>

#include <stdlib.h>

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

void xs_engine_leave(XsEngine *engine) { xs_session_leave(&engine->member); }

void xs_engine_destroy(XsEngine *engine) {
    if (engine->member.session) xs_engine_leave(engine);
    pthread_mutex_destroy(&engine->member.lock);
    free(engine->backlog.estimates.rest);
    free(engine->backlog.ring);
    free(engine);
}
