#include "accounts.h"

#include "host.h"
#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static XsOwnAccount *accounts;
static struct {
    uint64_t bytes;
    bool is_known, is_wanted;
    bool is_asked;  /* of this process's own server, which a forked child has yet to do */
    XsTable *table; /* of the server that gave it, while that lasts */
    uint32_t seen;
} cap;

/* ---- Counting ---- */

XsOwnAccount *xs_account_of(const char *platform, const char *device) {
    XS_LOCKED(&lock);
    XsOwnAccount *account = accounts;
    while (account && strcmp(account->device, device) != 0) account = account->next;
    if (account || !(account = calloc(1, sizeof *account))) return account;
    snprintf(account->platform, sizeof account->platform, "%s", platform);
    snprintf(account->device, sizeof account->device, "%s", device);
    account->next = accounts;
    return accounts = account;
}

static bool publish(XsOwnAccount *account) {
    XsAccount *shared = account->shared;
    if (!shared) return true;
    if (XS_LOAD(shared->id) != account->id) return false;
    XS_STORE(shared->bytes, account->bytes);
    if (XS_LOAD(shared->peak_bytes) < account->bytes) XS_STORE(shared->peak_bytes, account->bytes);
    return true;
}

bool xs_account_reserve(XsOwnAccount *account, uint64_t bytes, uint64_t most) {
    XS_LOCKED(&lock);
    uint64_t taken = account->bytes + account->reserved;
    if (taken > most || bytes > most - taken) return false;
    account->reserved += bytes;
    return true;
}

bool xs_account_charge(XsOwnAccount *account, uint64_t reserved, uint64_t bytes) {
    XS_LOCKED(&lock);
    account->reserved -= reserved;
    XS_STORE(account->bytes, account->bytes + bytes);
    account->is_used |= bytes > 0;
    publish(account);
    return cap.table && account->is_used && !account->is_told;
}

void xs_account_refund(XsOwnAccount *account, uint64_t bytes) {
    XS_LOCKED(&lock);
    publish(account); /* the server may have cleared the peak since we last rose */
    XS_STORE(account->bytes, account->bytes - bytes);
    publish(account);
}

/* ---- The cap ---- */

bool xs_accounts_cap(uint64_t *bytes) {
    XS_LOCKED(&lock);
    *bytes = cap.bytes;
    cap.is_wanted = true;
    return cap.table ? XS_LOAD(cap.table->caps_changed) == cap.seen : cap.is_asked;
}

void xs_accounts_set_cap(XsTable *table, uint32_t seen, uint64_t bytes) {
    XS_LOCKED(&lock);
    cap.bytes = bytes;
    cap.table = table;
    cap.seen = seen;
    cap.is_known = cap.is_asked = true;
}

void xs_accounts_settle_cap(void) {
    const char *given = getenv("XSCHED_MEMORY") ?: "";
    pthread_mutex_lock(&lock);
    bool is_bad = !cap.is_known && *given && xs_parse_size(given, &cap.bytes) != 0;
    cap.is_known = cap.is_asked = true;
    pthread_mutex_unlock(&lock);
    if (is_bad)
        xs_fall_back(XS_FALLBACK_BAD_SETTING, "ignoring XSCHED_MEMORY: give a size, such as 2GiB");
}

/* ---- The server's copy ---- */

bool xs_accounts_need_server(void) {
    XS_LOCKED(&lock);
    return cap.is_wanted;
}

XsOwnAccount *xs_accounts_take_untold(void) {
    XS_LOCKED(&lock);
    XsOwnAccount *account = accounts;
    while (account && (!account->is_used || account->is_told)) account = account->next;
    if (account) account->is_told = true;
    return account;
}

void xs_account_attach(XsOwnAccount *account, XsAccount *shared, uint64_t id) {
    XS_LOCKED(&lock);
    account->shared = shared;
    account->id = id;
    publish(account);
}

bool xs_accounts_renew(void) {
    XS_LOCKED(&lock);
    bool intact = true;
    for (XsOwnAccount *account = accounts; account; account = account->next)
        intact &= publish(account);
    return intact;
}

void xs_accounts_detach(void) {
    XS_LOCKED(&lock);
    cap.table = NULL;
    for (XsOwnAccount *account = accounts; account; account = account->next) {
        account->shared = NULL;
        account->is_told = false;
    }
}

/* A child has what its parent had allocated, but neither its server nor its other threads. */
static void forget_parent(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    xs_accounts_detach();
    cap.is_asked = cap.is_wanted = false;
    for (XsOwnAccount *account = accounts; account; account = account->next) account->reserved = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
