#include "backlog.h"

enum { WAYS = 8 }; /* one cache line */

uint64_t xs_key(uint64_t key, uint64_t value) {
    key = (key ^ value ^ 0x2545f4914f6cdd1dull) * 0x9e3779b97f4a7c15ull;
    return key ^ key >> 29;
}

static XsEstimate *set_of(XsEstimate *estimates, uint64_t hash) {
    return &estimates[hash % (XS_ESTIMATES / WAYS) * WAYS];
}

static uint32_t tag_of(uint64_t hash) { return hash >> 32 | 1; }

static XsEstimate *find(XsEstimate *set, uint32_t tag) {
    for (int way = 0; way < WAYS; way++)
        if (XS_LOAD(set[way].tag) == tag) return &set[way];
    return NULL;
}

float xs_estimate(XsEstimate *estimates, uint64_t key) {
    uint64_t hash = xs_key(0, key);
    XsEstimate *entry = find(set_of(estimates, hash), tag_of(hash));
    float ns_per_unit = 0;
    if (entry) __atomic_load(&entry->ns_per_unit, &ns_per_unit, __ATOMIC_RELAXED);
    return ns_per_unit;
}

void xs_estimate_learn(XsEstimate *estimates, uint64_t key, float ns_per_unit) {
    uint64_t hash = xs_key(0, key);
    XsEstimate *set = set_of(estimates, hash), *entry = find(set, tag_of(hash));
    if (!entry) {
        entry = find(set, 0);
        if (!entry) entry = &set[(hash >> 24) % WAYS];
        XS_STORE(entry->tag, tag_of(hash));
        ns_per_unit = 0; /* a first run often includes compiling or loading */
    } else if (entry->ns_per_unit) {
        /* One stall must not make the next windows absurdly small. */
        ns_per_unit = (entry->ns_per_unit + XS_MIN(ns_per_unit, 16 * entry->ns_per_unit)) / 2;
    }
    __atomic_store(&entry->ns_per_unit, &ns_per_unit, __ATOMIC_RELAXED);
}
