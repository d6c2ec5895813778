#include "estimates.h"

#include <stdlib.h>

enum { WAYS = XS_FIRST_ESTIMATES }; /* one cache line */

static XsEstimate *set_of(XsEstimate *rest, uint32_t tag) {
    return &rest[tag / 2 % (XS_MOST_ESTIMATES / WAYS) * WAYS];
}

static uint32_t tag_of(uint64_t key) { return xs_key(0, key) >> 32 | 1; }

static XsEstimate *find_in(XsEstimate *set, uint32_t tag) {
    for (int way = 0; way < WAYS; way++)
        if (XS_LOAD(set[way].tag) == tag) return &set[way];
    return NULL;
}

static XsEstimate *find(XsEstimates *estimates, uint32_t tag) {
    XsEstimate *rest = __atomic_load_n(&estimates->rest, __ATOMIC_ACQUIRE);
    return find_in(rest ? set_of(rest, tag) : estimates->first, tag);
}

/* The first entries move to the large table, so that a launch looks in one place. */
static void grow(XsEstimates *estimates) {
    XS_KEEP_ERRNO;
    XsEstimate *rest = calloc(XS_MOST_ESTIMATES, sizeof *rest);
    for (XsEstimate *entry = estimates->first; rest && entry < estimates->first + WAYS; entry++)
        *find_in(set_of(rest, entry->tag), 0) = *entry;
    __atomic_store_n(&estimates->rest, rest, __ATOMIC_RELEASE);
}

static XsEstimate *make_room(XsEstimates *estimates, uint32_t tag) {
    if (!estimates->rest && !find_in(estimates->first, 0)) grow(estimates);
    XsEstimate *set = estimates->rest ? set_of(estimates->rest, tag) : estimates->first;
    return find_in(set, 0) ?: &set[(tag >> 24) % WAYS];
}

float xs_estimate(XsEstimates *estimates, uint64_t key) {
    XsEstimate *entry = find(estimates, tag_of(key));
    float ns_per_unit = 0;
    if (entry) __atomic_load(&entry->ns_per_unit, &ns_per_unit, __ATOMIC_RELAXED);
    return ns_per_unit;
}

void xs_estimate_learn(XsEstimates *estimates, uint64_t key, float ns_per_unit) {
    uint32_t tag = tag_of(key);
    XsEstimate *entry = find(estimates, tag);
    if (!entry) {
        entry = make_room(estimates, tag);
        XS_STORE(entry->tag, tag);
        ns_per_unit = 0; /* a first run often includes compiling or loading */
    } else if (entry->ns_per_unit) {
        /* One stall must not make the next windows absurdly small. */
        ns_per_unit = (entry->ns_per_unit + XS_MIN(ns_per_unit, 16 * entry->ns_per_unit)) / 2;
    }
    __atomic_store(&entry->ns_per_unit, &ns_per_unit, __ATOMIC_RELAXED);
}
