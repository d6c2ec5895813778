/* The ways to hold work. Whoever adds a group to a queue chooses the way for that group. Functions
 * here need the queue's lock, unless they say otherwise. */
#pragma once
#include "queue/events.h"

/* block.c. The caller sleeps until its turn, and then makes the launch itself. */
extern const XsHold xs_hold_by_blocking;
/* For a group that has been added. Returns once it is the one being launched. */
void xs_block_until_turn(XsQueue *queue, XsGroup *group);
/* Without the lock. As xs_queue_await_turn, for a queue that has no other caller, but it gives up
 * and returns false once `goes_on` does. That is asked at once, after a signal, and every
 * XS_LOOK_NS. */
#define XS_LOOK_NS (50 * XS_MS)
bool xs_await_turn_while(XsQueue *queue, XsCommand command, bool (*goes_on)(void *), void *data);
/* Blocks until the queue could launch something, and launches nothing. */
void xs_block_for_rank(XsQueue *queue);

/* gate.c. The driver has the command already, behind an event of ours. With no such gate, nothing
 * holds it, and the group only counts its time. */
extern const XsHold xs_hold_by_gate;
/* Without the lock. Makes the group's gate, and puts it in the launch's wait list. */
bool xs_add_gate(XsLaunch *launch, XsEventGroup *group);
/* Has xs_may_defer_releases say yes from now on. */
void xs_expect_deferred_releases(void);

/* dependencies.c. Commands that wait for events hold nobody back until those have ended. */
/* Without the lock. Keeps the events that could hold the group up. False if one is no event. */
bool xs_find_dependencies(XsQueue *queue, XsEventGroup *group, uint32_t count, void *const *list);
/* An XsGroup's `admit`. */
XsGroup *xs_admit_when_met(XsQueue *queue, XsGroup *group);
