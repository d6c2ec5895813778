/* One move: hold the device's queues, let their work in flight end, and call the platforms. */
#include "queue/queue.h"
#include "swap.h"

#define LOOK_NS (200 * XS_US)
#define SLOWEST_LOOK_NS (5 * XS_MS)
/* Work that waits for the host for longer than this may well be waiting for what we hold. */
#define STUCK_NS (500 * XS_MS)

void xs_set_whereabouts(XsSwapper *swapper, XsWhereabouts where) {
    if (where == swapper->where) return;
    __atomic_store_n(&swapper->where, where, __ATOMIC_SEQ_CST); /* pairs with xs_swap_enter */
    WITHOUT_LOCK(xs_queues_set_whereabouts(swapper->account, where));
    xs_condition_wake(&xs_swap_changed);
}

static const char *await_work_in_flight(XsOwnAccount *account, uint64_t patience_ns) {
    uint64_t began_ns = xs_now_ns(), moved_ns = began_ns;
    for (XsActivity activity; (activity = xs_queues_activity(account)).has_in_flight;) {
        uint64_t now = xs_now_ns();
        if (!activity.is_stuck) moved_ns = now;
        if (now - moved_ns > STUCK_NS) return "its work waits for the host";
        if (now - began_ns > patience_ns) return XS_ENDLESS_WORK;
        uint64_t sleep_ns = XS_MIN(LOOK_NS + (now - began_ns) / 16, SLOWEST_LOOK_NS);
        xs_futex_wait(&(uint32_t){0}, 0, now + sleep_ns);
    }
    return NULL;
}

static const char *drain(XsSwapper *swapper, uint64_t patience_ns) {
    const char *failure;
    if (swapper->where == XS_RESIDENT) xs_set_whereabouts(swapper, XS_DRAINING);
    WITHOUT_LOCK(failure = await_work_in_flight(swapper->account, patience_ns));
    return failure;
}

static uint64_t resident_bytes(XsSwap *swap) {
    uint64_t movable = xs_swap_movable_bytes(swap), out = xs_swap_out_bytes(swap);
    return movable - XS_MIN(movable, out);
}

/* What a mover calls goes straight to the driver. */
#define CALL_MOVER(...) WITHOUT_LOCK(xs_driver_depth++; __VA_ARGS__; xs_driver_depth--)

static void move_one_out(XsSwap *swap, uint64_t bytes, XsMove *move) {
    uint64_t before = resident_bytes(swap);
    CALL_MOVER(move->failure = swap->mover->move_out(swap->data, bytes));
    swap->is_out = swap->mover->is_whole && !move->failure;
    uint64_t after = resident_bytes(swap);
    move->bytes += before - XS_MIN(before, after);
}

static void move_one_in(XsSwap *swap, XsMove *move) {
    uint64_t before = xs_swap_out_bytes(swap);
    CALL_MOVER(move->failure = swap->mover->move_in(swap->data));
    if (!move->failure) swap->is_out = false;
    uint64_t after = xs_swap_out_bytes(swap);
    move->bytes += before - XS_MIN(before, after);
}

static uint64_t begin(XsSwapper *swapper, XsWhereabouts where) {
    swapper->is_moving = true;
    xs_set_whereabouts(swapper, where);
    return xs_now_ns();
}

static void end(XsSwapper *swapper, bool stays_held) {
    swapper->is_moving = false;
    xs_swapper_publish(swapper);
    xs_set_whereabouts(swapper, stays_held && xs_swapper_out_bytes(swapper) ? XS_OUT : XS_RESIDENT);
    xs_condition_wake(&xs_swap_changed);
}

static const char *why_not_out(XsSwapper *swapper, uint64_t bytes) {
    uint64_t whole = 0, in_parts = 0;
    EACH_SWAP(swap, swapper) {
        *(swap->mover->is_whole ? &whole : &in_parts) += resident_bytes(swap);
    }
    bool has_room;
    WITHOUT_LOCK(has_room = xs_host_has_room(whole + XS_MIN(bytes, in_parts)));
    return has_room ? NULL : "the host has no room";
}

XsMove xs_move_out(XsSwapper *swapper, uint64_t bytes, uint64_t patience_ns) {
    bool was_held = swapper->where != XS_RESIDENT;
    XsMove move = {.failure = why_not_out(swapper, bytes) ?: drain(swapper, patience_ns)};
    if (swapper->is_leaving) move.failure = "it is exiting";
    if (!move.failure) {
        uint64_t began_ns = begin(swapper, XS_MOVING_OUT);
        EACH_SWAP(swap, swapper) {
            if (!move.failure && move.bytes < bytes && resident_bytes(swap))
                move_one_out(swap, bytes - move.bytes, &move);
        }
        move.ns = xs_now_ns() - began_ns;
    }
    end(swapper, was_held || move.bytes);
    return move;
}

XsMove xs_move_in(XsSwapper *swapper, uint64_t patience_ns) {
    bool was_held = swapper->where != XS_RESIDENT;
    XsMove move = {.failure = drain(swapper, patience_ns)};
    /* The driver may be shutting down, and the rest of the work can do without. */
    if (swapper->is_leaving && xs_swapper_runs_from_host(swapper)) move.failure = "it is exiting";
    if (!move.failure) {
        uint64_t began_ns = begin(swapper, XS_MOVING_IN);
        EACH_SWAP(swap, swapper) {
            if (!move.failure && xs_swap_out_bytes(swap)) move_one_in(swap, &move);
        }
        move.ns = xs_now_ns() - began_ns;
    }
    end(swapper, was_held);
    return move;
}
