/* Runs a queue's loop while its worker waits in the driver, and prints how often that asked about
 * the awaited event. */
#include "mill.h"

#include <stdio.h>
#include <unistd.h>

extern _Atomic int mill_may_end;
extern void *_Atomic mill_awaited;
extern _Thread_local int mill_questions;

int main(void) {
    MillStream *stream;
    MillEvent *own = millEventNew();
    millEventSet(own);
    if (millStreamOpen(&stream) || millRun(stream, 1, 1, NULL, 0, NULL, NULL)) return 1;
    while (!mill_awaited) usleep(1000);
    mill_questions = 0;
    for (int i = 0; i < 100; i++) millEventWait(own); /* each of which runs the loop */
    printf("%d\n", mill_questions);
    mill_may_end = 1;
    return millStreamWait(stream) || millStreamClose(stream);
}
