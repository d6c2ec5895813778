/* Who schedules this process, and which of its queues. Python reads this file as a cffi cdef. */
#pragma once
#include <stdbool.h>

typedef enum {
    XS_SCHEDULER_APP, /* nobody: the program suspends and resumes its queues */
    XS_SCHEDULER_LCL, /* the server, among this process's queues alone */
    XS_SCHEDULER_GLB  /* the server, among everyone's */
} XsScheduler;

typedef enum { XS_SCOPE_SET, XS_SCOPE_NO_SERVER, XS_SCOPE_UNKNOWN_POLICY } XsScopeResult;

/* Overrides XSCHED_SCHEDULER and XSCHED_POLICY, for present and future queues. `policy` is a name
 * or NULL, and counts only with LCL. With no server, the choice is kept for the next one. */
XsScopeResult xs_set_scheduler(XsScheduler scheduler, const char *policy);
XsScheduler xs_scheduler(void);
/* Whether any queue of this process has a server now. */
bool xs_is_scheduling(void);
/* False when XSCHED_AUTO_XQUEUE is OFF: a shim then takes over no queue by itself. */
bool xs_auto_queues(void);
