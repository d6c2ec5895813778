#include "session.h"

#include "connection.h"
#include "host.h"
#include "scope.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TICK_MS = 50, TICKS_TO_RECONNECT = 5, TICKS_TO_REFRESH = 6 };

static const char *const HINT_NAMES[XS_HINT_COUNT] = {
    "priority",  "utilization",  "timeslice_us",      "deadline_us",
    "laxity_us", "lax_priority", "critical_priority", "k",
};

struct XsSession {
    char *socket; /* NULL for the process's server */
    XsConnection connection;
    XsMember *members;
    bool warned_of_refusal, warned_of_server;
    XsSession *next;
};

/* Guards every session. It comes before a member's lock, and is never taken on the launch path. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static XsSession *sessions;

/* What the program chose with xs_set_scheduler. */
typedef struct {
    bool chosen;
    XsScheduler scheduler;
    char fields[512]; /* as the server is told it */
} Scope;
static Scope scope;

static XsScheduler present_scheduler(void) {
    if (scope.chosen) return scope.scheduler;
    const char *policy = getenv("XSCHED_POLICY"), *name = getenv("XSCHED_SCHEDULER");
    if ((policy && *policy) || (name && strcasecmp(name, "LCL") == 0)) return XS_SCHEDULER_LCL;
    return name && strcasecmp(name, "APP") == 0 ? XS_SCHEDULER_APP : XS_SCHEDULER_GLB;
}

static bool wants_server(XsSession *session) {
    return session->socket || present_scheduler() != XS_SCHEDULER_APP;
}

static const char *greeting_of(XsSession *session) {
    return session->socket ? "\"scheduler\":\"GLB\"," : scope.fields;
}

static void disconnect(XsSession *session) {
    for (XsMember *member = session->members; member; member = member->next) {
        pthread_mutex_lock(&member->lock);
        xs_member_detach(member);
        pthread_mutex_unlock(&member->lock);
    }
    xs_disconnect(&session->connection);
}

static bool ask(XsSession *session, const char *line, XsReply *reply) {
    if (!session->connection.table) return false;
    if (xs_request(&session->connection, line, reply)) return true;
    disconnect(session);
    return false;
}

static void pass_on_warning(XsReply *reply) {
    const char *warning = xs_reply_text(reply, "warning");
    if (warning) xs_warn("%s", warning);
}

static void describe(XsMember *member, FILE *stream) {
    fprintf(stream, "{\"op\":\"add\",\"max_level\":%d,\"platform\":", member->max_level);
    xs_write_json_string(stream, member->platform, strlen(member->platform));
    fputs(",\"device\":", stream);
    xs_write_json_string(stream, member->device, strlen(member->device));
    fputs(",\"hints\":{", stream);
    const char *separator = "";
    for (int hint = 0; hint < XS_HINT_COUNT; hint++) {
        if (member->own.hints[hint] == XS_NO_HINT) continue;
        fprintf(stream, "%s\"%s\":%" PRId64, separator, HINT_NAMES[hint], member->own.hints[hint]);
        separator = ",";
    }
    fputs("}}\n", stream);
}

static void enroll(XsSession *session, XsMember *member) {
    char line[2048];
    XsReply reply;
    FILE *stream = fmemopen(line, sizeof line, "w");
    if (!stream) return;
    describe(member, stream);
    fclose(stream);
    if (!ask(session, line, &reply)) return;

    int64_t slot = xs_reply_number(&reply, "slot"), id = xs_reply_number(&reply, "id");
    if (slot < 0 || slot >= XS_MAX_QUEUES) {
        const char *why = xs_reply_text(&reply, "error");
        if (why && !session->warned_of_refusal) xs_warn("a queue runs unscheduled: %s", why);
        session->warned_of_refusal = true;
        return;
    }
    pthread_mutex_lock(&member->lock);
    xs_member_attach(member, session->connection.table, slot, id);
    pthread_mutex_unlock(&member->lock);
    pass_on_warning(&reply);
}

static void enroll_all(XsSession *session) {
    for (XsMember *member = session->members; member; member = member->next)
        enroll(session, member);
}

/* Returns whether any queue is held by a rank that will not soon lapse by itself. */
static bool renew_leases(XsSession *session) {
    bool intact = xs_is_connected(&session->connection), held = false;
    for (XsMember *member = session->members; member && intact; member = member->next) {
        pthread_mutex_lock(&member->lock);
        uint64_t now = xs_now_ns();
        intact = xs_member_renew(member, now);
        bool lapses_soon = XS_LOAD(member->slot->expires_ns) - now < 600 * XS_MS;
        held |= member->own.awaits == XS_AWAITS_TURN && !lapses_soon;
        pthread_mutex_unlock(&member->lock);
    }
    if (!intact) disconnect(session);
    return held;
}

static void reconnect(XsSession *session) {
    XsConnection fresh;
    XsReply reply;
    char greeting[sizeof scope.fields];
    strcpy(greeting, greeting_of(session));
    pthread_mutex_unlock(&lock); /* a stopped server must not stall the program's own threads */
    XsOutcome outcome = xs_connect(&fresh, session->socket, greeting, &reply);
    pthread_mutex_lock(&lock);
    if (outcome == XS_REFUSED && !session->warned_of_server) {
        xs_warn("running unscheduled: %s", reply.text);
        session->warned_of_server = true;
    }
    if (outcome != XS_CONNECTED) return;
    if (session->connection.table || strcmp(greeting, greeting_of(session)) != 0) {
        xs_disconnect(&fresh); /* the program chose a scheduler meanwhile */
        return;
    }
    session->connection = fresh;
    session->warned_of_server = false;
    enroll_all(session);
}

static void refresh(XsSession *session) {
    XsReply reply;
    if (ask(session, "{\"op\":\"refresh\"}\n", &reply)) pass_on_warning(&reply);
}

/* Changes when the main thread's CPU priority does. */
static long cpu_priority_mark(void) {
    struct sched_param real_time = {0};
    pid_t pid = getpid();
    sched_getparam(pid, &real_time);
    return getpriority(PRIO_PROCESS, pid) + 64L * real_time.sched_priority +
           8192L * sched_getscheduler(pid);
}

static void *keep(void *argument) {
    XsSession *session = argument;
    long told_priority = LONG_MIN;
    for (unsigned tick = 1;; tick++) {
        usleep(TICK_MS * 1000);
        long priority = cpu_priority_mark();
        pthread_mutex_lock(&lock);
        if (session->connection.table) {
            /* A held queue asks after the server. If that has stopped, the hold lapses, and if it
             * is a scribble that holds us, the ranks are written again. */
            bool held = renew_leases(session) && tick % TICKS_TO_REFRESH == 0;
            if (held || priority != told_priority) refresh(session);
            told_priority = priority;
        } else if (!session->members) {
            /* The process's own session stays, or else each new queue would wait and warn. */
            if (session->socket) break;
        } else if (tick % TICKS_TO_RECONNECT == 0 && wants_server(session)) {
            reconnect(session);
        }
        pthread_mutex_unlock(&lock);
    }
    XsSession **link = &sessions;
    while (*link != session) link = &(*link)->next;
    *link = session->next;
    pthread_mutex_unlock(&lock);
    free(session->socket);
    free(session);
    return NULL;
}

/* A forked child has none of our threads, and its parent's slots are not its own. */
static void forget_sessions(void) {
    int saved = errno;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (XsSession *session = sessions; session; session = session->next) {
        for (XsMember *member = session->members; member; member = member->next) {
            member->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
            member->session = NULL;
            xs_member_detach(member);
        }
        xs_disconnect(&session->connection);
    }
    sessions = NULL;
    errno = saved;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_sessions);
}

static void connect_or_warn(XsSession *session) {
    static const char *const CURES[] = {
        [XS_STARTED] = "",
        [XS_NO_COMMAND] = "; there is no xsched command here to start a server with",
        [XS_START_FAILED] = "; a server failed to start: run `xsched server` to see why",
    };
    XsConnection *connection = &session->connection;
    XsReply reply;
    XsStart start = XS_STARTED;
    XsOutcome outcome = xs_connect(connection, session->socket, greeting_of(session), &reply);
    if (outcome == XS_ABSENT && !session->socket && (start = xs_spawn_server()) == XS_STARTED)
        outcome = xs_connect(connection, session->socket, greeting_of(session), &reply);
    session->warned_of_server = outcome == XS_REFUSED;
    if (outcome == XS_CONNECTED)
        pass_on_warning(&reply);
    else
        xs_warn("running unscheduled: %s%s", reply.text, CURES[start]);
}

static bool same_socket(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

static XsSession *find_session(const char *socket) {
    XsSession *session = sessions;
    while (session && !same_socket(session->socket, socket)) session = session->next;
    return session;
}

static XsSession *open_session(const char *socket) {
    XsSession *session = calloc(1, sizeof *session);
    if (!session || !xs_start_thread("xsched-keeper", keep, session)) {
        xs_warn("running unscheduled: cannot start a thread");
        free(session);
        return NULL;
    }
    session->socket = socket ? strdup(socket) : NULL;
    session->connection.fd = -1;
    session->next = sessions;
    sessions = session;
    if (wants_server(session)) connect_or_warn(session);
    return session;
}

void xs_session_join(XsMember *member, const char *socket) {
    pthread_mutex_lock(&lock);
    XsSession *session = find_session(socket);
    if (!session) session = open_session(socket);
    if (session) {
        member->session = session;
        member->link = &session->members;
        member->next = session->members;
        if (member->next) member->next->link = &member->next;
        session->members = member;
        enroll(session, member);
    }
    pthread_mutex_unlock(&lock);
}

void xs_session_leave(XsMember *member) {
    pthread_mutex_lock(&lock);
    if (member->session) {
        *member->link = member->next;
        if (member->next) member->next->link = member->link;
        char line[64];
        XsReply reply;
        snprintf(line, sizeof line, "{\"op\":\"remove\",\"queue\":%" PRIu64 "}\n", member->id);
        if (member->id) ask(member->session, line, &reply);
    }
    pthread_mutex_unlock(&lock);
}

bool xs_session_hint(XsMember *member, XsHint hint, int64_t value) {
    char line[128];
    XsReply reply;
    pthread_mutex_lock(&lock);
    snprintf(line, sizeof line,
             "{\"op\":\"hint\",\"queue\":%" PRIu64 ",\"hints\":{\"%s\":%" PRId64 "}}\n", member->id,
             HINT_NAMES[hint], value);
    bool answered = member->id && ask(member->session, line, &reply);
    const char *refusal = answered ? xs_reply_text(&reply, "error") : NULL;
    if (refusal)
        xs_warn("%s", refusal);
    else
        member->own.hints[hint] = value;
    if (answered && !refusal) pass_on_warning(&reply);
    pthread_mutex_unlock(&lock);
    return answered && !refusal;
}

bool xs_is_scheduling(void) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (XsSession *session = sessions; session; session = session->next)
        found |= session->connection.table != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

static Scope make_scope(XsScheduler scheduler, const char *policy) {
    static const char *const NAMES[] = {"APP", "LCL", "GLB"};
    Scope made = {.chosen = true, .scheduler = scheduler};
    FILE *stream = fmemopen(made.fields, sizeof made.fields, "w");
    if (!stream) return made;
    fprintf(stream, "\"scheduler\":\"%s\",", NAMES[scheduler]);
    if (policy && scheduler == XS_SCHEDULER_LCL) {
        fputs("\"policy\":", stream);
        xs_write_json_string(stream, policy, strnlen(policy, 64));
        fputc(',', stream);
    }
    fclose(stream);
    return made;
}

static XsScopeResult change_scope(Scope wanted) {
    XsSession *session = find_session(NULL);
    if (wanted.scheduler == XS_SCHEDULER_APP) {
        scope = wanted;
        if (session) disconnect(session);
        return XS_SCOPE_SET;
    }
    bool tried = !session && present_scheduler() != XS_SCHEDULER_APP;
    if (!session) session = open_session(NULL);
    if (session && !session->connection.table && !tried) {
        connect_or_warn(session);
        enroll_all(session);
    }
    char line[sizeof wanted.fields + 32];
    XsReply reply;
    snprintf(line, sizeof line, "{%s\"op\":\"scope\"}\n", wanted.fields);
    bool answered = session && ask(session, line, &reply);
    bool refused = answered && xs_reply_text(&reply, "error");
    if (!refused) scope = wanted;
    if (answered && !refused) pass_on_warning(&reply);
    if (refused && !wants_server(session)) disconnect(session);
    return refused ? XS_SCOPE_UNKNOWN_POLICY : answered ? XS_SCOPE_SET : XS_SCOPE_NO_SERVER;
}

XsScopeResult xs_set_scheduler(XsScheduler scheduler, const char *policy) {
    int saved = errno;
    pthread_mutex_lock(&lock);
    XsScopeResult result = change_scope(make_scope(scheduler, policy));
    pthread_mutex_unlock(&lock);
    errno = saved;
    return result;
}

XsScheduler xs_scheduler(void) {
    pthread_mutex_lock(&lock);
    XsScheduler scheduler = present_scheduler();
    pthread_mutex_unlock(&lock);
    return scheduler;
}

bool xs_auto_queues(void) {
    const char *setting = getenv("XSCHED_AUTO_XQUEUE");
    return !setting || (strcasecmp(setting, "OFF") != 0 && strcmp(setting, "0") != 0);
}
