/* Level 2 that costs nothing until it is used: a launch goes to the device whole, and its pieces
 * leave if they find that it has been stopped. A later pass runs those that left. */
#include "runner.h"

/* Checking costs each piece so much that it is only worth it for long pieces, or a long launch. */
#define SHORTEST_PIECE_NS (1 * XS_US)
#define ALWAYS_WORTH_NS (10 * XS_MS)
#define SHORTEST_LAUNCH_NS (800 * XS_US)
/* A pass that has not ended so long after a stop may have a piece that waits for one that left. */
#define RESCUE_NS (100 * XS_MS)

const char *xs_why_no_passes(XsQueue *queue, XsCommand command, uint64_t rounds, bool always) {
    uint64_t ns = xs_engine_estimate_ns(queue->engine, command);
    if (!always && ns && ns < SHORTEST_LAUNCH_NS) return "";
    int level = xs_engine_level(queue->engine);
    bool is_needed = level == 2 && (queue->setup.alone || xs_engine_contested(queue->engine));
    if (level == 1 || !(always || is_needed) || xs_callback_depth ||
        (xs_driver_depth && !queue->setup.alone))
        return "";
    if (rounds < 2) return ns && !always ? "too few work-groups" : "";
    if (!always && ns && ns < ALWAYS_WORTH_NS && ns / rounds < SHORTEST_PIECE_NS) return "";
    /* If the driver keeps order after all, it would wait for the other, which waits for its end. */
    XS_LOCKED(&queue->lock);
    bool overtakes = queue->setup.out_of_order && queue->dependent.first;
    return overtakes ? "it overtakes a command that waits for an event" : NULL;
}

static void forget_ended(XsQueue *queue, XsPassState *state, uint64_t now) {
    for (unsigned i = state->count; i--;) {
        void *event = state->running[i];
        XsEventState seen;
        IN_DRIVER(queue, {
            seen = queue->events->state(event);
            if (seen <= XS_EVENT_ENDED && state->last) queue->events->release(state->last);
        });
        if (seen > XS_EVENT_ENDED) continue;
        state->failed |= seen == XS_EVENT_FAILED;
        state->last = event;
        state->running[i] = state->running[--state->count];
        state->running[state->count] = NULL;
        if (state->stopped) state->drain_ns = XS_MIN(now - state->since_ns, RESCUE_NS);
    }
}

static void start_pass(XsQueue *queue, XsPassState *state, uint64_t now) {
    void *event;
    IN_DRIVER(queue, event = state->of->launch(state->of, state->begun));
    state->whole = !state->count && state->begun >= state->of->forced;
    state->failed |= !event;
    if (event) state->running[state->count++] = event;
    state->begun++;
    state->stopped = false;
    state->since_ns = now;
}

static void finish(XsQueue *queue, XsPassState *state) {
    void *exit = state->of->exit;
    /* If the first pass failed, the driver has failed what waits for it. */
    bool fails = state->failed && state->begun > 1;
    if (fails)
        xs_fall_back(XS_FALLBACK_FAILED_PASS, "the driver failed the rest of a stopped launch");
    xs_engine_preempt_from(queue->engine, 3);
    IN_DRIVER(queue, {
        state->of->finish(state->of, state->last);
        queue->events->open_gate(exit, fails);
        queue->events->release(exit);
    });
    queue->in_passes = NULL;
    queue->undecided = true;
}

void xs_passes_advance(XsQueue *queue) {
    XsPassState *state = queue->in_passes->passes;
    if (queue->in_passes->in_call) return;
    uint64_t now = xs_now_ns(), due_ns = XS_FOREVER;
    forget_ended(queue, state, now);
    if (!state->count && (state->whole || state->failed || !state->last))
        return finish(queue, state);
    if (queue->deactivated && state->count && !state->stopped) {
        /* Each pass visits every piece, so one that is stopped at once may get nothing done. */
        due_ns = state->since_ns + XS_MIN(2 * state->drain_ns, RESCUE_NS);
        if (now >= due_ns) {
            IN_DRIVER(queue, state->of->stop(state->of, state->begun - 1));
            state->whole = false;
            state->stopped = true;
            state->since_ns = now;
        }
    } else if (!queue->deactivated && !state->whole && state->count < XS_MAX_PASSES_AT_ONCE) {
        due_ns = state->count ? state->since_ns + (RESCUE_NS << (state->count - 1)) : 0;
        if (now >= due_ns) start_pass(queue, state, now), queue->undecided = true;
    }
    if (due_ns > now) look_again_by(queue, due_ns);
}
