/* Goes through the slots whose queues have had work of late. */
#pragma once
#include "host/host.h"
#include "table.h"

static inline XsSlot *end_of(XsTable *table) {
    uint32_t used = XS_LOAD(table->slots_used);
    return table->slots + XS_MIN(used, XS_MAX_QUEUES);
}

/* The first active slot from this one on, or NULL. */
static inline XsSlot *next_active(XsTable *table, XsSlot *from) {
    for (size_t at = from - table->slots, end = end_of(table) - table->slots; at < end;) {
        uint64_t bits = XS_LOAD(table->active[at / 64]) >> at % 64;
        if (bits) return &table->slots[at + __builtin_ctzll(bits)];
        at += 64 - at % 64;
    }
    return NULL;
}

#define EACH_ACTIVE(slot, table)                                                                   \
    for (XsSlot *slot = next_active(table, (table)->slots); slot;                                  \
         slot = next_active(table, slot + 1))
