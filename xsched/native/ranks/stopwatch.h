/* Reads and sets an XsStopwatch. */
#pragma once
#include "table.h"

static inline uint64_t xs_stopwatch_ns(XsStopwatch watch, uint64_t now) {
    return (watch >> 1) + (watch & 1 ? now : 0);
}

static inline XsStopwatch xs_stopwatch_set(XsStopwatch watch, bool running, uint64_t now) {
    int64_t total = xs_stopwatch_ns(watch, now);
    return running ? (total - (int64_t)now) * 2 + 1 : total * 2;
}
