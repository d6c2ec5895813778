#include "session.h"

#include "connection.h"
#include "ranks/accounts.h"
#include "scope.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RENEW_MS = XS_LEASE_MS / 4, TICK_MS = 125, TICKS_TO_ASK = 2 };

#define NAME_OF(constant, name, ...) #name,
static const char *const HINT_NAMES[] = {XS_HINTS(NAME_OF)};

struct XsSession {
    char *socket; /* NULL for the process's server */
    XsConnection connection;
    XsFallback failure; /* why it has no server, so that each outage counts once */
    size_t member_count;
    XsSession *next;
};

/* `lock` guards the sessions and is held across requests, so the launch path never takes it.
 * `roster` is all that renewing leases needs: a slow server must not make them lapse. Changing
 * the list of members takes both. The order is `lock`, `roster`, then a member's own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, roster = PTHREAD_MUTEX_INITIALIZER;
static XsSession *sessions;
static XsMember *members;
static bool renewing;
#define EACH_MEMBER(member, owner)                                                                 \
    for (XsMember *member = members; member; member = member->next)                                \
        if (member->session == (owner))

/* What the program chose with xs_set_scheduler, as the server is told it. */
typedef struct {
    XsScheduler scheduler;
    char fields[512]; /* empty until it chooses */
} Scope;
static Scope scope;
/* What every queue starts with. 0 is no hint: those that are given this way are positive. */
static int64_t process_hints[XS_HINT_COUNT];

static XsScheduler present_scheduler(void) {
    if (*scope.fields) return scope.scheduler;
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
    EACH_MEMBER(member, session) XS_WITH_LOCK(&member->lock, xs_member_detach(member));
    if (!session->socket) xs_count_fallbacks_in(NULL), xs_accounts_detach();
    xs_disconnect(&session->connection);
}

static void note_failure(XsSession *session, XsFallback kind, const char *why, const char *cure) {
    if (kind && kind != session->failure)
        xs_fall_back(kind, "running unscheduled: %s%s", why, cure);
    session->failure = kind;
}

/* Passes on a warning. A refusal's note is the caller's. */
static bool ask(XsSession *session, XsReply *reply, const char *format, ...) {
    if (!session || !session->connection.table) return false;
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    XsTable *table = session->connection.table;
    uint32_t caps_seen = XS_LOAD(table->caps_changed);
    if (xs_request(&session->connection, line, reply)) {
        if (!session->socket) xs_accounts_set_cap(table, caps_seen, reply->memory_cap);
        if (*reply->note && !reply->refused) xs_warn("%s", reply->note);
        return true;
    }
    if (xs_is_connected(&session->connection))
        note_failure(session, XS_FALLBACK_SLOW_SERVER, "the server does not answer", "");
    disconnect(session);
    return false;
}

static void enroll(XsSession *session, XsMember *member) {
    char hints[XS_HINT_COUNT * 48] = "", *end = hints;
    pthread_mutex_lock(&member->lock);
    for (int hint = 0; hint < XS_HINT_COUNT; hint++)
        if (member->own.hints[hint] != XS_NO_HINT)
            end += sprintf(end, ",\"%s\":%" PRId64, HINT_NAMES[hint], member->own.hints[hint]);
    pthread_mutex_unlock(&member->lock);
    XsReply reply;
    if (!ask(session, &reply,
             "{\"op\":\"add\",\"max_level\":%d,\"born_ns\":%" PRIu64
             ",\"platform\":%s,\"device\":%s,\"hints\":{%s}}\n",
             member->max_level, member->born_ns, xs_quote(member->platform, SIZE_MAX).text,
             xs_quote(member->device, SIZE_MAX).text, *hints ? hints + 1 : ""))
        return;
    XsTable *table = session->connection.table;
    if (reply.refused || reply.slot >= XS_MAX_QUEUES)
        xs_fall_back(XS_FALLBACK_QUEUE_REFUSED, "a queue runs unscheduled: %s", reply.note);
    else
        XS_WITH_LOCK(&member->lock, xs_member_attach(member, table, reply.slot, reply.id));
}

/* An account that is refused is still counted and capped here. */
static void enroll_accounts(XsSession *session) {
    XsOwnAccount *account;
    XsReply reply;
    while (session->connection.table && (account = xs_accounts_take_untold()))
        if (ask(session, &reply, "{\"op\":\"account\",\"platform\":%s,\"device\":%s}\n",
                xs_quote(account->platform, SIZE_MAX).text,
                xs_quote(account->device, SIZE_MAX).text) &&
            !reply.refused && reply.slot < XS_MAX_ACCOUNTS)
            xs_account_attach(account, &session->connection.table->accounts[reply.slot], reply.id);
}

static void adopt(XsSession *session, XsConnection connection, uint64_t memory_cap) {
    session->connection = connection;
    session->connection.waits_for_ever = false;
    if (!session->socket) {
        xs_count_fallbacks_in(connection.table);
        /* The cap may have changed before we had the table, so it counts as out of date. */
        xs_accounts_set_cap(connection.table, ~XS_LOAD(connection.table->caps_changed), memory_cap);
        enroll_accounts(session);
    }
    EACH_MEMBER(member, session) enroll(session, member);
}

/* On the program's own thread. */
static void connect_first(XsSession *session) {
    XsConnection fresh = {.fd = -1};
    XsReply reply;
    const char *cure = "";
    XsFallback kind = xs_connect(&fresh, session->socket, greeting_of(session), &reply);
    if (kind == XS_FALLBACK_NO_SERVER && !session->socket) {
        cure = xs_start_server();
        kind = xs_connect(&fresh, NULL, greeting_of(session), &reply);
    }
    note_failure(session, kind, reply.note, kind == XS_FALLBACK_NO_SERVER ? cure : "");
    if (!kind && *reply.note) xs_warn("%s", reply.note);
    if (!kind) adopt(session, fresh, reply.memory_cap);
}

/* Waits as long as the server takes: giving up and asking again would only add to its load. */
static void reconnect(XsSession *session) {
    XsConnection fresh = {.fd = -1, .waits_for_ever = true};
    XsReply reply;
    char greeting[sizeof scope.fields];
    strcpy(greeting, greeting_of(session));
    pthread_mutex_unlock(&lock);
    XsFallback kind = xs_connect(&fresh, session->socket, greeting, &reply);
    pthread_mutex_lock(&lock);
    if (session->connection.table || strcmp(greeting, greeting_of(session)) != 0)
        return xs_disconnect(&fresh); /* the program chose a scheduler meanwhile */
    note_failure(session, kind, reply.note, "");
    if (!kind) adopt(session, fresh, reply.memory_cap);
}

static void *renew_leases(void *unused) {
    for (;; usleep(RENEW_MS * 1000)) {
        XS_LOCKED(&roster);
        for (XsMember *member = members; member; member = member->next)
            XS_WITH_LOCK(&member->lock, xs_member_renew(member, xs_now_ns()));
    }
    return unused;
}

/* Returns whether any queue is held by a rank that will not soon lapse by itself. */
static bool inspect(XsSession *session) {
    bool intact = xs_is_connected(&session->connection), held = false;
    EACH_MEMBER(member, session) {
        XS_LOCKED(&member->lock);
        intact &= XS_LOAD(member->slot->id) == member->id;
        bool lapses_soon = XS_LOAD(member->slot->expires_ns) - xs_now_ns() < 600 * XS_MS;
        held |= member->own.awaits == XS_AWAITS_TURN && !lapses_soon;
    }
    if (!session->socket) intact &= xs_accounts_renew();
    if (!intact) disconnect(session);
    return held;
}

/* Changes when the main thread's CPU priority does. */
static long cpu_priority_mark(void) {
    struct sched_param real_time = {0};
    pid_t pid = getpid();
    sched_getparam(pid, &real_time);
    return getpriority(PRIO_PROCESS, pid) + 64L * real_time.sched_priority +
           8192L * sched_getscheduler(pid);
}

static void close_session(XsSession *session) {
    XsSession **link = &sessions;
    while (*link != session) link = &(*link)->next;
    *link = session->next;
    xs_disconnect(&session->connection);
    free(session->socket);
    free(session);
}

static void *keep(void *argument) {
    XsSession *session = argument;
    long told_priority = LONG_MIN;
    for (unsigned tick = 1;; tick++) {
        struct pollfd hangup = {.events = POLLRDHUP}; /* a dead server's holds lapse at once */
        XS_WITH_LOCK(&lock, hangup.fd = session->connection.fd);
        poll(&hangup, 1, TICK_MS);
        long priority = cpu_priority_mark();
        XS_LOCKED(&lock);
        if (session->connection.table) {
            /* A held queue asks after the server. If that has stopped, the hold lapses, and if it
             * is a scribble that holds us, the ranks are written again. */
            if ((inspect(session) && tick % TICKS_TO_ASK == 0) || priority != told_priority)
                ask(session, &(XsReply){0}, "{\"op\":\"refresh\"}\n");
            told_priority = priority;
        } else if (!session->member_count && (session->socket || !xs_accounts_need_server())) {
            /* The process's own session stays, or else each new queue would wait and warn. */
            if (session->socket) return close_session(session), NULL;
        } else if (wants_server(session)) {
            reconnect(session);
        }
    }
}

/* A forked child has none of our threads, and its parent's slots are not its own. */
static void forget_sessions(void) {
    XS_KEEP_ERRNO;
    lock = roster = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (; members; members = members->next) {
        members->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        members->session = NULL;
        xs_member_detach(members);
    }
    while (sessions) close_session(sessions);
    renewing = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_sessions);
}

static XsSession *find_session(const char *socket) {
    XsSession *session = sessions;
    while (session && strcmp(session->socket ?: "", socket ?: "") != 0) session = session->next;
    return session;
}

static XsSession *open_session(const char *socket) {
    XsSession *session = calloc(1, sizeof *session);
    renewing = renewing || xs_start_thread("xsched-leases", renew_leases, NULL);
    if (!session || !renewing || !xs_start_thread("xsched-keeper", keep, session)) {
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "running unscheduled: cannot start a thread");
        free(session);
        return NULL;
    }
    *session = (XsSession){socket ? strdup(socket) : NULL, {.fd = -1}, .next = sessions};
    sessions = session;
    if (wants_server(session)) connect_first(session);
    return session;
}

void xs_session_join(XsMember *member, const char *socket) {
    XS_LOCKED(&lock);
    member->born_ns = xs_now_ns();
    for (int hint = 0; hint < XS_HINT_COUNT; hint++)
        member->own.hints[hint] = process_hints[hint] ?: member->own.hints[hint];
    if (!(member->session = find_session(socket) ?: open_session(socket))) return;
    member->session->member_count++;
    member->link = &members;
    if ((member->next = members)) members->link = &member->next;
    XS_WITH_LOCK(&roster, members = member);
    enroll(member->session, member);
}

void xs_session_leave(XsMember *member) {
    XS_LOCKED(&lock);
    if (!member->session) return;
    member->session->member_count--;
    XS_WITH_LOCK(&roster, *member->link = member->next);
    if (member->next) member->next->link = member->link;
    if (member->id)
        ask(member->session, &(XsReply){0}, "{\"op\":\"remove\",\"queue\":%" PRIu64 "}\n",
            member->id);
}

static bool give_hint(XsMember *member, XsHint hint, int64_t value) {
    XsReply reply;
    bool answered = member->id &&
                    ask(member->session, &reply,
                        "{\"op\":\"hint\",\"queue\":%" PRIu64 ",\"hints\":{\"%s\":%" PRId64 "}}\n",
                        member->id, HINT_NAMES[hint], value);
    if (answered && reply.refused)
        xs_warn("%s", reply.note);
    else
        XS_WITH_LOCK(&member->lock, member->own.hints[hint] = value);
    return answered && !reply.refused;
}

bool xs_session_hint(XsMember *member, XsHint hint, int64_t value) {
    XS_LOCKED(&lock);
    return give_hint(member, hint, value);
}

bool xs_session_hint_all(XsHint hint, int64_t value) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&lock);
    bool all_told = true;
    process_hints[hint] = value;
    for (XsMember *member = members; member; member = member->next)
        all_told &= give_hint(member, hint, value);
    return all_told;
}

void xs_session_ask_cap(void) {
    XS_LOCKED(&lock);
    XsSession *session = find_session(NULL);
    if (!session && present_scheduler() != XS_SCHEDULER_APP) session = open_session(NULL);
    uint64_t cap;
    if (!xs_accounts_cap(&cap) && !ask(session, &(XsReply){0}, "{\"op\":\"refresh\"}\n"))
        xs_accounts_settle_cap();
}

void xs_session_tell_accounts(void) {
    XS_LOCKED(&lock);
    XsSession *session = find_session(NULL);
    if (session) enroll_accounts(session);
}

bool xs_is_scheduling(void) {
    XS_LOCKED(&lock);
    XsSession *session = sessions;
    while (session && !session->connection.table) session = session->next;
    return session;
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
    if (session && !session->connection.table && !tried) connect_first(session);
    XsReply reply;
    bool answered = ask(session, &reply, "{%s\"op\":\"scope\"}\n", wanted.fields);
    bool refused = answered && reply.refused;
    if (!refused) scope = wanted;
    if (refused && !wants_server(session)) disconnect(session);
    return refused ? XS_SCOPE_UNKNOWN_POLICY : answered ? XS_SCOPE_SET : XS_SCOPE_NO_SERVER;
}

XsScopeResult xs_set_scheduler(XsScheduler scheduler, const char *policy) {
    static const char *const NAMES[] = {"APP", "LCL", "GLB"};
    XS_KEEP_ERRNO;
    Scope wanted = {.scheduler = scheduler};
    snprintf(wanted.fields, sizeof wanted.fields, "\"scheduler\":\"%s\",\"policy\":%.400s,",
             NAMES[scheduler], xs_quote(policy ?: "", 64).text);
    XS_LOCKED(&lock);
    return change_scope(wanted);
}

XsScheduler xs_scheduler(void) {
    XS_LOCKED(&lock);
    return present_scheduler();
}

bool xs_auto_queues(void) {
    const char *setting = getenv("XSCHED_AUTO_XQUEUE");
    return !setting || (strcasecmp(setting, "OFF") != 0 && strcmp(setting, "0") != 0);
}
