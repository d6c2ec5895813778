#include "state.h"

#include "ranks/accounts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* So few that the socket always has room for them. The rest wait here, where a queue that ends
 * first can take its request back. */
enum { MOST_UNANSWERED = 32 };

struct XsRequest {
    char *line; /* NULL once it is sent */
    XsOnReply *on_reply;
    void *subject;
    TAILQ_ENTRY(XsRequest) others;
};

/* Its reader frees it, since only that knows when the descriptor is no longer in use. */
struct XsChannel {
    XsSession *session; /* NULL once it is closed */
    XsConnection connection;
    TAILQ_HEAD(, XsRequest) sent, unsent;
    unsigned unanswered;
    XsPatience patience;
    bool is_broken;
};

pthread_mutex_t xs_sessions_lock = PTHREAD_MUTEX_INITIALIZER;

void xs_note_progress(XsSession *session) {
    if (session->waiters) xs_futex_bump(&session->progress);
}

void xs_await_progress(XsSession *session, uint64_t until_ns) {
    uint32_t seen = XS_LOAD(session->progress);
    session->waiters++;
    pthread_mutex_unlock(&xs_sessions_lock);
    xs_futex_wait(&session->progress, seen, until_ns);
    pthread_mutex_lock(&xs_sessions_lock);
    /* A private scheduler's keeper may have stayed only for us. */
    if (!--session->waiters && session->socket && !session->channel)
        xs_futex_bump(&session->leases.wake);
}

/* The keeper does the rest. */
static void note_breakage(XsChannel *channel) {
    channel->is_broken = true;
    xs_futex_bump(&channel->session->leases.wake);
}

/* ---- Requests ---- */

static void send_what_fits(XsChannel *channel) {
    XsRequest *request;
    while (!channel->is_broken && channel->unanswered < MOST_UNANSWERED &&
           (request = TAILQ_FIRST(&channel->unsent))) {
        if (!xs_send(&channel->connection, request->line)) return note_breakage(channel);
        if (!channel->unanswered++) channel->patience = xs_patience();
        free(request->line);
        request->line = NULL;
        TAILQ_REMOVE(&channel->unsent, request, others);
        TAILQ_INSERT_TAIL(&channel->sent, request, others);
    }
}

static XsRequest *tell(XsSession *session, XsOnReply *on_reply, void *subject, const char *format,
                       va_list arguments) {
    XsChannel *channel = session->channel;
    if (!channel) return NULL;
    XsRequest *request = malloc(sizeof *request);
    if (!request || vasprintf(&request->line, format, arguments) < 0) {
        free(request);
        note_breakage(channel); /* the next connection tells the server everything anew */
        return NULL;
    }
    request->on_reply = on_reply;
    request->subject = subject;
    TAILQ_INSERT_TAIL(&channel->unsent, request, others);
    send_what_fits(channel);
    xs_leases_rouse(&session->leases); /* the keeper watches for an answer that does not come */
    return request;
}

XsRequest *xs_tell(XsSession *session, XsOnReply *on_reply, void *subject, const char *format,
                   ...) {
    va_list arguments;
    va_start(arguments, format);
    XsRequest *request = tell(session, on_reply, subject, format, arguments);
    va_end(arguments);
    return request;
}

bool xs_withdraw(XsSession *session, XsRequest *request, XsOnReply *on_reply, void *subject) {
    request->on_reply = on_reply;
    request->subject = subject;
    if (!request->line) return false;
    TAILQ_REMOVE(&session->channel->unsent, request, others);
    free(request->line);
    free(request);
    return true;
}

typedef struct {
    XsReply *reply;
    bool is_over, is_answered;
} Question;

static void note_answer(XsSession *session, void *subject, const XsReply *reply) {
    Question *question = subject;
    if (reply) *question->reply = *reply;
    question->is_answered = reply != NULL;
    question->is_over = true;
}

bool xs_ask(XsSession *session, XsReply *reply, const char *format, ...) {
    Question question = {.reply = reply};
    va_list arguments;
    va_start(arguments, format);
    question.is_over = !tell(session, note_answer, &question, format, arguments);
    va_end(arguments);
    while (!question.is_over) xs_await_progress(session, XS_FOREVER);
    return question.is_answered;
}

/* ---- Answers ---- */

static void finish(XsSession *session, XsRequest *request, const XsReply *reply) {
    if (request->on_reply) request->on_reply(session, request->subject, reply);
    free(request->line);
    free(request);
    xs_note_progress(session);
}

static void heed(XsSession *session, const XsReply *reply) {
    session->is_barred = reply->terms.is_barred;
    session->is_background = reply->terms.is_background;
    if (!session->socket) xs_accounts_set_terms(session->table, &reply->terms);
    if (*reply->note && !reply->refused) xs_warn("%s", reply->note);
}

void xs_channel_take_replies(XsSession *session) {
    XsChannel *channel = session->channel;
    /* A bounded number, so that a server that never pauses cannot keep the lock from others. */
    for (int count = 0; channel && !channel->is_broken && count < 4 * MOST_UNANSWERED; count++) {
        XsReply reply;
        XsReceipt receipt = xs_receive(&channel->connection, &reply);
        if (receipt == XS_NOTHING_YET) break;
        XsRequest *request = TAILQ_FIRST(&channel->sent);
        if (receipt != XS_RECEIVED || !(request || reply.is_notice)) return note_breakage(channel);
        heed(session, &reply);
        if (reply.is_notice) continue;
        TAILQ_REMOVE(&channel->sent, request, others);
        channel->unanswered--;
        channel->patience = xs_patience();
        finish(session, request, &reply);
    }
    if (channel) send_what_fits(channel);
}

XsChannelState xs_channel_state(XsSession *session) {
    XsChannel *channel = session->channel;
    if (channel->is_broken) return XS_BROKEN;
    if (!channel->unanswered) return XS_QUIET;
    return xs_is_overdue(&channel->connection, &channel->patience) ? XS_OVERDUE : XS_EXPECTING;
}

/* It sleeps in recv and not in poll, which would go by the descriptor's number even after the
 * program has closed that. The server ends such a connection when it gets the next one. */
static void *read_replies(void *argument) {
    XsChannel *channel = argument;
    XS_LOCKED(&xs_sessions_lock);
    while (channel->session && !channel->is_broken) {
        int fd = channel->connection.fd;
        pthread_mutex_unlock(&xs_sessions_lock);
        recv(fd, &(char){0}, 1, MSG_PEEK);
        pthread_mutex_lock(&xs_sessions_lock);
        if (channel->session) xs_channel_take_replies(channel->session);
    }
    while (channel->session) xs_await_progress(channel->session, XS_FOREVER);
    xs_disconnect(&channel->connection);
    free(channel);
    return NULL;
}

/* ---- Life ---- */

bool xs_channel_open(XsSession *session, XsConnection *connection, const XsReply *welcome) {
    XsChannel *channel = calloc(1, sizeof *channel);
    if (!channel || !xs_start_thread("xsched-replies", read_replies, channel)) {
        free(channel);
        xs_disconnect(connection);
        return false;
    }
    channel->session = session;
    channel->connection = *connection;
    TAILQ_INIT(&channel->sent);
    TAILQ_INIT(&channel->unsent);
    session->channel = channel;
    session->table = connection->table;
    heed(session, welcome);
    return true;
}

void xs_channel_close(XsSession *session) {
    XsChannel *channel = session->channel;
    if (!channel) return;
    session->channel = NULL;
    session->table = NULL;
    channel->session = NULL;
    xs_hang_up(&channel->connection);
    TAILQ_CONCAT(&channel->sent, &channel->unsent, others);
    for (XsRequest *request; (request = TAILQ_FIRST(&channel->sent));) {
        TAILQ_REMOVE(&channel->sent, request, others);
        finish(session, request, NULL);
    }
    xs_note_progress(session);
}

void xs_channel_forget(XsSession *session) {
    XsChannel *channel = session->channel;
    if (!channel) return;
    xs_disconnect(&channel->connection);
    TAILQ_CONCAT(&channel->sent, &channel->unsent, others);
    for (XsRequest *request; (request = TAILQ_FIRST(&channel->sent)); free(request)) {
        TAILQ_REMOVE(&channel->sent, request, others);
        free(request->line);
    }
    free(channel);
}
