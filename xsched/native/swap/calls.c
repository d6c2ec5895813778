/* What shims call. See xsched/shim/swap.h. */
#include "client/caps.h"
#include "swap.h"

#include <stdlib.h>

static XsOwnAccount *account_of(const char *platform, const XsDeviceKey *device) {
    return xs_account_of(platform, *device->text ? device->text : platform);
}

static void await_change(void) { xs_condition_wait(&xs_swap_changed, &xs_swap_lock, XS_FOREVER); }

bool xs_swap_is_asked(void) {
    static int is_asked; /* atomic: 1 for no, and 2 for yes */
    if (!XS_LOAD(is_asked)) {
        xs_memory_cap(); /* which brings the server's terms */
        __sync_bool_compare_and_swap(&is_asked, 0, 1 + xs_accounts_may_swap());
    }
    return XS_LOAD(is_asked) == 2;
}

/* ---- Calls that need the memory ---- */

static void enter(XsSwapper *swapper) {
    __atomic_add_fetch(&swapper->callers, 1, __ATOMIC_SEQ_CST);
    xs_account_note_use(swapper->account);
    if (__atomic_load_n(&swapper->where, __ATOMIC_SEQ_CST) <= XS_DRAINING) return;
    XS_LOCKED(&xs_swap_lock);
    xs_swapper_rouse(swapper);
    while (swapper->where > XS_DRAINING) await_change();
}

XsSwap *xs_swap_enter(XsSwap *swap) {
    if (xs_inside_driver()) return NULL;
    enter(swap->swapper);
    return swap;
}

void xs_swap_leave(XsSwap *swap) {
    if (!swap) return;
    xs_account_note_use(swap->swapper->account);
    __atomic_sub_fetch(&swap->swapper->callers, 1, __ATOMIC_SEQ_CST);
}

/* A move must not be in the driver while that shuts down, and its exit handlers must not block. */
static void settle_at_exit(void) {
    if (xs_inside_driver()) return;
    XS_LOCKED(&xs_swap_lock);
    for (XsSwapper *swapper = xs_swappers; swapper; swapper = swapper->next) {
        swapper->is_leaving = true;
        while (swapper->is_moving) await_change();
        bool blocks_calls = false;
        EACH_SWAP(swap, swapper) blocks_calls |= swap->mover->blocks_calls;
        if (blocks_calls) WITHOUT_LOCK(enter(swapper));
    }
}

/* ---- Offers ---- */

/* Registered after the driver has started, so that it runs before the driver's own. */
static void watch_exit(void) { atexit(settle_at_exit); }

static XsSwap *add_swap(XsOwnAccount *account, const XsMover *mover, void *data) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    XsSwapper *swapper = xs_swapper_of(account);
    XsSwap *swap = swapper && xs_swapper_start(swapper) ? malloc(sizeof *swap) : NULL;
    if (!swap) {
        xs_fall_back(XS_FALLBACK_NO_SWAP, "running without swap: out of memory or threads");
        return NULL;
    }
    *swap = (XsSwap){.next = swapper->swaps, .swapper = swapper, .mover = mover, .data = data};
    return swapper->swaps = swap;
}

XsSwap *xs_swap_offer(const char *platform, const XsDeviceKey *device, const XsMover *mover,
                      void *data) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_swap_lock);
    return add_swap(account_of(platform, device), mover, data);
}

void xs_swap_withdraw(XsSwap *swap) {
    XS_LOCKED(&xs_swap_lock);
    XsSwapper *swapper = swap->swapper;
    while (swapper->is_moving) await_change();
    XsSwap **link = &swapper->swaps;
    while (*link && *link != swap) link = &(*link)->next;
    if (*link) *link = swap->next; /* in a forked child it is on no list */
    free(swap);
    xs_swapper_publish(swapper);
    xs_swapper_rouse(swapper);
}

void xs_swap_report(XsSwap *swap, const XsHoldings *holdings) {
    XS_LOCKED(&xs_swap_lock);
    bool is_news = holdings->out != swap->holdings.out;
    swap->holdings = *holdings;
    xs_swapper_publish(swap->swapper);
    if (is_news) xs_swapper_rouse(swap->swapper);
}

static XsSwap *find_swap(XsSwapper *swapper, const XsMover *mover) {
    XsSwap *swap = swapper ? swapper->swaps : NULL;
    while (swap && swap->mover != mover) swap = swap->next;
    return swap;
}

static void keep_in_place(XsSwap *swap, const char *why) {
    if (!swap || swap->why_stays) return;
    swap->why_stays = why;
    xs_swapper_publish(swap->swapper);
    xs_fall_back(XS_FALLBACK_NO_SWAP, "running without swap on %s: %s",
                 swap->swapper->account->device, why);
}

void xs_swap_decline(const char *platform, const XsDeviceKey *device, const char *why) {
    static const XsMover NO_MOVER;
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_swap_lock);
    XsOwnAccount *account = account_of(platform, device);
    XsSwap *swap = find_swap(xs_swapper_of(account), &NO_MOVER);
    keep_in_place(swap ?: add_swap(account, &NO_MOVER, NULL), why);
}

static void keep_whole_in_place(XsWholeSwap *whole) {
    for (XsSwapper *swapper = xs_swappers; swapper; swapper = swapper->next) {
        XsSwap *swap = find_swap(swapper, &whole->mover);
        if (!swap || swap->why_stays) continue;
        keep_in_place(swap, whole->why_stays);
        WITHOUT_LOCK(enter(swapper)); /* and never leaves */
    }
}

void xs_swap_forbid(XsWholeSwap *whole, const char *why) {
    if (!why || XS_LOAD(whole->why_stays)) return;
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_swap_lock);
    XS_STORE(whole->why_stays, why);
    keep_whole_in_place(whole);
}

void xs_swap_follow(XsWholeSwap *whole, const XsAllocation *allocation) {
    if (!allocation->account || !xs_swap_is_asked()) return;
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_swap_lock);
    if (find_swap(xs_swapper_of(allocation->account), &whole->mover)) return;
    XsSwap *swap = add_swap(allocation->account, &whole->mover, allocation->account->device);
    if (!swap) return;
    bool is_first = !whole->swap;
    if (is_first) __atomic_store_n(&whole->swap, swap, __ATOMIC_RELEASE);
    /* The server makes room on one device at a time. */
    if (!is_first && !whole->why_stays) XS_STORE(whole->why_stays, "it uses several devices");
    if (whole->why_stays) keep_whole_in_place(whole);
    xs_swapper_publish(swap->swapper);
}

/* ---- Allocations ---- */

/* The last answer to this thread's allocation. The driver gets one more try even after a refusal,
 * since the room may have been freed before the server heard of the need. */
static _Thread_local XsNeed answer;

bool xs_allocation_may_use_host(void) { return answer == XS_NEED_ON_HOST; }

static bool could_get_room(XsOwnAccount *account) {
    return xs_account_reclaimable(account) || xs_accounts_swapper_is_ending() ||
           xs_awaits_next_server() || (xs_accounts_lost_swappers_ns() && xs_swap_is_asked()) ||
           xs_account_out_bytes(account);
}

bool xs_allocation_lacks_device_size(const XsAllocation *allocation) {
    XsOwnAccount *account = allocation->account;
    return account && !XS_LOAD(account->device_bytes) &&
           (xs_swap_is_asked() || could_get_room(account));
}

/* A program can never have more than the device holds, which also bounds its copy on the host. */
static bool could_fit(const XsAllocation *allocation) {
    uint64_t size = XS_LOAD(allocation->account->device_bytes);
    return !size || (allocation->bytes <= size &&
                     XS_LOAD(allocation->account->bytes) <= size - allocation->bytes);
}

static void end_need(XsAllocation *allocation, XsSwapper *swapper) {
    swapper->need = answer = XS_NEED_NONE;
    allocation->asks_for_room = false;
    xs_condition_wake(&xs_swap_changed);
    xs_swapper_rouse(swapper);
}

static void await_room(XsAllocation *allocation, XsSwapper *swapper) {
    if (!allocation->asks_for_room && swapper->need) {
        while (swapper->need) await_change();
        return; /* the room that another thread has asked for may do for this one too */
    }
    allocation->asks_for_room = true;
    swapper->need = XS_NEED_WAITING;
    swapper->needed_bytes = allocation->bytes;
    xs_swapper_rouse(swapper);
    while (swapper->need == XS_NEED_WAITING) await_change();
    answer = swapper->need;
}

bool xs_allocation_retry(XsAllocation *allocation, bool is_exhausted) {
    if (is_exhausted && allocation->bytes && !allocation->account)
        allocation->account = account_of(allocation->memory.platform, &allocation->device);
    XsOwnAccount *account = allocation->account;
    if (account && allocation->device_bytes)
        XS_STORE(account->device_bytes, allocation->device_bytes);
    bool was_last_try = answer == XS_NEED_ON_HOST || answer == XS_NEED_REFUSED;
    bool asks = is_exhausted && account && !was_last_try && !xs_inside_driver() &&
                could_fit(allocation) && (allocation->asks_for_room || could_get_room(account));
    if (!asks && !allocation->asks_for_room) return false;
    XS_KEEP_ERRNO;
    if (asks) xs_caps_await_place(account);
    XS_LOCKED(&xs_swap_lock);
    XsSwapper *swapper = xs_swapper_of(account);
    if (asks && swapper && xs_swapper_start(swapper)) return await_room(allocation, swapper), true;
    if (allocation->asks_for_room) end_need(allocation, swapper);
    return false;
}

uint64_t xs_memory_obtainable(const char *platform, const XsDeviceKey *device, uint64_t free) {
    XS_KEEP_ERRNO;
    xs_memory_cap(); /* which finds the table */
    XsOwnAccount *account = account_of(platform, device);
    if (!account) return free;
    uint64_t all = free + xs_account_reclaimable(account);
    uint64_t out = xs_account_out_bytes(account);
    return all - XS_MIN(all, out);
}
