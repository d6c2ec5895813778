/* The one table of hints. Python reads its rows too. Each has the hint's constant, its name in the
 * Python API, its name in flags and variables, and its lowest and highest values. */
#pragma once

#define XS_HINTS(HINT)                                                                             \
    HINT(PRIORITY, priority, priority, -256, 255)                                                  \
    HINT(UTILIZATION, utilization, utilization, 0, 100)                                            \
    HINT(TIMESLICE_US, timeslice_us, timeslice, 100, 10000000)                                     \
    HINT(DEADLINE_US, deadline_us, deadline, 0, 3600000000)                                        \
    HINT(LAXITY_US, laxity_us, laxity, 0, 3600000000)                                              \
    HINT(LAX_PRIORITY, lax_priority, lax_priority, -255, 255)                                      \
    HINT(CRITICAL_PRIORITY, critical_priority, critical_priority, -255, 255)                       \
    HINT(K, k, kdeadline, 1, 4096)                                                                 \
    HINT(LIMIT, limit, limit, 1, 100)

#define XS_HINT_CONSTANT(constant, ...) XS_HINT_##constant,
typedef enum { XS_HINTS(XS_HINT_CONSTANT) XS_HINT_COUNT } XsHint;
