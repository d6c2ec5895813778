/* The bytes that this process has on each device, and its jobs' caps on them.
 *
 * As with a queue, the truth is kept in private memory, and the table gets a copy, which the other
 * processes of the job read. These functions share one lock, under which they take no other.
 */
#pragma once
#include "table.h"

typedef struct {
    uint32_t connections; /* changes when the account gains or loses a server */
    bool has_server;
    XsRoomTerms terms;
} XsRoomNews;

/* One lasts as long as the process. */
typedef struct XsOwnAccount {
    char platform[32], device[160];
    uint64_t device_hash;
    uint64_t bytes;
    uint64_t inherited;    /* of those, by a fork */
    uint64_t reserved;     /* for calls that are in the driver now */
    uint64_t peak_to_tell; /* the most that it held while it had no place */
    bool is_used;
    bool is_told, is_answered; /* the present server has been asked for a place, and has replied */
    XsAccount *shared;         /* NULL unless it gave one */
    uint64_t id;

    /* For swap/. */
    uint64_t device_bytes; /* atomic: the device's size, or 0 */
    XsResidence residence;
    XsRoomNews room;
    uint32_t news;       /* a futex that changes with `room`, and when a held queue gets work */
    XsWhereabouts where; /* under xs_tables_lock */

    struct XsOwnAccount *next;
} XsOwnAccount;

typedef enum { XS_RESERVED, XS_OVER_CAP, XS_TAKEN_BY_OTHERS } XsReservation;

/* Makes it if it is new. NULL when memory runs out. */
XsOwnAccount *xs_account_of(const char *platform, const char *device);
XsReservation xs_account_reserve(XsOwnAccount *account, uint64_t bytes);
/* Ends a reservation, and counts what was allocated. Returns whether to tell the server. */
bool xs_account_charge(XsOwnAccount *account, uint64_t reserved, uint64_t bytes);
void xs_account_refund(XsOwnAccount *account, uint64_t bytes);
/* The most that could be reserved now. */
uint64_t xs_account_room(XsOwnAccount *account);
/* The lowest of the caps, or 0 if there is none. */
uint64_t xs_accounts_cap(void);
/* False if the server has yet to be asked for the caps, or may have sent new ones. */
bool xs_accounts_are_current(void);

/* ---- For swapping ---- */

/* The newest. The list only grows. */
XsOwnAccount *xs_accounts_first(void);
bool xs_accounts_may_swap(void);
void xs_account_set_residence(XsOwnAccount *account, const XsResidence *residence);
void xs_account_note_use(XsOwnAccount *account);
XsRoomNews xs_account_room_news(XsOwnAccount *account);
uint64_t xs_account_out_bytes(XsOwnAccount *account);
/* What other processes have on the device and could move off it. */
uint64_t xs_account_reclaimable(XsOwnAccount *account);
/* Whether one has ended so lately that its driver may still be freeing its memory. */
bool xs_accounts_swapper_is_ending(void);
/* When we last lost a server under which some memory could move, or 0. */
uint64_t xs_accounts_lost_swappers_ns(void);

/* ---- For the process's session ---- */

void xs_accounts_set_terms(XsTable *table, const XsTerms *terms);
/* All that the server had sent when the table's `notices` had this value has been read. */
void xs_accounts_saw_notices(uint32_t notices);
/* There is no server to ask. If there never was, the cap is that of XSCHED_MEMORY. */
void xs_accounts_settle_cap(void);
/* Whether a cap was ever asked for, so that a server is worth joining again. */
bool xs_accounts_need_server(void);
/* Counts it as used, and returns whether the server has yet to say where its copy goes. */
bool xs_account_needs_place(XsOwnAccount *account);
/* One that the server has yet to hear of, which then counts as told. NULL if there is none. */
XsOwnAccount *xs_accounts_take_untold(void);
/* `shared` is NULL if the server had no room. */
void xs_account_attach(XsOwnAccount *account, XsAccount *shared, uint64_t id);
/* Mends what a neighbour overwrote. False if a place is no longer ours. */
bool xs_accounts_renew(void);
void xs_accounts_detach(void);
