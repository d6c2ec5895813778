/* An error that our thread got from the driver, and that the program has yet to be told of. */
#ifndef XSCHED_LATE_H
#define XSCHED_LATE_H
#include "xqueue.h"

typedef struct {
    int64_t status;
    char text[4096];
} XsLateError;

/* Keeps the first error, and says whether this is it. Call it on the thread that got the status. */
bool xs_late_keep(XsLateError *error, const XsDriver *driver, int64_t status);
/* Returns the status once. Its text is then this thread's xs_late_error. */
int64_t xs_late_take(XsLateError *error, const XsDriver *driver);

#endif
