/* The process's swappers, and the sum of what their platforms report. */
#include "swap.h"

#include <stdio.h>
#include <stdlib.h>

pthread_mutex_t xs_swap_lock = PTHREAD_MUTEX_INITIALIZER;
XsCondition xs_swap_changed;
XsSwapper *xs_swappers;

XsSwapper *xs_swapper_of(XsOwnAccount *account) {
    XsSwapper *swapper = xs_swappers;
    while (swapper && swapper->account != account) swapper = swapper->next;
    if (swapper || !account || !(swapper = malloc(sizeof *swapper))) return swapper;
    *swapper = (XsSwapper){.next = xs_swappers, .account = account};
    return xs_swappers = swapper;
}

void xs_swapper_rouse(XsSwapper *swapper) { xs_futex_bump(&swapper->account->news); }

static uint64_t reported_bytes(XsSwapper *swapper) {
    uint64_t bytes = 0;
    EACH_SWAP(swap, swapper) {
        bytes += swap->holdings.movable;
        for (int i = 0; i < XS_MOST_REASONS; i++) bytes += swap->holdings.staying[i].bytes;
    }
    return bytes;
}

static uint64_t unreported_bytes(XsSwapper *swapper) {
    uint64_t all = XS_LOAD(swapper->account->bytes), reported = reported_bytes(swapper);
    return all - XS_MIN(all, reported);
}

uint64_t xs_swap_movable_bytes(XsSwap *swap) {
    if (swap->why_stays) return 0;
    return swap->mover->is_whole ? unreported_bytes(swap->swapper) : swap->holdings.movable;
}

/* A process that is out counts as so even when it has freed everything. */
uint64_t xs_swap_out_bytes(XsSwap *swap) {
    return swap->is_out ? unreported_bytes(swap->swapper) ?: 1 : swap->holdings.out;
}

uint64_t xs_swapper_out_bytes(XsSwapper *swapper) {
    uint64_t bytes = 0;
    EACH_SWAP(swap, swapper) bytes += xs_swap_out_bytes(swap);
    return bytes;
}

bool xs_swapper_runs_from_host(XsSwapper *swapper) {
    bool has_one = false;
    EACH_SWAP(swap, swapper) {
        if (swap->mover->runs_from_host)
            has_one = true;
        else if (xs_swap_out_bytes(swap))
            return false;
    }
    return has_one;
}

/* Past the last place, a reason's bytes go with the last reason. */
static void add_staying(XsResidence *residence, const char *why, uint64_t bytes) {
    XsStaying *place = residence->staying, *last = place + XS_STAYING_PLACES - 1;
    if (!bytes) return;
    while (place < last && place->bytes && strncmp(place->why, why, sizeof place->why - 1)) place++;
    if (!place->bytes) snprintf(place->why, sizeof place->why, "%s", why);
    place->bytes += bytes;
}

void xs_swapper_publish(XsSwapper *swapper) {
    XsResidence residence = {.out_bytes = xs_swapper_out_bytes(swapper)};
    EACH_SWAP(swap, swapper) {
        XsHoldings *holdings = &swap->holdings;
        for (int i = 0; i < XS_MOST_REASONS; i++)
            add_staying(&residence, holdings->staying[i].why, holdings->staying[i].bytes);
        if (swap->why_stays)
            snprintf(residence.why_rest_stays, sizeof residence.why_rest_stays, "%s",
                     swap->why_stays);
        residence.movable_bytes += xs_swap_movable_bytes(swap);
        residence.moves_whole |= !swap->why_stays && swap->mover->is_whole;
    }
    xs_account_set_residence(swapper->account, &residence);
}

/* The driver's memory is of no use to a child, and our threads are gone. */
static void forget_parent(void) {
    xs_swap_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    xs_swap_changed = (XsCondition){0};
    for (XsSwapper *swapper = xs_swappers; swapper; swapper = swapper->next)
        *swapper = (XsSwapper){.next = swapper->next, .account = swapper->account};
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
