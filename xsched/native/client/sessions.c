#include "state.h"

#include <stdlib.h>
#include <string.h>

#define EXIT_PATIENCE_NS (200 * XS_MS)

struct XsSessions xs_sessions;

XsSession *xs_find_session(const char *socket) {
    XsSession *session;
    LIST_FOREACH(session, &xs_sessions, others) {
        if (strcmp(session->socket ?: "", socket ?: "") == 0) break;
    }
    return session;
}

static XsSession *make_session(const char *socket) {
    XsSession *session = calloc(1, sizeof *session);
    char *copy = socket ? strdup(socket) : NULL;
    if (!session || (socket && !copy) || !xs_start_keeper(session)) {
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "running unscheduled: cannot start a thread");
        free(session);
        free(copy);
        return NULL;
    }
    session->socket = copy;
    session->is_awaited = socket || xs_present_scheduler() != XS_SCHEDULER_APP;
    TAILQ_INIT(&session->members);
    pthread_mutex_init(&session->leases.lock, NULL);
    LIST_INSERT_HEAD(&xs_sessions, session, others);
    return session;
}

XsSession *xs_open_session(const char *socket) {
    XsSession *session = xs_find_session(socket) ?: make_session(socket);
    while (session && session->is_awaited) xs_await_progress(session, XS_FOREVER);
    return session;
}

bool xs_is_scheduling(void) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session;
    LIST_FOREACH(session, &xs_sessions, others) {
        if (session->channel) return true;
    }
    return false;
}

/* A short program may end before its queues have their slots, in which their use is counted. The
 * lock may be held by this very thread, if it exits from a signal handler. */
__attribute__((destructor)) static void await_answers_at_exit(void) {
    uint64_t until_ns = xs_now_ns() + EXIT_PATIENCE_NS;
    while (pthread_mutex_trylock(&xs_sessions_lock) != 0) {
        if (xs_now_ns() >= until_ns) return;
        xs_futex_wait(&(uint32_t){0}, 0, xs_now_ns() + 100 * XS_US);
    }
    XsSession *session = xs_find_session(NULL);
    while (session && session->channel && xs_channel_state(session) == XS_EXPECTING &&
           xs_now_ns() < until_ns)
        xs_await_progress(session, until_ns);
    pthread_mutex_unlock(&xs_sessions_lock);
}

static void before_fork(void) { pthread_mutex_lock(&xs_sessions_lock); }
static void after_fork(void) { pthread_mutex_unlock(&xs_sessions_lock); }

/* A forked child has none of our threads, and its parent's slots are not its own. */
static void forget_parent(void) {
    XS_KEEP_ERRNO;
    xs_sessions_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (XsSession *session; (session = LIST_FIRST(&xs_sessions));) {
        XsMember *member;
        TAILQ_FOREACH(member, &session->members, siblings) {
            member->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
            member->session = NULL;
            member->joining = NULL;
            member->lease = (XsLease){0};
            member->without_slot = XS_UNSCHEDULED_VERDICT;
            xs_member_detach(member);
        }
        xs_channel_forget(session);
        LIST_REMOVE(session, others);
        free(session->socket);
        free(session);
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, forget_parent);
}
