#include "estimates.h"

#include <stdlib.h>

enum { WAYS = XS_FIRST_ESTIMATES }; /* one cache line */

static XsEstimate *set_of(XsEstimate *rest, uint64_t hash) {
    return &rest[hash % (XS_MOST_ESTIMATES / WAYS) * WAYS];
}

static uint32_t tag_of(uint64_t hash) { return hash >> 32 | 1; }

static XsEstimate *find_in(XsEstimate *set, uint32_t tag) {
    for (int way = 0; way < WAYS; way++)
        if (XS_LOAD(set[way].tag) == tag) return &set[way];
    return NULL;
}

static XsEstimate *find(XsEstimates *estimates, uint64_t hash) {
    XsEstimate *rest = __atomic_load_n(&estimates->rest, __ATOMIC_ACQUIRE);
    XsEstimate *entry = find_in(estimates->first, tag_of(hash));
    return entry || !rest ? entry : find_in(set_of(rest, hash), tag_of(hash));
}

static XsEstimate *make_room(XsEstimates *estimates, uint64_t hash) {
    XsEstimate *unused = find_in(estimates->first, 0);
    if (unused) return unused;
    XS_KEEP_ERRNO;
    XsEstimate *rest = estimates->rest ?: calloc(XS_MOST_ESTIMATES, sizeof *rest);
    __atomic_store_n(&estimates->rest, rest, __ATOMIC_RELEASE);
    XsEstimate *set = rest ? set_of(rest, hash) : estimates->first;
    return find_in(set, 0) ?: &set[(hash >> 24) % WAYS];
}

float xs_estimate(XsEstimates *estimates, uint64_t key) {
    XsEstimate *entry = find(estimates, xs_key(0, key));
    float ns_per_unit = 0;
    if (entry) __atomic_load(&entry->ns_per_unit, &ns_per_unit, __ATOMIC_RELAXED);
    return ns_per_unit;
}

void xs_estimate_learn(XsEstimates *estimates, uint64_t key, float ns_per_unit) {
    uint64_t hash = xs_key(0, key);
    XsEstimate *entry = find(estimates, hash);
    if (!entry) {
        entry = make_room(estimates, hash);
        XS_STORE(entry->tag, tag_of(hash));
        ns_per_unit = 0; /* a first run often includes compiling or loading */
    } else if (entry->ns_per_unit) {
        /* One stall must not make the next windows absurdly small. */
        ns_per_unit = (entry->ns_per_unit + XS_MIN(ns_per_unit, 16 * entry->ns_per_unit)) / 2;
    }
    __atomic_store(&entry->ns_per_unit, &ns_per_unit, __ATOMIC_RELAXED);
}
