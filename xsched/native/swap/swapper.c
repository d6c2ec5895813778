/* The thread that moves memory out when the server orders it, and asks for room when work or an
 * allocation is waiting. Each request has a ticket, and gets at most one answer. After that answer
 * the thread asks again, or says that it needs nothing more. */
#include "client/rooms.h"
#include "queue/queue.h"
#include "swap.h"

#define TICK_NS (100 * XS_MS)
/* A dead server is started again after a second, and the others then take a moment to join it. */
#define OUTAGE_NS (5000 * XS_MS)
#define REJOINING_NS (1500 * XS_MS)
/* A program that runs from the host gives up its place in line after resting for this long. */
#define REST_NS (1000 * XS_MS)
/* For work in flight to end. It doubles each time that it runs out. */
#define FIRST_PATIENCE_NS (10000 * XS_MS)

typedef struct {
    XsSwapper *swapper;
    XsRoomNews news;
    uint32_t order, ticket;
    bool is_in_line; /* the server has heard that we want room */
    bool is_asking;  /* and has yet to answer this ticket */
    bool has_failed; /* the driver has refused us since the last answer */
    bool is_refused; /* so the server need answer again only when there is room */
    bool has_warned;
    uint64_t patience_ns, joined_ns, tries_ns;
    uint64_t serials, worked_ns; /* while it runs from the host */
} Thread;

bool xs_awaits_next_server(void) {
    uint64_t lost_ns = xs_accounts_lost_swappers_ns();
    return lost_ns && xs_now_ns() - lost_ns < OUTAGE_NS;
}

/* ---- Moving ---- */

static void report(Thread *thread, XsMove move, bool is_out) {
    XsOwnAccount *account = thread->swapper->account;
    bool ran_out = move.failure && strcmp(move.failure, XS_ENDLESS_WORK) == 0;
    thread->patience_ns = ran_out ? 2 * thread->patience_ns : thread->patience_ns;
    WITHOUT_LOCK(
        xs_room_tell_moved(account, is_out ? thread->order : 0, move.bytes, move.ns, move.failure));
}

static void obey(Thread *thread) {
    thread->order = thread->news.terms.order;
    XsMove move = xs_move_out(thread->swapper, thread->news.terms.bytes, thread->patience_ns);
    report(thread, move, true);
    thread->is_asking = false; /* it now lacks more */
}

static void set_need(XsSwapper *swapper, XsNeed need) {
    if (swapper->need != XS_NEED_WAITING) return;
    swapper->need = need;
    xs_condition_wake(&xs_swap_changed);
}

static void warn_once(Thread *thread, const char *why, const char *outcome) {
    if (!thread->has_warned)
        xs_warn("this program's memory cannot come back to %s, since %s: it %s",
                thread->swapper->account->device, why, outcome);
    thread->has_warned = true;
}

/* `may_pass` says that there would be room if only somebody could be made to move. */
static void do_without(Thread *thread, const char *why, bool may_pass) {
    XsSwapper *swapper = thread->swapper;
    bool is_out = xs_swapper_out_bytes(swapper), uses_host = xs_swapper_runs_from_host(swapper);
    bool lends = uses_host && (may_pass || is_out) && xs_host_has_room(swapper->needed_bytes);
    set_need(swapper, lends ? XS_NEED_ON_HOST : XS_NEED_REFUSED);
    thread->is_refused = true;
    thread->worked_ns = xs_now_ns();
    if (is_out) warn_once(thread, why, uses_host ? "runs from the host's meanwhile" : "waits");
    if (uses_host) xs_set_whereabouts(swapper, XS_RESIDENT);
}

/* Returns whether all of the memory is in. */
static bool try_room(Thread *thread) {
    XsSwapper *swapper = thread->swapper;
    XsMove move = {0};
    if (xs_swapper_out_bytes(swapper)) {
        move = xs_move_in(swapper, thread->patience_ns);
        report(thread, move, false);
    }
    thread->has_failed = move.failure;
    if (!move.failure) {
        thread->is_refused = false;
        set_need(swapper, XS_NEED_TRYING);
    } else if (strcmp(move.failure, XS_NO_ROOM) != 0) {
        do_without(thread, move.failure, true);
        thread->has_failed = false;
        thread->tries_ns = xs_now_ns() + REST_NS;
    }
    return !move.failure;
}

/* ---- Asking ---- */

static bool wants_to_return(Thread *thread) {
    XsSwapper *swapper = thread->swapper;
    if (!xs_swapper_out_bytes(swapper)) return xs_set_whereabouts(swapper, XS_RESIDENT), false;
    XsActivity activity;
    WITHOUT_LOCK(activity = xs_queues_activity(swapper->account));
    if (activity.has_work || __atomic_load_n(&swapper->callers, __ATOMIC_SEQ_CST)) return true;
    if (swapper->where != XS_RESIDENT) return false;
    if (activity.serials != thread->serials) thread->worked_ns = xs_now_ns();
    thread->serials = activity.serials;
    if (xs_now_ns() - thread->worked_ns < REST_NS) return true;
    xs_set_whereabouts(swapper, XS_OUT);
    xs_swapper_rouse(swapper); /* work may have come just before */
    return false;
}

static void ask(Thread *thread, uint64_t bytes) {
    XsSwapper *swapper = thread->swapper;
    uint64_t out_bytes = xs_swapper_out_bytes(swapper);
    bool allocates = swapper->need == XS_NEED_WAITING;
    XsRoomRequest request = {
        .ticket = ++thread->ticket,
        .bytes = bytes,
        .has_failed = thread->has_failed || (allocates && !out_bytes),
        .is_patient = thread->is_refused && !allocates,
    };
    thread->is_asking = thread->is_in_line = bytes;
    if (!bytes) thread->has_failed = thread->is_refused = false;
    WITHOUT_LOCK(xs_room_ask(swapper->account, request));
}

static void heed(Thread *thread, uint8_t answer) {
    thread->is_asking = false;
    if (answer == XS_ROOM_TRY)
        try_room(thread);
    else if (xs_accounts_swapper_is_ending() || xs_now_ns() < thread->joined_ns + REJOINING_NS)
        thread->tries_ns = xs_now_ns() + TICK_NS, try_room(thread);
    else if (answer == XS_ROOM_NOT_NOW)
        do_without(thread, "those who have the room cannot move now", true);
    else
        do_without(thread, "no room can be made", false);
}

/* With no server, room comes only if somebody frees it. */
static void fend_for_itself(Thread *thread) {
    XsSwapper *swapper = thread->swapper;
    bool is_in = !xs_swapper_out_bytes(swapper);
    thread->tries_ns = xs_now_ns() + (thread->is_refused ? REST_NS : TICK_NS);
    if (xs_awaits_next_server())
        try_room(thread);
    else if (is_in || !try_room(thread))
        do_without(thread, "there is no server to make room", xs_accounts_lost_swappers_ns());
}

static void take_news(Thread *thread) {
    XsRoomNews news = xs_account_room_news(thread->swapper->account);
    if (news.connections != thread->news.connections) {
        thread->order = 0;
        thread->is_in_line = thread->is_asking = false;
        if (xs_awaits_next_server()) thread->joined_ns = xs_now_ns();
    }
    thread->news = news;
}

/* Does one thing, and returns when to do the next. */
static uint64_t step(Thread *thread) {
    XsSwapper *swapper = thread->swapper;
    take_news(thread);
    XsRoomTerms terms = thread->news.terms;
    if (terms.order && terms.order != thread->order) return obey(thread), 0;
    bool returns = wants_to_return(thread), allocates = swapper->need == XS_NEED_WAITING;
    if (swapper->need && !allocates) return XS_FOREVER;
    if (!returns && !allocates) {
        if (thread->is_in_line) ask(thread, 0);
        return XS_FOREVER;
    }
    uint64_t now = xs_now_ns();
    if (now < thread->tries_ns && !(allocates && thread->is_refused)) return thread->tries_ns;
    if (!thread->news.has_server) return fend_for_itself(thread), 0;
    if (thread->is_asking && terms.ticket == thread->ticket) return heed(thread, terms.answer), 0;
    if (!thread->is_asking || (allocates && thread->is_refused)) {
        ask(thread, xs_swapper_out_bytes(swapper) + (allocates ? swapper->needed_bytes : 0));
        thread->is_refused &= !allocates;
    } else {
        WITHOUT_LOCK(xs_room_check_server());
    }
    return now + TICK_NS;
}

static void *run(void *swapper) {
    Thread thread = {.swapper = swapper, .patience_ns = FIRST_PATIENCE_NS};
    uint32_t *news = &thread.swapper->account->news;
    for (;;) {
        uint32_t seen = __atomic_load_n(news, __ATOMIC_SEQ_CST);
        pthread_mutex_lock(&xs_swap_lock);
        uint64_t until_ns = step(&thread);
        pthread_mutex_unlock(&xs_swap_lock);
        if (until_ns) xs_futex_wait(news, seen, until_ns);
    }
    return NULL;
}

bool xs_swapper_start(XsSwapper *swapper) {
    swapper->has_thread = swapper->has_thread || xs_start_thread("xsched-swap", run, swapper);
    return swapper->has_thread;
}
