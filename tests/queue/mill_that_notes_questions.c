/* The mill as a driver that notes who asks about an event while another thread waits for it. A
 * command that takes any time at all runs until mill_may_end is set. */
#include <unistd.h>

_Atomic int mill_may_end;
void *_Atomic mill_awaited;
_Thread_local int mill_questions;

static void run_until_told(void) {
    while (!mill_may_end) usleep(1000);
}

#define usleep(us) run_until_told()
#define millEventWait wait_for
#define millEventState state_of
#include "mill.c"
#undef millEventWait
#undef millEventState

int millEventWait(MillEvent *event) {
    if (state_of(event) != MILL_DONE) mill_awaited = event;
    return wait_for(event);
}

MillState millEventState(MillEvent *event) {
    mill_questions += event == mill_awaited;
    return state_of(event);
}
