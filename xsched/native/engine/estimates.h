/* How long each kind of command takes. It forgets what it has no room for. */
#pragma once
#include "host/host.h"

enum { XS_FIRST_ESTIMATES = 8, XS_MOST_ESTIMATES = 4096 };

typedef struct {
    uint32_t tag;
    float ns_per_unit;
} XsEstimate;

/* A program may have thousands of queues, so the large table is made only when it is needed. */
typedef struct {
    XsEstimate first[XS_FIRST_ESTIMATES], *rest;
} XsEstimates;

/* 0 when unknown. Needs no lock: a race with learning costs one wrong estimate. */
float xs_estimate(XsEstimates *estimates, uint64_t key);
void xs_estimate_learn(XsEstimates *estimates, uint64_t key, float ns_per_unit);
