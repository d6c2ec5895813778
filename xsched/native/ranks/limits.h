/* Holds a job to a part of a device's time. Its queues share one clock in the table, and each of
 * them rests while that clock runs too far ahead. So a rest can be short, and costs the server
 * nothing. */
#pragma once
#include "host/host.h"
#include "table.h"

typedef struct {
    bool is_resting;
    uint64_t until_ns;  /* when the rest ends; or when one begins, if the queue goes on working */
    uint64_t window_ns; /* short enough for what is in flight not to lengthen a rest by much */
} XsPace;

/* The busy times of the device's active queues, added up. */
typedef struct {
    uint64_t within_ns, others_ns; /* of those under the same limit, and of the rest */
} XsTally;

/* The slot's queue has had work in flight for this long, up to now. It pays for its part of that,
 * if others had work too. `last` is kept from one call to the next. */
void xs_limits_charge(XsTable *table, XsSlot *slot, XsTally *last, uint64_t used_ns, uint64_t now);
XsPace xs_limits_pace(XsTable *table, XsSlot *slot, bool was_resting, uint64_t now);
