#include "outsiders.h"

/* What an outsider's first request waits for, at most. Much less would cost a lone job a tenth. */
#define QUIET_WINDOW_NS (1500 * XS_US)
#define WARY_WINDOW_NS (290 * XS_US)
/* A delay or two may be the machine's own. Three are someone else's, if each comes within so much
 * work of the last, and the queue stays wary while they do. It covers anything from ten frames a
 * second. */
#define WARY_FOR_NS (120 * XS_MS)
enum { DELAYS_TO_BE_WARY = 3 };
/* About the time between two submits of one request. */
#define FIRST_PAUSE_NS (300 * XS_US)
/* Beside a program that never rests, the job still gets a little done, as under `nice`. */
#define LONGEST_PAUSE_NS (8000 * XS_US)

/* The machine's own hiccups are mostly shorter than the outsider's requests, and would spoil what
 * we learn of the pauses between those. */
static void learn_habit(XsOutsiders *outsiders, uint64_t delay_ns, uint64_t left_ns) {
    uint64_t usual_ns = outsiders->usual_delay_ns ?: delay_ns;
    outsiders->usual_delay_ns = (7 * usual_ns + XS_MIN(delay_ns, 2 * usual_ns)) / 8;
    if (delay_ns < usual_ns * 2 / 3) return;
    if (left_ns > outsiders->left_ns + delay_ns + XS_BRIEF_PAUSE_NS)
        xs_pauses_note(&outsiders->habit, left_ns - delay_ns - outsiders->left_ns);
    outsiders->left_ns = left_ns;
}

void xs_outsiders_note(XsOutsiders *outsiders, uint64_t delay_ns, uint64_t expected_ns,
                       uint64_t now) {
    if (!delay_ns) {
        outsiders->undelayed_ns += expected_ns;
        if (outsiders->undelayed_ns >= WARY_FOR_NS) outsiders->delays = 0;
        /* One command may be lucky, and come just as the outsider's was ending. */
        if (++outsiders->undelayed > 1) outsiders->pause_ns = 0;
        return;
    }
    learn_habit(outsiders, delay_ns, now - expected_ns);
    outsiders->delays += outsiders->delays < DELAYS_TO_BE_WARY;
    outsiders->undelayed = outsiders->undelayed_ns = 0;
    uint64_t longest_ns = XS_MAX(LONGEST_PAUSE_NS, 4 * expected_ns);
    outsiders->pause_ns = XS_MIN(3 * outsiders->pause_ns, longest_ns) ?: FIRST_PAUSE_NS;
    outsiders->resumes_ns = now + outsiders->pause_ns;
}

uint64_t xs_outsiders_window_ns(const XsOutsiders *outsiders, uint64_t now) {
    if (outsiders->delays < DELAYS_TO_BE_WARY) return QUIET_WINDOW_NS;
    uint64_t rest_ns = xs_pauses_rest_ns(&outsiders->habit);
    /* The two windows that are in flight come before the one that is chosen now. */
    uint64_t idle_ns = now + 2 * QUIET_WINDOW_NS - outsiders->left_ns;
    uint64_t early_ns = idle_ns < rest_ns ? xs_pauses_window_ns(rest_ns, idle_ns) : 0;
    return XS_MAX(WARY_WINDOW_NS, early_ns);
}
