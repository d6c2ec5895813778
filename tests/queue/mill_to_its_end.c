/* The mill as a driver whose call returns when its work has ended. */
#define millRun start
#include "mill.c"
#undef millRun

int millRun(MillStream *stream, int number, unsigned us, MillLog *log, unsigned count,
            MillEvent *const *after, MillEvent **done) {
    return start(stream, number, us, log, count, after, done) || millStreamWait(stream);
}
