/* What a queue in the background can tell of the programs that nobody schedules. They show only as
 * delays: work that took much longer than it should have, while no other queue of ours had any. */
#pragma once
#include "host/host.h"

typedef struct {
    uint64_t undelayed, undelayed_ns; /* the work since the latest delay */
    uint64_t pause_ns;                /* that followed it; 0 once the outsider seems to be done */
    uint64_t resumes_ns;
    bool was_ever_delayed, is_wary;
} XsOutsiders;

void xs_outsiders_note(XsOutsiders *outsiders, bool was_delayed, uint64_t expected_ns,
                       uint64_t now);
uint64_t xs_outsiders_window_ns(const XsOutsiders *outsiders);
