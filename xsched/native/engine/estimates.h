/* How long each kind of command takes: a small cache, which forgets what it has no room for. */
#pragma once
#include <stdint.h>

enum { XS_ESTIMATES = 4096 };

typedef struct {
    struct XsEstimate {
        uint32_t tag;
        float ns_per_unit;
    } entries[XS_ESTIMATES];
} XsEstimates;

/* 0 when unknown. Needs no lock: a race with learning costs one wrong estimate. */
float xs_estimate(XsEstimates *estimates, uint64_t key);
void xs_estimate_learn(XsEstimates *estimates, uint64_t key, float ns_per_unit);
