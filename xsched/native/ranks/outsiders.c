#include "outsiders.h"

/* What an outsider's first request waits for, at most. Much less would cost a lone job a tenth. */
#define QUIET_WINDOW_NS (1500 * XS_US)
#define WARY_WINDOW_NS (350 * XS_US)
/* A lone delay may be the machine's own. Two within so much work are someone else's, and the queue
 * stays wary until it has done as much again with none. It covers anything from ten frames a
 * second. */
#define WARY_FOR_NS (120 * XS_MS)
/* About the time between two submits of one request. */
#define FIRST_PAUSE_NS (300 * XS_US)
/* Beside a program that never rests, the job still gets a little done, as under `nice`. */
#define LONGEST_PAUSE_NS (8000 * XS_US)

void xs_outsiders_note(XsOutsiders *outsiders, bool was_delayed, uint64_t expected_ns,
                       uint64_t now) {
    if (!was_delayed) {
        outsiders->undelayed_ns += expected_ns;
        outsiders->is_wary &= outsiders->undelayed_ns < WARY_FOR_NS;
        /* One command may be lucky, and come just as the outsider's was ending. */
        if (++outsiders->undelayed > 1) outsiders->pause_ns = 0;
        return;
    }
    outsiders->is_wary = outsiders->was_ever_delayed && outsiders->undelayed_ns < WARY_FOR_NS;
    outsiders->was_ever_delayed = true;
    outsiders->undelayed = outsiders->undelayed_ns = 0;
    uint64_t longest_ns = XS_MAX(LONGEST_PAUSE_NS, 4 * expected_ns);
    outsiders->pause_ns = XS_MIN(3 * outsiders->pause_ns, longest_ns) ?: FIRST_PAUSE_NS;
    outsiders->resumes_ns = now + outsiders->pause_ns;
}

uint64_t xs_outsiders_window_ns(const XsOutsiders *outsiders) {
    return outsiders->is_wary ? WARY_WINDOW_NS : QUIET_WINDOW_NS;
}
