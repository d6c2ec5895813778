#include "state.h"

#include "ranks/accounts.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define TICK_NS (XS_LEASE_MS / 4 * XS_MS)
#define ASK_EVERY_NS (250 * XS_MS)   /* after the server, while it holds a queue */
#define LAPSES_SOON_NS (600 * XS_MS) /* as a timed rank does, which needs no asking */
#define RETRY_NS (125 * XS_MS)
/* Long enough for a service manager to start a dead server again first. */
#define REVIVE_AFTER_NS (1000 * XS_MS)
#define REVIVE_EVERY_NS (30000 * XS_MS)

typedef struct {
    XsSession *session;
    uint64_t name; /* by which the server knows the session's earlier connection */
    uint64_t asked_ns, lost_ns, tried_ns, revives_ns;
    long told_priority;
} Keeper;

typedef struct {
    bool has_work;
    bool is_held;      /* by a rank that will not soon lapse by itself */
    bool is_scribbled; /* a place in the table is no longer ours */
} Findings;

XsScope xs_scope;

XsScheduler xs_present_scheduler(void) {
    if (*xs_scope.fields) return xs_scope.scheduler;
    const char *policy = getenv("XSCHED_POLICY"), *name = getenv("XSCHED_SCHEDULER");
    if ((policy && *policy) || (name && strcasecmp(name, "LCL") == 0)) return XS_SCHEDULER_LCL;
    return name && strcasecmp(name, "APP") == 0 ? XS_SCHEDULER_APP : XS_SCHEDULER_GLB;
}

static void note_failure(XsSession *session, XsFallback kind, const char *why, const char *cure) {
    if (kind && kind != session->failure)
        xs_fall_back(kind, "running unscheduled: %s%s", why, cure);
    session->failure = kind;
}

/* ---- With a server ---- */

static void renew(XsMember *member, Findings *findings) {
    XS_LOCKED(&member->lock);
    uint64_t now = xs_now_ns();
    xs_member_renew(member, now);
    xs_member_charge(member, false, now); /* so that the job's other queues hear of a long kernel */
    findings->is_scribbled |= XS_LOAD(member->slot->id) != member->id;
    findings->is_held |= member->own.awaits == XS_AWAITS_TURN &&
                         XS_LOAD(member->slot->expires_ns) - now >= LAPSES_SOON_NS;
    LIST_REMOVE(&member->lease, others);
    member->lease.is_listed = false;
    if (member->ready || member->own.awaits) xs_lease_take(&member->lease);
}

static Findings renew_leases(XsSession *session) {
    XsLeaseList taken;
    Findings findings = {.has_work = xs_leases_collect(&session->leases, &taken)};
    for (XsLease *lease; (lease = LIST_FIRST(&taken));) {
        XsMember *member = (XsMember *)((char *)lease - offsetof(XsMember, lease));
        xs_judge_meanwhile(session, member);
        renew(member, &findings);
    }
    return findings;
}

/* Changes when the main thread's CPU priority does. */
static long cpu_priority_mark(void) {
    struct sched_param real_time = {0};
    pid_t pid = getpid();
    sched_getparam(pid, &real_time);
    return getpriority(PRIO_PROCESS, pid) + 64L * real_time.sched_priority +
           8192L * sched_getscheduler(pid);
}

/* A held queue asks after the server. If that has stopped, the hold lapses, and if it is a scribble
 * that holds us, the ranks are written again. */
static void refresh_if_due(Keeper *keeper, bool is_held) {
    uint64_t now = xs_now_ns();
    if (now - keeper->asked_ns < ASK_EVERY_NS) return;
    long priority = cpu_priority_mark();
    if (is_held || priority != keeper->told_priority)
        xs_tell(keeper->session, NULL, NULL, "{\"op\":\"refresh\"}\n");
    keeper->asked_ns = now;
    keeper->told_priority = priority;
}

/* Returns when to do so again. */
static uint64_t tend(Keeper *keeper) {
    XsSession *session = keeper->session;
    xs_channel_take_replies(session);
    Findings findings = renew_leases(session);
    if (!session->socket) findings.is_scribbled |= !xs_accounts_renew();
    XsChannelState state = xs_channel_state(session);
    if (state == XS_OVERDUE)
        note_failure(session, XS_FALLBACK_SLOW_SERVER, "the server does not answer", "");
    if (state == XS_OVERDUE || state == XS_BROKEN || findings.is_scribbled) {
        xs_leave_server(session);
        keeper->lost_ns = xs_now_ns();
        keeper->revives_ns = keeper->lost_ns + REVIVE_AFTER_NS;
        return 0;
    }
    if (findings.has_work && state == XS_QUIET) refresh_if_due(keeper, findings.is_held);
    return findings.has_work || state == XS_EXPECTING ? xs_now_ns() + TICK_NS : XS_FOREVER;
}

/* ---- Without one ---- */

static const char *scope_of(XsSession *session) {
    return session->socket ? "\"scheduler\":\"GLB\"," : xs_scope.fields;
}

static void adopt(XsSession *session, XsConnection *connection, const XsReply *welcome) {
    if (!xs_channel_open(session, connection, welcome))
        return note_failure(session, XS_FALLBACK_NO_RESOURCES, "cannot start a thread", "");
    session->failure = XS_NO_FALLBACK;
    if (!session->socket) {
        xs_count_fallbacks_in(session->table->fallbacks);
        xs_enrol_accounts(session);
    }
    XsMember *member;
    TAILQ_FOREACH(member, &session->members, siblings) xs_enrol(session, member);
}

static void try_to_connect(Keeper *keeper) {
    XsSession *session = keeper->session;
    bool was_awaited = session->is_awaited;
    char scope[sizeof xs_scope.fields], fields[sizeof scope + 40];
    strcpy(scope, scope_of(session));
    snprintf(fields, sizeof fields, "%s\"session\":%" PRIu64 ",", scope, keeper->name);
    pthread_mutex_unlock(&xs_sessions_lock);

    XsAddress address = xs_find_server(session->socket);
    XsConnection fresh = {.fd = -1};
    XsReply reply;
    const char *cure = "";
    XsFallback kind = xs_connect(&fresh, &address, fields, &session->is_awaited, &reply);
    bool may_start = kind == XS_FALLBACK_NO_SERVER && !session->socket;
    if (may_start && (was_awaited || keeper->revives_ns <= xs_now_ns())) {
        if (was_awaited)
            cure = xs_start_server(&address);
        else
            xs_revive_server(&address);
        keeper->revives_ns = xs_now_ns() + REVIVE_EVERY_NS;
        kind = xs_connect(&fresh, &address, fields, &session->is_awaited, &reply);
    }
    if (was_awaited && address.is_shut_out)
        xs_fall_back(XS_FALLBACK_SHUT_OUT,
                     "this machine's shared server does not admit user %u, whose programs compete "
                     "only with one another: add the user to the group of /run/xsched",
                     geteuid());

    pthread_mutex_lock(&xs_sessions_lock);
    keeper->tried_ns = xs_now_ns();
    if (strcmp(scope, scope_of(session)) != 0) /* the program chose a scheduler meanwhile */
        return xs_disconnect(&fresh);
    if (kind)
        note_failure(session, kind, reply.note, kind == XS_FALLBACK_NO_SERVER ? cure : "");
    else
        adopt(session, &fresh, &reply);
    if (kind == XS_FALLBACK_NO_SERVER && !was_awaited) return; /* a new waiter wants one started */
    XS_STORE(session->is_awaited, false);
    xs_note_progress(session);
}

static bool wants_server(XsSession *session) {
    bool has_members = !TAILQ_EMPTY(&session->members);
    if (session->socket) return has_members;
    return xs_present_scheduler() != XS_SCHEDULER_APP && (has_members || xs_accounts_need_server());
}

/* An idle process tries ever more seldom, and again at once when it has work. */
static uint64_t seek(Keeper *keeper) {
    XsSession *session = keeper->session;
    if (!session->is_awaited && !wants_server(session)) return XS_FOREVER;
    bool has_work = renew_leases(session).has_work;
    uint64_t outage_ns = keeper->tried_ns - XS_MIN(keeper->lost_ns, keeper->tried_ns);
    uint64_t due_ns = keeper->tried_ns + (has_work ? RETRY_NS : XS_MAX(RETRY_NS, outage_ns / 4));
    if (!session->is_awaited && xs_now_ns() < due_ns) return due_ns;
    try_to_connect(keeper);
    return 0;
}

/* ---- The thread ---- */

/* The process's own session stays, or else each new queue would wait and warn. */
static bool is_finished(XsSession *session) {
    return session->socket && !session->channel && !session->is_awaited && !session->waiters &&
           TAILQ_EMPTY(&session->members);
}

static void *keep(void *argument) {
    XsSession *session = argument;
    uint64_t now = xs_now_ns();
    Keeper keeper = {session, .name = now, .lost_ns = now, .told_priority = LONG_MIN};
    XS_LOCKED(&xs_sessions_lock);
    while (!is_finished(session)) {
        uint32_t seen = __atomic_load_n(&session->leases.wake, __ATOMIC_SEQ_CST);
        uint64_t until_ns = session->channel ? tend(&keeper) : seek(&keeper);
        if (!until_ns) continue;
        pthread_mutex_unlock(&xs_sessions_lock);
        xs_futex_wait(&session->leases.wake, seen, until_ns);
        pthread_mutex_lock(&xs_sessions_lock);
    }
    LIST_REMOVE(session, others);
    free(session->socket);
    free(session);
    return NULL;
}

bool xs_start_keeper(XsSession *session) { return xs_start_thread("xsched-keeper", keep, session); }

void xs_connect_now(XsSession *session) {
    XS_STORE(session->is_awaited, true);
    xs_futex_bump(&session->leases.wake);
    while (session->is_awaited) xs_await_progress(session, XS_FOREVER);
}
