/* How long a queue that has run out of work should keep others off the device. It lingers for a
 * short time against all of them. For a longer time it keeps out only commands that are longer.
 * And if it comes back at regular times, the others' windows follow those. */
#include "pauses.h"

/* What it is worth to find the device still free after a pause. Between queues that take turns,
 * one's time is as good as another's, so it is worth little. */
enum { STAYING_NS = 1000000, STAYING_IN_TURNS_NS = 150000 };
/* Lets the program return from its wait before a CPU device's batch work can take its core. */
enum { SHORTEST_LINGER_NS = 60000 };

/* The device may stand idle for a brief pause, or for a fifth of the queue's time, up to this. */
#define LONGEST_KEPT_NS (10 * XS_MS)
#define LATENESS_NS (1 * XS_MS) /* of a thread that wakes on a busy machine */

#define WINDOW_AT_REST_NS (4 * XS_SHORT_WINDOW_NS)
#define WINDOW_WHEN_DUE_NS (XS_SHORT_WINDOW_NS * 2 / 5)

/* The linger that would have cost least over the recent pauses: its length, if the pause outlasted
 * it, and the loss of the device too. */
uint64_t xs_pauses_linger_ns(XsPauses *pauses, uint64_t pause_ns, bool in_turns) {
    uint32_t loss = in_turns ? STAYING_IN_TURNS_NS : STAYING_NS, *costs = pauses->linger_costs;
    int best = 0;
    for (int i = 0; i < XS_LINGERS; i++) {
        uint32_t linger = SHORTEST_LINGER_NS << i;
        costs[i] += (pause_ns < linger ? pause_ns : linger + loss) - costs[i] / 32;
        if (costs[i] < costs[best]) best = i;
    }
    return SHORTEST_LINGER_NS << best;
}

void xs_pauses_note(XsPauses *pauses, uint64_t pause_ns) {
    pauses->long_ns[pauses->count++ % XS_PAUSES] = pause_ns;
}

uint64_t xs_pauses_keep_ns(XsPauses *pauses, uint64_t pause_ns, uint64_t stretch_ns) {
    pauses->stretch_ns[pauses->count % XS_PAUSES] = stretch_ns;
    xs_pauses_note(pauses, pause_ns);
    uint64_t known = XS_MIN(pauses->count, XS_PAUSES), brief = 0, longest_ns = 0;
    /* The shortest stretch, since the others may include a wait for the device. */
    for (uint64_t i = 0; i < known; i++) stretch_ns = XS_MIN(stretch_ns, pauses->stretch_ns[i]);
    uint64_t limit_ns = XS_MIN(XS_MAX(XS_BRIEF_PAUSE_NS, stretch_ns / 4), LONGEST_KEPT_NS);
    for (uint64_t i = 0; i < known; i++) {
        if (pauses->long_ns[i] > limit_ns) continue;
        brief++;
        longest_ns = XS_MAX(longest_ns, pauses->long_ns[i]);
    }
    return 2 * brief >= known ? 2 * longest_ns + LATENESS_NS : 0;
}

uint64_t xs_pauses_rest_ns(const XsPauses *pauses) {
    uint64_t shortest_ns = XS_FOREVER, longest_ns = 0, alike = 0;
    for (int i = 0; i < XS_PAUSES; i++) shortest_ns = XS_MIN(shortest_ns, pauses->long_ns[i]);
    for (int i = 0; i < XS_PAUSES; i++) {
        if (pauses->long_ns[i] / 2 >= shortest_ns) continue;
        alike++;
        longest_ns = XS_MAX(longest_ns, pauses->long_ns[i]);
    }
    if (alike < XS_PAUSES * 3 / 4 || shortest_ns <= XS_BRIEF_PAUSE_NS) return 0;
    /* One pause in nine is shorter than the eight before it, and by more if those differed more. */
    return shortest_ns - (longest_ns - shortest_ns) / 4;
}

/* Short windows cost throughput, and help only when the queue comes back. So they are long early
 * in its pause, and shrink as it falls due. Work is cut a window or two ahead, so a window is a
 * third of the time left. A queue that is far overdue has changed its habit. */
uint64_t xs_pauses_window_ns(uint64_t rest_ns, uint64_t idle_ns) {
    if (idle_ns >= 2 * rest_ns) return XS_SHORT_WINDOW_NS;
    uint64_t third_ns = (rest_ns - XS_MIN(rest_ns, idle_ns)) / 3;
    return XS_MAX(WINDOW_WHEN_DUE_NS, XS_MIN(third_ns, WINDOW_AT_REST_NS));
}
