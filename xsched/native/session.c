#include "session.h"

#include "connection.h"
#include "host.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { TICK_MS = 50, TICKS_TO_RECONNECT = 5, TICKS_TO_REFRESH = 20 };

static const char *const HINT_NAMES[XS_HINT_COUNT] = {
    "priority",  "utilization",  "timeslice_us",      "deadline_us",
    "laxity_us", "lax_priority", "critical_priority", "k",
};

struct XsSession {
    char *socket; /* NULL for the process's server */
    XsConnection connection;
    XsMember *members;
    bool warned_of_refusal;
    XsSession *next;
};

/* Guards every session. It comes before a member's lock, and is never taken on the launch path. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static XsSession *sessions;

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

/* Returns whether any queue is being held. */
static bool renew_leases(XsSession *session) {
    bool intact = xs_is_connected(&session->connection), held = false;
    for (XsMember *member = session->members; member && intact; member = member->next) {
        pthread_mutex_lock(&member->lock);
        intact = xs_member_renew(member, xs_now_ns());
        held |= member->own.awaits == XS_AWAITS_TURN;
        pthread_mutex_unlock(&member->lock);
    }
    if (!intact) disconnect(session);
    return held;
}

static void reconnect(XsSession *session) {
    XsConnection fresh;
    XsReply reply;
    bool absent;
    pthread_mutex_unlock(&lock); /* a stopped server must not stall the program's own threads */
    bool failed = xs_connect(&fresh, session->socket, &reply, &absent);
    pthread_mutex_lock(&lock);
    if (failed) return;
    session->connection = fresh;
    for (XsMember *member = session->members; member; member = member->next)
        enroll(session, member);
}

static void *keep(void *argument) {
    XsSession *session = argument;
    XsReply reply;
    for (unsigned tick = 1;; tick++) {
        usleep(TICK_MS * 1000);
        pthread_mutex_lock(&lock);
        if (session->connection.table) {
            /* Have the ranks written again, in case it is a scribble that holds us. */
            if (renew_leases(session) && tick % TICKS_TO_REFRESH == 0)
                ask(session, "{\"op\":\"refresh\"}\n", &reply);
        } else if (!session->members) {
            break;
        } else if (tick % TICKS_TO_RECONNECT == 0) {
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

static XsSession *open_session(const char *socket) {
    XsSession *session = calloc(1, sizeof *session);
    if (!session || !xs_start_thread("xsched-keeper", keep, session)) {
        xs_warn("running unscheduled: cannot start a thread");
        free(session);
        return NULL;
    }
    session->socket = socket ? strdup(socket) : NULL;
    session->next = sessions;
    sessions = session;

    XsReply reply;
    bool absent;
    const char *why = xs_connect(&session->connection, socket, &reply, &absent);
    if (why && absent && !socket && xs_spawn_server())
        why = xs_connect(&session->connection, socket, &reply, &absent);
    if (why)
        xs_warn("running unscheduled: %s%s", why, absent ? "; start `xsched server`" : "");
    else
        pass_on_warning(&reply);
    return session;
}

static bool same_socket(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

void xs_session_join(XsMember *member, const char *socket) {
    const char *scheduler = getenv("XSCHED_SCHEDULER");
    if (!socket && scheduler && strcasecmp(scheduler, "APP") == 0) return;
    pthread_mutex_lock(&lock);
    XsSession *session = sessions;
    while (session && !same_socket(session->socket, socket)) session = session->next;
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
