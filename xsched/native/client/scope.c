#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One change at a time, since each lets go of the sessions' lock while it waits. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static void forget_parent(void) { changing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}

static XsScopeResult change_scope(XsScope wanted) {
    XsSession *session = xs_find_session(NULL);
    if (wanted.scheduler == XS_SCHEDULER_APP) {
        xs_scope = wanted;
        if (session) xs_leave_server(session);
        return XS_SCOPE_SET;
    }
    bool opening_connects = !session && xs_present_scheduler() != XS_SCHEDULER_APP;
    session = xs_open_session(NULL);
    if (session && !session->channel && !opening_connects) xs_connect_now(session);
    XsReply reply;
    bool answered = session && xs_ask(session, &reply, "{%s\"op\":\"scope\"}\n", wanted.fields);
    bool refused = answered && reply.refused;
    if (!refused) xs_scope = wanted;
    if (refused && xs_present_scheduler() == XS_SCHEDULER_APP) xs_leave_server(session);
    if (session) xs_futex_bump(&session->leases.wake); /* the keeper may now want a server */
    return refused ? XS_SCOPE_UNKNOWN_POLICY : answered ? XS_SCOPE_SET : XS_SCOPE_NO_SERVER;
}

XsScopeResult xs_set_scheduler(XsScheduler scheduler, const char *policy) {
    static const char *const NAMES[] = {"APP", "LCL", "GLB"};
    XS_KEEP_ERRNO;
    XsScope wanted = {.scheduler = scheduler};
    snprintf(wanted.fields, sizeof wanted.fields, "\"scheduler\":\"%s\",\"policy\":%.400s,",
             NAMES[scheduler], xs_quote(policy ?: "", 64).text);
    XS_LOCKED(&changing);
    pthread_mutex_lock(&xs_sessions_lock);
    XsScopeResult result = change_scope(wanted);
    pthread_mutex_unlock(&xs_sessions_lock);
    return result;
}

XsScheduler xs_scheduler(void) {
    XS_LOCKED(&xs_sessions_lock);
    return xs_present_scheduler();
}

bool xs_auto_queues(void) {
    const char *setting = getenv("XSCHED_AUTO_XQUEUE");
    return !setting || (strcasecmp(setting, "OFF") != 0 && strcmp(setting, "0") != 0);
}
