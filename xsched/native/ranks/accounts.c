#include "accounts.h"

#include "host/host.h"

#include <xsched/shim/watcher.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A claim is bytes in its upper bits, and in these a check of them, the account and the device. So
 * a neighbour's scribble fails nobody's allocation. */
enum { CHECK_BITS = 16 };
#define MOST_CLAIMED (UINT64_MAX >> CHECK_BITS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static XsOwnAccount *accounts;
static struct {
    XsCap each[XS_MAX_NESTING];
    bool are_known, are_wanted;
    bool are_asked; /* of this process's own server, which a forked child has yet to do */
    XsTable *table; /* of the server that gave them, while that lasts */
    uint32_t notices_seen;
    bool may_swap;
    uint64_t lost_swappers_ns;
} caps;

/* ---- Counting ---- */

XsOwnAccount *xs_account_of(const char *platform, const char *device) {
    XS_LOCKED(&lock);
    XsOwnAccount *account = accounts;
    while (account && strcmp(account->device, device) != 0) account = account->next;
    if (account || !(account = calloc(1, sizeof *account))) return account;
    snprintf(account->platform, sizeof account->platform, "%s", platform);
    snprintf(account->device, sizeof account->device, "%s", device);
    for (const char *at = account->device; *at; at++)
        account->device_hash = xs_key(account->device_hash, *at);
    xs_tell_watcher(XS_NOTHING_TO_SAY);
    account->next = accounts;
    return accounts = account;
}

static uint64_t own_bytes(XsOwnAccount *account) { return account->bytes - account->inherited; }

static uint64_t sealed(uint64_t id, uint64_t device_hash, uint64_t bytes) {
    return bytes << CHECK_BITS | xs_key(xs_key(device_hash, id), bytes) >> (64 - CHECK_BITS);
}

static void follow_bytes(XsResidence *residence, int64_t change) {
    if (!residence->moves_whole) return;
    residence->movable_bytes += change;
    if (residence->out_bytes) residence->out_bytes = residence->movable_bytes ?: 1;
}

static void publish_residence(XsResidence *shared, const XsResidence *own) {
    typedef uint64_t __attribute__((may_alias)) Word;
    for (size_t i = 0; i < sizeof *own / sizeof(Word); i++)
        XS_STORE(((Word *)shared)[i], ((const Word *)own)[i]);
}

static bool publish(XsOwnAccount *account) {
    XsAccount *shared = account->shared;
    account->peak_to_tell = XS_MAX(account->peak_to_tell, own_bytes(account));
    if (!shared) return true;
    if (XS_LOAD(shared->id) != account->id) return false;
    uint64_t bytes = own_bytes(account), claimed = XS_MIN(bytes + account->reserved, MOST_CLAIMED);
    XS_STORE(shared->bytes, bytes);
    if (XS_LOAD(shared->peak_bytes) < account->peak_to_tell)
        XS_STORE(shared->peak_bytes, account->peak_to_tell);
    account->peak_to_tell = 0;
    publish_residence(&shared->residence, &account->residence);
    XS_STORE(shared->device_hash, account->device_hash);
    XS_STORE(shared->claim, sealed(account->id, account->device_hash, claimed));
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* before we read the others' claims */
    return true;
}

static bool is_in_job(XsAccount *account, uint64_t job) {
    for (int level = 0; level < XS_MAX_NESTING; level++)
        if (XS_LOAD(account->jobs[level]) == job) return true;
    return false;
}

static uint64_t claimed_by_others(XsOwnAccount *account, uint64_t job) {
    uint32_t used = caps.table ? XS_LOAD(caps.table->accounts_used) : 0;
    uint64_t total = 0;
    for (uint32_t index = 0; index < XS_MIN(used, XS_MAX_ACCOUNTS); index++) {
        XsAccount *other = &caps.table->accounts[index];
        if (other == account->shared || XS_LOAD(other->device_hash) != account->device_hash ||
            !is_in_job(other, job))
            continue;
        uint64_t claim = XS_LOAD(other->claim), bytes = claim >> CHECK_BITS;
        if (claim == sealed(XS_LOAD(other->id), account->device_hash, bytes)) total += bytes;
    }
    return total;
}

/* Negative when a job is over its cap. What a child inherited is also its parent's, if that lives,
 * so it counts in place of as many of the others' bytes. */
static int64_t room_of(XsOwnAccount *account, bool with_others) {
    int64_t room = INT64_MAX;
    for (XsCap *cap = caps.each; cap < caps.each + XS_MAX_NESTING && cap->bytes; cap++) {
        uint64_t others = with_others ? claimed_by_others(account, cap->job) : 0;
        uint64_t taken =
            own_bytes(account) + account->reserved + XS_MAX(others, account->inherited);
        room = XS_MIN(room, (int64_t)(cap->bytes - taken));
    }
    return room;
}

uint64_t xs_account_room(XsOwnAccount *account) {
    XS_LOCKED(&lock);
    int64_t room = room_of(account, true);
    return XS_MAX(room, 0);
}

static bool fits(XsOwnAccount *account, uint64_t bytes, bool with_others) {
    int64_t room = room_of(account, with_others);
    return room >= 0 && bytes <= (uint64_t)room;
}

/* No lock is shared with other processes, since one may be stopped or killed while it holds it.
 * Each claims first and looks second, so of two that race at least one sees the other. If both
 * withdraw, the later one finds the room free again. */
XsReservation xs_account_reserve(XsOwnAccount *account, uint64_t bytes) {
    XS_LOCKED(&lock);
    while (fits(account, bytes, true)) {
        account->reserved += bytes;
        publish(account);
        if (room_of(account, true) >= 0) return XS_RESERVED;
        account->reserved -= bytes;
        publish(account);
    }
    return fits(account, bytes, false) ? XS_TAKEN_BY_OTHERS : XS_OVER_CAP;
}

bool xs_account_charge(XsOwnAccount *account, uint64_t reserved, uint64_t bytes) {
    XS_LOCKED(&lock);
    account->reserved -= reserved;
    XS_STORE(account->bytes, account->bytes + bytes);
    account->is_used |= bytes > 0;
    follow_bytes(&account->residence, bytes);
    if (account->shared) XS_STORE(account->shared->used_ns, xs_now_ns());
    publish(account);
    return caps.table && account->is_used && !account->is_told;
}

void xs_account_refund(XsOwnAccount *account, uint64_t bytes) {
    XS_LOCKED(&lock);
    publish(account); /* the server may have cleared the peak since we last rose */
    XS_STORE(account->bytes, account->bytes - bytes);
    follow_bytes(&account->residence, -bytes);
    account->inherited = XS_MIN(account->inherited, account->bytes);
    publish(account);
}

/* ---- The caps ---- */

uint64_t xs_accounts_cap(void) {
    XS_LOCKED(&lock);
    uint64_t lowest = caps.each[0].bytes;
    for (XsCap *cap = caps.each; cap < caps.each + XS_MAX_NESTING && cap->bytes; cap++)
        lowest = XS_MIN(lowest, cap->bytes);
    return lowest;
}

bool xs_accounts_are_current(void) {
    XS_LOCKED(&lock);
    caps.are_wanted = true;
    return caps.table ? XS_LOAD(caps.table->notices) == caps.notices_seen : caps.are_asked;
}

static void take_room_terms(XsOwnAccount *account, const XsTerms *terms) {
    XsRoomTerms *own = &account->room.terms;
    for (const XsRoomTerms *room = terms->rooms; room < terms->rooms + XS_MAX_ROOMS; room++) {
        bool is_news = room->order != own->order || room->ticket != own->ticket;
        if (!account->shared || room->account != account->id || !is_news) continue;
        *own = *room;
        xs_futex_bump(&account->news);
    }
}

void xs_accounts_set_terms(XsTable *table, const XsTerms *terms) {
    XS_LOCKED(&lock);
    for (XsOwnAccount *account = accounts; account; account = account->next)
        take_room_terms(account, terms);
    caps.may_swap = terms->may_swap;
    memcpy(caps.each, terms->caps, sizeof caps.each);
    if (!caps.table) caps.notices_seen = ~XS_LOAD(table->notices);
    caps.table = table;
    caps.are_known = caps.are_asked = true;
}

void xs_accounts_saw_notices(uint32_t notices) {
    XS_LOCKED(&lock);
    caps.notices_seen = notices;
}

void xs_accounts_settle_cap(void) {
    const char *given = getenv("XSCHED_MEMORY") ?: "";
    pthread_mutex_lock(&lock);
    bool is_bad = !caps.are_known && *given && xs_parse_size(given, &caps.each[0].bytes) != 0;
    if (!caps.are_known) caps.may_swap = strcmp(getenv("XSCHED_SWAP") ?: "", "1") == 0;
    /* A server that does not answer may yet make room, just as one that we have lost may. */
    if (!caps.are_known && caps.may_swap) caps.lost_swappers_ns = xs_now_ns();
    caps.are_known = caps.are_asked = true;
    pthread_mutex_unlock(&lock);
    if (is_bad)
        xs_fall_back(XS_FALLBACK_BAD_SETTING, "ignoring XSCHED_MEMORY: give a size, such as 2GiB");
}

/* ---- Swapping ---- */

XsOwnAccount *xs_accounts_first(void) {
    XS_LOCKED(&lock);
    return accounts;
}

bool xs_accounts_may_swap(void) {
    XS_LOCKED(&lock);
    return caps.may_swap;
}

void xs_account_set_residence(XsOwnAccount *account, const XsResidence *residence) {
    XS_LOCKED(&lock);
    account->residence = *residence;
    publish(account);
}

void xs_account_note_use(XsOwnAccount *account) {
    XS_LOCKED(&lock);
    if (account->shared) XS_STORE(account->shared->used_ns, xs_now_ns());
}

XsRoomNews xs_account_room_news(XsOwnAccount *account) {
    XS_LOCKED(&lock);
    return account->room;
}

uint64_t xs_account_out_bytes(XsOwnAccount *account) {
    XS_LOCKED(&lock);
    return account->residence.out_bytes;
}

uint64_t xs_account_reclaimable(XsOwnAccount *account) {
    XS_LOCKED(&lock);
    uint32_t used = caps.table ? XS_LOAD(caps.table->accounts_used) : 0;
    uint64_t total = 0;
    for (uint32_t index = 0; index < XS_MIN(used, XS_MAX_ACCOUNTS); index++) {
        XsAccount *other = &caps.table->accounts[index];
        if (other == account->shared || XS_LOAD(other->device_hash) != account->device_hash)
            continue;
        uint64_t movable = XS_LOAD(other->residence.movable_bytes);
        uint64_t claimed = XS_LOAD(other->claim) >> CHECK_BITS;
        uint64_t out = XS_LOAD(other->residence.out_bytes);
        movable = XS_MIN(movable, claimed);
        total += movable - XS_MIN(movable, out);
    }
    return total;
}

bool xs_accounts_swapper_is_ending(void) {
    XS_LOCKED(&lock);
    uint64_t left_ns = caps.table ? XS_LOAD(caps.table->swapper_left_ns) : 0;
    return left_ns && xs_now_ns() - left_ns < 1500 * XS_MS;
}

uint64_t xs_accounts_lost_swappers_ns(void) {
    XS_LOCKED(&lock);
    return caps.lost_swappers_ns;
}

static bool has_swappers(XsTable *table) {
    uint32_t used = XS_LOAD(table->accounts_used);
    for (uint32_t index = 0; index < XS_MIN(used, XS_MAX_ACCOUNTS); index++)
        if (XS_LOAD(table->accounts[index].residence.movable_bytes)) return true;
    return false;
}

static void note_connection(XsOwnAccount *account) {
    account->room =
        (XsRoomNews){.connections = account->room.connections + 1, .has_server = account->shared};
    xs_futex_bump(&account->news);
}

/* ---- The server's copy ---- */

bool xs_accounts_need_server(void) {
    XS_LOCKED(&lock);
    return caps.are_wanted;
}

bool xs_account_needs_place(XsOwnAccount *account) {
    XS_LOCKED(&lock);
    account->is_used = true;
    return caps.table && !account->is_answered;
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
    account->is_answered = true;
    publish(account);
    note_connection(account);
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
    if (caps.table && (caps.may_swap || has_swappers(caps.table)))
        caps.lost_swappers_ns = xs_now_ns();
    caps.table = NULL;
    for (XsOwnAccount *account = accounts; account; account = account->next) {
        account->shared = NULL;
        account->is_told = account->is_answered = false;
        note_connection(account);
    }
}

/* A child has what its parent had allocated, but neither its server nor its other threads. */
static void forget_parent(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    caps.table = NULL;
    xs_accounts_detach();
    caps.are_asked = caps.are_wanted = false;
    for (XsOwnAccount *account = accounts; account; account = account->next) {
        account->reserved = account->peak_to_tell = 0;
        account->inherited = account->bytes;
        account->residence = (XsResidence){0};
        account->where = XS_RESIDENT;
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
