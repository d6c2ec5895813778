/* The driver of a toy accelerator that has events, as OpenCL's drivers do. It knows nothing of
 * xsched. Any thread may call any function, and a status of 0 is success. */
#ifndef MILL_H
#define MILL_H
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct MillStream MillStream;
typedef struct MillEvent MillEvent;
typedef enum { MILL_PENDING, MILL_RUNNING, MILL_DONE } MillState;

/* Each command appends its number. `count` may be read at any time. */
typedef struct {
    int *numbers;
    size_t count;
} MillLog;

/* A stream runs its commands in order. Closing it waits for them. */
int millStreamOpen(MillStream **stream);
int millStreamClose(MillStream *stream);
int millStreamWait(MillStream *stream);

/* Returns at once. The command starts when the events in `after` are done, and takes `us`. If
 * `done` is not NULL, it gets an event of the command, which the caller releases. */
int millRun(MillStream *stream, int number, unsigned us, MillLog *log, unsigned count,
            MillEvent *const *after, MillEvent **done);
/* An event that is done when the stream's earlier commands are. */
MillEvent *millMark(MillStream *stream);

/* An event that is done when the program sets it. */
MillEvent *millEventNew(void);
void millEventSet(MillEvent *event);
MillState millEventState(MillEvent *event);
int millEventWait(MillEvent *event);
void millEventRetain(MillEvent *event);
void millEventRelease(MillEvent *event);

#ifdef __cplusplus
}
#endif
#endif
