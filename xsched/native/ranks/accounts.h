/* The bytes that this process has on each device, and its cap on them.
 *
 * As with a queue, the truth is kept in private memory, and the table gets a copy. These functions
 * share one lock, under which they take no other.
 */
#pragma once
#include "table.h"

/* One lasts as long as the process. */
typedef struct XsOwnAccount {
    char platform[32], device[160];
    uint64_t bytes;
    uint64_t reserved;     /* for calls that are in the driver now */
    bool is_used, is_told; /* something was allocated; the present server has heard of that */
    XsAccount *shared;     /* NULL unless that server gave it a place */
    uint64_t id;
    struct XsOwnAccount *next;
} XsOwnAccount;

/* Makes it if it is new. NULL when memory runs out. */
XsOwnAccount *xs_account_of(const char *platform, const char *device);
bool xs_account_reserve(XsOwnAccount *account, uint64_t bytes, uint64_t cap);
/* Ends a reservation, and counts what was allocated. Returns whether to tell the server. */
bool xs_account_charge(XsOwnAccount *account, uint64_t reserved, uint64_t bytes);
void xs_account_refund(XsOwnAccount *account, uint64_t bytes);
/* False if the server is to be asked first. */
bool xs_accounts_cap(uint64_t *cap);

/* ---- For the process's session ---- */

/* The server has answered with this cap, to a request sent when `caps_changed` was `seen`. */
void xs_accounts_set_cap(XsTable *table, uint32_t seen, uint64_t cap);
/* There is no server to ask. If there never was, the cap is that of XSCHED_MEMORY. */
void xs_accounts_settle_cap(void);
/* Whether a cap was ever asked for, so that a server is worth joining again. */
bool xs_accounts_need_server(void);
/* One that the server has yet to hear of, which then counts as told. NULL if there is none. */
XsOwnAccount *xs_accounts_take_untold(void);
void xs_account_attach(XsOwnAccount *account, XsAccount *shared, uint64_t id);
/* Mends what a neighbour overwrote. False if a place is no longer ours. */
bool xs_accounts_renew(void);
void xs_accounts_detach(void);
