/* Which allocation a driver's handle stands for. The records are under xs_tables_lock. */
#include "caps.h"
#include "host/host.h"

#include <stdlib.h>
#include <xsched/shim/memory.h>

typedef struct Record {
    XsMemory memory;
    XsOwnAccount *account;
    uint64_t bytes, part_of, span;
    uint64_t references; /* the program's, and one for each of its parts */
    uint64_t serial;
    struct Record *same_key; /* two contexts may give out one handle */
    struct Record *next, **link;
} Record;

static XsMap by_key;
static Record *records;
static uint64_t last_serial;

static const void *key_of(XsMemory memory) {
    return XS_KEY(xs_key((uintptr_t)memory.platform, memory.handle) | 1);
}

static bool matches(const Record *record, XsMemory memory) {
    XsMemory own = record->memory;
    return own.platform == memory.platform &&
           (memory.handle == XS_ANY || own.handle == memory.handle) &&
           (memory.context == XS_ANY || own.context == XS_ANY || own.context == memory.context);
}

static Record *find(XsMemory memory, uint64_t mark) {
    Record *record = memory.handle == XS_ANY ? NULL : xs_map_get(&by_key, key_of(memory));
    while (record && !(record->serial <= mark && matches(record, memory)))
        record = record->same_key;
    return record;
}

static Record *find_whole(XsMemory part, uint64_t part_of, uint64_t mark) {
    return find((XsMemory){part.platform, part.context, part_of}, mark);
}

static void unlink_record(Record *record) {
    const void *key = key_of(record->memory);
    Record *first = xs_map_get(&by_key, key), **link = &first;
    while (*link != record) link = &(*link)->same_key;
    *link = record->same_key;
    /* With the key gone first, the map has room, and cannot fail. */
    xs_map_remove(&by_key, key);
    if (first) xs_map_put(&by_key, key, first);
    if ((*record->link = record->next)) record->next->link = record->link;
}

/* Returns what it was a part of, which still has its reference. */
static Record *forget(Record *record) {
    Record *whole = find_whole(record->memory, record->part_of, record->serial - 1);
    unlink_record(record);
    if (record->bytes) xs_account_refund(record->account, record->bytes);
    free(record);
    return whole;
}

static void release(Record *record) {
    while (record && !--record->references) record = forget(record);
}

static bool remember(const XsAllocation *allocation) {
    XS_LOCKED(&xs_tables_lock);
    XsMemory memory = allocation->memory;
    /* The driver has used the handle again, so what had it before is gone. */
    Record *stale = find(memory, last_serial);
    if (stale) release(forget(stale));
    Record *whole = find_whole(memory, allocation->part_of, last_serial);
    Record *record = whole || allocation->bytes || allocation->span ? malloc(sizeof *record) : NULL;
    if (!record) return false;
    *record = (Record){memory,
                       allocation->account,
                       allocation->bytes,
                       whole ? allocation->part_of : XS_ANY,
                       allocation->span,
                       .references = 1,
                       .serial = last_serial + 1,
                       .same_key = xs_map_get(&by_key, key_of(memory)),
                       .next = records,
                       .link = &records};
    if (!xs_map_put(&by_key, key_of(memory), record)) return free(record), false;
    XS_STORE(last_serial, record->serial);
    if (records) records->link = &record->next;
    records = record;
    if (whole) whole->references++;
    return true;
}

static XsOwnAccount *account_of(const char *platform, const XsDeviceKey *device) {
    return xs_account_of(platform, *device->text ? device->text : platform);
}

static bool is_part(const XsAllocation *allocation) {
    XS_LOCKED(&xs_tables_lock);
    return find_whole(allocation->memory, allocation->part_of, last_serial);
}

bool xs_allocation_begin(XsAllocation *allocation) {
    XS_KEEP_ERRNO;
    allocation->account = NULL;
    allocation->reserved = 0;
    if (allocation->bytes && !is_part(allocation))
        allocation->account = account_of(allocation->memory.platform, &allocation->device);
    if (!allocation->account) return allocation->bytes = 0, true;
    bool is_capped = xs_memory_cap();
    /* Others ask for room only where the table shows memory that could move. */
    if (xs_accounts_may_swap() && xs_account_needs_place(allocation->account))
        xs_caps_await_place(allocation->account);
    if (!is_capped) return true;
    allocation->reserved = allocation->bytes;
    return xs_caps_reserve(allocation->account, allocation->bytes);
}

void xs_allocation_end(XsAllocation *allocation, bool was_made) {
    XS_KEEP_ERRNO;
    /* Held until it is charged, so that nobody refunds it first. */
    pthread_mutex_lock(&xs_tables_lock);
    uint64_t bytes = was_made && remember(allocation) ? allocation->bytes : 0;
    bool is_news =
        allocation->account && xs_account_charge(allocation->account, allocation->reserved, bytes);
    pthread_mutex_unlock(&xs_tables_lock);
    if (is_news) xs_caps_tell_accounts();
}

void xs_memory_retain(XsMemory memory) {
    XS_LOCKED(&xs_tables_lock);
    Record *record = find(memory, last_serial);
    if (record) record->references++;
}

uint64_t xs_memory_mark(void) { return XS_LOAD(last_serial); }

void xs_memory_release(XsMemory memory, uint64_t mark) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_tables_lock);
    if (memory.handle != XS_ANY) return release(find(memory, mark));
    for (Record *record = records, *next; record; record = next) {
        next = record->next;
        bool is_its = record->memory.context == memory.context && matches(record, memory);
        if (is_its && record->serial <= mark) forget(record);
    }
}

void xs_memory_release_span(XsMemory first, uint64_t span, uint64_t mark) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_tables_lock);
    XsMemory next = first;
    for (Record *record; next.handle - first.handle < span && (record = find(next, mark));) {
        next.handle += record->span ?: span;
        release(record);
    }
}

uint64_t xs_memory_cap(void) {
    XS_KEEP_ERRNO;
    if (!xs_accounts_are_current()) xs_caps_catch_up();
    return xs_accounts_cap();
}

uint64_t xs_memory_used(const char *platform, const XsDeviceKey *device) {
    XS_KEEP_ERRNO;
    XsOwnAccount *account = account_of(platform, device);
    return account ? XS_LOAD(account->bytes) : 0;
}

uint64_t xs_memory_total(uint64_t real) {
    uint64_t cap = xs_memory_cap();
    return cap ? XS_MIN(real, cap) : real;
}

uint64_t xs_memory_free(const char *platform, const XsDeviceKey *device, uint64_t real) {
    XS_KEEP_ERRNO;
    XsOwnAccount *account = xs_memory_cap() ? account_of(platform, device) : NULL;
    uint64_t room = account ? xs_account_room(account) : real;
    return XS_MIN(real, room);
}
