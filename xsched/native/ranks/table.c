/* The table's hints, its trace and its bell. */
#include "member.h"

#include <stddef.h>

_Static_assert(offsetof(XsSlot, report) == 64 && sizeof(XsSlot) % 64 == 0,
               "slots fill cache lines");

enum { CHECK_BITS = 30 };

static int64_t sealed(XsHint hint, int64_t value) {
    return (uint64_t)value << CHECK_BITS | xs_key(hint + 1, value) >> (64 - CHECK_BITS);
}

void xs_table_write_hint(XsSlot *slot, XsHint hint, int64_t value) {
    XS_STORE(slot->hints[hint], sealed(hint, value));
}

void xs_table_read_hint(XsSlot *slot, XsHint hint, int64_t *value) {
    int64_t word = XS_LOAD(slot->hints[hint]);
    if (word == sealed(hint, word >> CHECK_BITS)) *value = word >> CHECK_BITS;
}

void xs_table_trace(XsTable *table, XsEvent event) {
    uint32_t index = __atomic_fetch_add(&table->events_written, 1, __ATOMIC_RELAXED);
    XsEvent *place = &table->events[index % XS_TRACE_EVENTS];
    XS_STORE(place->time_ns, event.time_ns);
    XS_STORE(place->queue, event.queue);
    XS_STORE(place->state, event.state);
    XS_STORE(place->behind, event.behind);
    for (size_t at = 0; at < sizeof event.kernel; at++)
        XS_STORE(place->kernel[at], event.kernel[at]);
    __atomic_store_n(&place->number, index + 1, __ATOMIC_RELEASE);
}

void xs_table_ring(XsTable *table) { xs_futex_bump(&table->bell); }

uint32_t xs_table_await_bell(XsTable *table, uint32_t seen) {
    xs_futex_wait(&table->bell, seen, XS_FOREVER);
    return XS_LOAD(table->bell);
}
