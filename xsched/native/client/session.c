#include "session.h"

#include "state.h"

#include <inttypes.h>

/* What every queue starts with. 0 is no hint: those that are given this way are positive. */
static int64_t process_hints[XS_HINT_COUNT];

void xs_session_join(XsMember *member, const char *socket) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = member->session = xs_open_session(socket);
    if (!session) return;
    member->born_ns = xs_now_ns();
    pthread_mutex_lock(&member->lock);
    for (int hint = 0; hint < XS_HINT_COUNT; hint++)
        member->own.hints[hint] = process_hints[hint] ?: member->own.hints[hint];
    member->lease.list = &session->leases;
    xs_lease_take(&member->lease); /* it may have work already */
    pthread_mutex_unlock(&member->lock);
    if (TAILQ_EMPTY(&session->members) && !session->channel) xs_futex_bump(&session->leases.wake);
    TAILQ_INSERT_TAIL(&session->members, member, siblings);
    xs_channel_take_replies(session); /* the process may just have been suspended */
    xs_enrol(session, member);
    xs_judge_meanwhile(session, member);
}

void xs_session_leave(XsMember *member) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = member->session;
    if (!session) return;
    XS_WITH_LOCK(&member->lock, xs_lease_give_up(&member->lease));
    TAILQ_REMOVE(&session->members, member, siblings);
    xs_unenrol(session, member);
    /* Before the sessions' lock is free, since the table may then be unmapped. */
    XS_WITH_LOCK(&member->lock, xs_member_detach(member));
    member->session = NULL;
    if (TAILQ_EMPTY(&session->members) && !session->channel) xs_futex_bump(&session->leases.wake);
}

static void await_slot(XsMember *member) {
    while (member->joining) xs_await_progress(member->session, XS_FOREVER);
}

void xs_session_await(XsMember *member) {
    XS_LOCKED(&xs_sessions_lock);
    await_slot(member);
}

static void keep_hint(XsMember *member, XsHint hint, int64_t value) {
    XS_WITH_LOCK(&member->lock, member->own.hints[hint] = value);
}

bool xs_session_hint(XsMember *member, XsHint hint, int64_t value) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_sessions_lock);
    await_slot(member);
    member->has_own_hints = true;
    XsReply reply;
    bool answered = member->id && xs_ask(member->session, &reply,
                                         "{\"op\":\"hint\",\"queue\":%" PRIu64
                                         ",\"hints\":{\"%s\":%" PRId64 "}}\n",
                                         member->id, XS_HINT_NAMES[hint], value);
    if (answered && reply.refused)
        xs_warn("%s", reply.note);
    else
        keep_hint(member, hint, value);
    return answered && !reply.refused;
}

bool xs_session_hint_all(XsHint hint, int64_t value) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_sessions_lock);
    bool all_told = true;
    process_hints[hint] = value;
    XsSession *session;
    LIST_FOREACH(session, &xs_sessions, others) {
        if (TAILQ_EMPTY(&session->members)) continue;
        XsReply reply;
        bool answered =
            xs_ask(session, &reply, "{\"op\":\"hint_all\",\"hints\":{\"%s\":%" PRId64 "}}\n",
                   XS_HINT_NAMES[hint], value);
        all_told &= answered && !reply.refused;
        if (answered && reply.refused) {
            xs_warn("%s", reply.note);
            continue;
        }
        XsMember *member;
        TAILQ_FOREACH(member, &session->members, siblings) keep_hint(member, hint, value);
    }
    return all_told;
}
