/* What a queue in the background can tell of the programs that nobody schedules. They show only as
 * delays: work that took much longer than it should have, while no other queue of ours had any. */
#pragma once
#include "pauses.h"

typedef struct {
    uint64_t undelayed, undelayed_ns; /* the work since the latest delay */
    uint64_t pause_ns;                /* that followed it; 0 once the outsider seems to be done */
    uint64_t resumes_ns;
    uint64_t usual_delay_ns, left_ns; /* the outsider last left the device then */
    XsPauses habit;
    unsigned delays; /* in a row, each soon after the one before */
} XsOutsiders;

/* Work has ended that should have taken `expected_ns`. `delay_ns` is 0 if it was on time. */
void xs_outsiders_note(XsOutsiders *outsiders, uint64_t delay_ns, uint64_t expected_ns,
                       uint64_t now);
uint64_t xs_outsiders_window_ns(const XsOutsiders *outsiders, uint64_t now);
