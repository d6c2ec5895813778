#include "state.h"

#include "ranks/accounts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long a new queue waits for its rank, if nothing tells what that will be and others have work
 * on its device.
 * A server answers in under a millisecond, unless it is short of CPU. */
#define UNRANKED_WAIT_NS (100 * XS_MS)
enum { SIBLINGS_SEARCHED = 16 };

#define NAME_OF(constant, name, ...) #name,
const char *const XS_HINT_NAMES[] = {XS_HINTS(NAME_OF)};

/* ---- Until the server answers ---- */

/* A queue that the server has ranked as it will this one. */
static XsMember *find_alike(XsSession *session, XsMember *member) {
    XsMember *sibling = TAILQ_FIRST(&session->members);
    for (int count = 0; sibling && sibling->id && count < SIBLINGS_SEARCHED; count++) {
        if (!sibling->has_own_hints && strcmp(sibling->device, member->device) == 0 &&
            XS_LOAD(sibling->own.report.thread_priority) == XS_NO_PRIORITY)
            return sibling;
        sibling = TAILQ_NEXT(sibling, siblings);
    }
    return NULL;
}

static XsVerdict expected_verdict(XsSession *session, XsMember *member) {
    XsVerdict verdict = XS_UNSCHEDULED_VERDICT;
    uint64_t now = xs_now_ns();
    XsMember *alike = find_alike(session, member);
    if (session->is_barred)
        return (XsVerdict){
            .company = XS_CONTESTED, .window_ns = XS_SHORT_WINDOW_NS, .recheck_ns = XS_FOREVER};
    if (alike) {
        XS_WITH_LOCK(&alike->lock,
                     verdict = xs_table_judge(session->table, alike->slot, &alike->survey, now, 0));
        verdict.behind = NULL;
        verdict.recheck_ns = XS_FOREVER;
        return verdict;
    }
    uint32_t used = XS_LOAD(session->table->slots_used);
    for (uint32_t index = 0; index < XS_MIN(used, XS_MAX_QUEUES) && verdict.may_launch; index++) {
        XsSlot *other = &session->table->slots[index];
        bool is_beside = XS_LOAD(other->report.device_hash) == member->own.report.device_hash;
        if (!is_beside || !XS_LOAD(other->domain)) continue;
        verdict.company = XS_CONTESTED;
        verdict.window_ns = XS_SHORT_WINDOW_NS;
        if (now < XS_LOAD(other->ready_until_ns) && now < member->born_ns + UNRANKED_WAIT_NS)
            verdict.may_launch = false;
    }
    return verdict;
}

static void set_verdict(XsMember *member, XsVerdict verdict) {
    XS_LOCKED(&member->lock);
    bool is_news = verdict.may_launch != member->without_slot.may_launch ||
                   verdict.company != member->without_slot.company;
    member->without_slot = verdict;
    if (is_news) xs_futex_bump(&member->own.wake);
}

void xs_judge_meanwhile(XsSession *session, XsMember *member) {
    if (member->joining) set_verdict(member, expected_verdict(session, member));
}

/* ---- Queues ---- */

static bool gives_slot(const XsReply *reply) {
    return reply && !reply->refused && reply->slot < XS_MAX_QUEUES;
}

static void take_slot(XsSession *session, void *subject, const XsReply *reply) {
    XsMember *member = subject;
    member->joining = NULL;
    if (gives_slot(reply)) {
        XS_WITH_LOCK(&member->lock,
                     xs_member_attach(member, session->table, reply->slot, reply->id));
        TAILQ_REMOVE(&session->members, member, siblings);
        TAILQ_INSERT_HEAD(&session->members, member, siblings);
    } else if (reply) {
        xs_fall_back(XS_FALLBACK_QUEUE_REFUSED, "a queue runs unscheduled: %s", reply->note);
    }
    set_verdict(member, XS_UNSCHEDULED_VERDICT);
}

void xs_enrol(XsSession *session, XsMember *member) {
    char hints[XS_HINT_COUNT * 48] = "", *end = hints;
    pthread_mutex_lock(&member->lock);
    for (int hint = 0; hint < XS_HINT_COUNT; hint++)
        if (member->own.hints[hint] != XS_NO_HINT)
            end += sprintf(end, ",\"%s\":%" PRId64, XS_HINT_NAMES[hint], member->own.hints[hint]);
    pthread_mutex_unlock(&member->lock);
    member->joining =
        xs_tell(session, take_slot, member,
                "{\"op\":\"add\",\"max_level\":%d,\"driver_priority\":%d,\"born_ns\":%" PRIu64
                ",\"platform\":%s,\"device\":%s,\"hints\":{%s}}\n",
                member->max_level, member->driver_priority, member->born_ns,
                xs_quote(member->platform, SIZE_MAX).text, xs_quote(member->device, SIZE_MAX).text,
                *hints ? hints + 1 : "");
}

static void give_slot_back(XsSession *session, uint64_t id) {
    xs_tell(session, NULL, NULL, "{\"op\":\"remove\",\"queue\":%" PRIu64 "}\n", id);
}

/* The queue ended before its slot came. What it did is still to be counted. */
static void report_and_leave(XsSession *session, void *report, const XsReply *reply) {
    if (gives_slot(reply)) {
        if (report) xs_report_copy(&session->table->slots[reply->slot].report, report);
        give_slot_back(session, reply->id);
    }
    free(report);
}

void xs_unenrol(XsSession *session, XsMember *member) {
    if (member->joining) {
        XsReport *report = malloc(sizeof *report);
        if (report) *report = member->own.report;
        if (xs_withdraw(session, member->joining, report_and_leave, report)) free(report);
    } else if (member->id) {
        give_slot_back(session, member->id);
    }
}

/* ---- Accounts ---- */

/* An account that is refused is still counted and capped here. */
static void take_place(XsSession *session, void *account, const XsReply *reply) {
    if (!reply) return;
    bool has_place = !reply->refused && reply->slot < XS_MAX_ACCOUNTS;
    xs_account_attach(account, has_place ? &session->table->accounts[reply->slot] : NULL,
                      reply->id);
}

void xs_enrol_accounts(XsSession *session) {
    for (XsOwnAccount *account; session->channel && (account = xs_accounts_take_untold());)
        xs_tell(
            session, take_place, account, "{\"op\":\"account\",\"platform\":%s,\"device\":%s}\n",
            xs_quote(account->platform, SIZE_MAX).text, xs_quote(account->device, SIZE_MAX).text);
}

/* ---- Leaving ---- */

void xs_leave_server(XsSession *session) {
    XsMember *member;
    TAILQ_FOREACH(member, &session->members, siblings) {
        XS_LOCKED(&member->lock);
        xs_member_renew(member, xs_now_ns()); /* which reads its hints, for the next server */
        xs_member_detach(member);
    }
    if (!session->socket) {
        xs_count_fallbacks_in(NULL);
        xs_accounts_detach();
    }
    xs_channel_close(session);
}
