/* What the two files for a driver with events share. */
#pragma once
#include "queue/events.h"

/* event_waits.c */
/* Whether the caller may be blocked on behalf of commands that do, or do not, wait for events. */
bool xs_may_block(XsQueue *queue, bool is_dependent);
/* Blocks until the commands up to this serial are in flight. False if that has been given up. */
bool xs_block_until_opened(XsQueue *queue, uint64_t serial);
/* Without the lock. Stands in for the wait inside a blocking call, and returns its status. */
int64_t xs_wait_for_event(XsQueue *queue, void *event);
