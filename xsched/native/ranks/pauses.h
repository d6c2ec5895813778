/* What a queue has learnt of the pauses between its commands. */
#pragma once
#include "host/host.h"

enum { XS_LINGERS = 5 }; /* that a queue chooses from, each twice the one before */
enum { XS_PAUSES = 8 };
#define XS_KEEP_STEP_NS (100 * XS_US) /* the unit of `lingering` and `rest_steps` */
/* The work that a contested queue has in flight at once, and so what a rival waits for. Much
 * less, and the cost of each window, some 20 us, would show in throughput. */
#define XS_SHORT_WINDOW_NS (400 * XS_US)
/* A pause this short is taken to be within one request. */
#define XS_BRIEF_PAUSE_NS (2 * XS_MS)

typedef struct {
    uint32_t linger_costs[XS_LINGERS];
    /* The latest that outlasted the linger, and for how long the queue was ready before each. */
    uint64_t long_ns[XS_PAUSES], stretch_ns[XS_PAUSES], count;
} XsPauses;
uint64_t xs_pauses_linger_ns(XsPauses *pauses, uint64_t pause_ns, bool in_turns);
void xs_pauses_note(XsPauses *pauses, uint64_t pause_ns);
/* Notes a pause that outlasted the linger, and the time that the queue was ready before it.
 * Returns for how long past the linger the queue should be expected back, or 0. */
uint64_t xs_pauses_keep_ns(XsPauses *pauses, uint64_t pause_ns, uint64_t stretch_ns);
/* For how long the queue is unlikely to come back, or 0 if its pauses are not regular. */
uint64_t xs_pauses_rest_ns(const XsPauses *pauses);
/* The window for others, once a queue with such a rest has been idle for so long. */
uint64_t xs_pauses_window_ns(uint64_t rest_ns, uint64_t idle_ns);
