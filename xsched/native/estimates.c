#include "estimates.h"

#include "engine.h"

#include <stddef.h>

enum { WAYS = 8 }; /* one cache line */

uint64_t xs_key(uint64_t key, uint64_t value) {
    key = (key ^ value ^ 0x2545f4914f6cdd1dull) * 0x9e3779b97f4a7c15ull;
    return key ^ key >> 29;
}

static struct XsEstimate *set_of(XsEstimates *estimates, uint64_t hash) {
    return &estimates->entries[hash % (XS_ESTIMATES / WAYS) * WAYS];
}

static uint32_t tag_of(uint64_t hash) { return hash >> 32 | 1; }

static struct XsEstimate *find(struct XsEstimate *set, uint32_t tag) {
    for (int way = 0; way < WAYS; way++)
        if (set[way].tag == tag) return &set[way];
    return NULL;
}

float xs_estimate(XsEstimates *estimates, uint64_t key) {
    uint64_t hash = xs_key(0, key);
    struct XsEstimate *entry = find(set_of(estimates, hash), tag_of(hash));
    return entry ? entry->ns_per_unit : 0;
}

void xs_estimate_learn(XsEstimates *estimates, uint64_t key, float ns_per_unit) {
    uint64_t hash = xs_key(0, key);
    struct XsEstimate *set = set_of(estimates, hash), *entry = find(set, tag_of(hash));
    if (!entry) {
        /* A first run often includes compiling or loading, so its time is thrown away. */
        entry = find(set, 0);
        *(entry ? entry : &set[(hash >> 24) % WAYS]) = (struct XsEstimate){tag_of(hash), 0};
    } else if (entry->ns_per_unit == 0) {
        entry->ns_per_unit = ns_per_unit;
    } else {
        entry->ns_per_unit = (entry->ns_per_unit + ns_per_unit) / 2;
    }
}
