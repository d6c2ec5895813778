/* What the files of this folder share. A process has one swapper for each device on which its
 * memory may move, or on which it has had to ask for room.
 *
 *   calls.c     the shims' way in
 *   swapper.c   the thread that obeys the server's orders, and asks it for room
 *   moves.c     holding the queues, and making the platform's two calls
 *   records.c   the list of swappers, and what the table is told
 *   host.c      whether the host has room for a copy
 *
 * Each uses only those below it. xs_swap_lock guards all that is declared here. It is never held
 * while a queue, the driver or the server is called. */
#pragma once
#include "host/host.h"
#include "ranks/accounts.h"

#include <xsched/shim/swap.h>

typedef struct XsSwapper XsSwapper;

struct XsSwap {
    XsSwap *next;
    XsSwapper *swapper;
    const XsMover *mover;
    void *data;
    XsHoldings holdings;
    bool is_out;           /* for a whole mover */
    const char *why_stays; /* all that no other platform has reported */
};

/* An allocation that the driver has refused. */
typedef enum {
    XS_NEED_NONE,
    XS_NEED_WAITING,
    XS_NEED_TRYING,  /* its thread is asking the driver again */
    XS_NEED_ON_HOST, /* likewise, and the host's memory will do */
    XS_NEED_REFUSED  /* likewise, for the last time */
} XsNeed;

struct XsSwapper {
    XsSwapper *next;
    XsOwnAccount *account;
    XsSwap *swaps;
    bool has_thread;
    bool is_moving;      /* the thread is going through `swaps` without the lock */
    XsWhereabouts where; /* as the queues have been told */
    XsNeed need;         /* one at a time */
    uint64_t needed_bytes;
    unsigned callers; /* atomic: threads between xs_swap_enter and xs_swap_leave */
    bool is_leaving;  /* the process is exiting, so nothing more moves out */
};

extern pthread_mutex_t xs_swap_lock;
extern XsCondition xs_swap_changed;
extern XsSwapper *xs_swappers;

#define EACH_SWAP(swap, swapper) for (XsSwap *swap = (swapper)->swaps; swap; swap = swap->next)

#define WITHOUT_LOCK(...)                                                                          \
    do {                                                                                           \
        pthread_mutex_unlock(&xs_swap_lock);                                                       \
        __VA_ARGS__;                                                                               \
        pthread_mutex_lock(&xs_swap_lock);                                                         \
    } while (0)

/* ---- host.c ---- */

bool xs_host_has_room(uint64_t bytes);

/* ---- records.c ---- */

/* Makes it if it is new. NULL when memory runs out. */
XsSwapper *xs_swapper_of(XsOwnAccount *account);
uint64_t xs_swap_movable_bytes(XsSwap *swap);
uint64_t xs_swap_out_bytes(XsSwap *swap);
uint64_t xs_swapper_out_bytes(XsSwapper *swapper);
/* Whether it has a mover, and work would run from the host with all that is out now. */
bool xs_swapper_runs_from_host(XsSwapper *swapper);
void xs_swapper_publish(XsSwapper *swapper);
void xs_swapper_rouse(XsSwapper *swapper);

/* ---- moves.c. These let go of the lock while they work. ---- */

typedef struct {
    uint64_t bytes, ns;
    const char *failure; /* or NULL */
} XsMove;

#define XS_ENDLESS_WORK "its work does not end"

void xs_set_whereabouts(XsSwapper *swapper, XsWhereabouts where);
XsMove xs_move_out(XsSwapper *swapper, uint64_t bytes, uint64_t patience_ns);
XsMove xs_move_in(XsSwapper *swapper, uint64_t patience_ns);

/* ---- swapper.c ---- */

/* False if there is no thread to be had. */
bool xs_swapper_start(XsSwapper *swapper);
/* Whether to ask for room though the table shows nobody who could make any. */
bool xs_awaits_next_server(void);
