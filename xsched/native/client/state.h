/* What the files of this folder share about a session: a process's dealings with one server.
 *
 *   session.c    the engine's way in: join, leave and hint
 *   caps.c       the allocations' way in
 *   background.c whether a platform should ask its driver for low priority
 *   rooms.c      the swappers' way in
 *   scope.c      the program's choice of scheduler
 *   sessions.c   the list of sessions, through a fork and an exit
 *   keeper.c     the thread that renews leases, and finds a server when there is none
 *   enrolment.c  telling the server of queues and accounts, and taking their places in its table
 *   channel.c    requests on their way, and the thread that reads the answers
 *   connection.c, start.c    the socket, and where it is
 *
 * Each uses only those below it. xs_sessions_lock guards all that is declared here. Nobody holds it
 * while waiting for a server, so any thread may take it. It comes before a member's lock.
 */
#pragma once
#include "connection.h"
#include "ranks/member.h"
#include "scope.h"

typedef struct XsChannel XsChannel;
typedef struct XsRequest XsRequest;

struct XsSession {
    char *socket;                  /* NULL for the process's server */
    XsChannel *channel;            /* NULL while there is no server */
    XsTable *table;                /* the channel's */
    bool is_barred, is_background; /* see XsTerms */
    bool is_awaited;               /* some thread waits for the keeper's next try at connecting */
    XsFallback failure;            /* why it has no server, so that each outage counts once */
    uint32_t progress; /* a futex that changes with each answer, and each try at connecting */
    unsigned waiters;
    TAILQ_HEAD(, XsMember) members; /* those with a slot come first, the newest of them in front */
    XsLeases leases;
    LIST_ENTRY(XsSession) others;
};

extern pthread_mutex_t xs_sessions_lock;

/* ---- channel.c ---- */

/* `reply` is NULL if the connection ended first. */
typedef void XsOnReply(XsSession *session, void *subject, const XsReply *reply);

/* Takes the connection over, or closes it if there is no memory or thread to be had. */
bool xs_channel_open(XsSession *session, XsConnection *connection, const XsReply *welcome);
/* Nothing may point into the table any more. */
void xs_channel_close(XsSession *session);
/* In a forked child, where it is the parent's. */
void xs_channel_forget(XsSession *session);
/* Reads what has arrived, without waiting. */
void xs_channel_take_replies(XsSession *session);
typedef enum { XS_QUIET, XS_EXPECTING, XS_OVERDUE, XS_BROKEN } XsChannelState;
XsChannelState xs_channel_state(XsSession *session);

/* Does not wait. `on_reply` may be NULL. Returns NULL, and never calls it, if there is no server.
 */
XsRequest *xs_tell(XsSession *session, XsOnReply *on_reply, void *subject, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Takes a request back. If it has been sent, its answer goes to `on_reply` instead, and this
 * returns false. */
bool xs_withdraw(XsSession *session, XsRequest *request, XsOnReply *on_reply, void *subject);
/* These two let go of the lock while they wait. A refusal's note is the caller's to pass on. */
bool xs_ask(XsSession *session, XsReply *reply, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void xs_await_progress(XsSession *session, uint64_t until_ns);
void xs_note_progress(XsSession *session);

/* ---- enrolment.c ---- */

extern const char *const XS_HINT_NAMES[];
/* Asks for the member's slot, and does not wait. */
void xs_enrol(XsSession *session, XsMember *member);
/* Gives a member whose slot is on its way the verdict that it can expect there. */
void xs_judge_meanwhile(XsSession *session, XsMember *member);
void xs_unenrol(XsSession *session, XsMember *member);
void xs_enrol_accounts(XsSession *session);
/* Takes everything out of the table, so that every hold lapses, and closes the channel. */
void xs_leave_server(XsSession *session);

/* ---- keeper.c ---- */

/* What the program chose with xs_set_scheduler, as the server is told it. */
typedef struct {
    XsScheduler scheduler;
    char fields[512]; /* empty until it chooses */
} XsScope;
extern XsScope xs_scope;
XsScheduler xs_present_scheduler(void);
bool xs_start_keeper(XsSession *session);
/* Has the keeper connect now, starting a server if need be, and waits to see how that went. */
void xs_connect_now(XsSession *session);

/* ---- sessions.c ---- */

extern LIST_HEAD(XsSessions, XsSession) xs_sessions;
XsSession *xs_find_session(const char *socket);
/* Opens it if need be, and waits for its first try at connecting: until then, nobody knows whether
 * the program is to be held or capped. NULL if there is no memory or thread to be had. */
XsSession *xs_open_session(const char *socket);
