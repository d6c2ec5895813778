/* One queue's place in a rank table, and all that the queue publishes there.
 *
 * The truth is kept here, in private memory, so that it survives a change of server or a scribble.
 * Call everything but init with `lock` held.
 */
#pragma once
#include "frames.h"
#include "leases.h"
#include "limits.h"
#include "outsiders.h"
#include "pauses.h"
#include "verdict.h"

#include <xsched/shim/queue.h>

typedef struct XsSession XsSession;
#define XS_UNSCHEDULED_VERDICT                                                                     \
    ((XsVerdict){.may_launch = true, .window_ns = XS_FOREVER, .recheck_ns = XS_FOREVER})

typedef struct XsMember {
    pthread_mutex_t lock;
    XsTable *table; /* NULL while unscheduled */
    XsSlot *slot;   /* then &own */
    XsSlot own;     /* its report and hints are always current */
    uint64_t id;
    bool ready, expects_work;
    uint64_t idle_since_ns, linger_ns, fixed_linger_ns;
    uint64_t keep_ns;
    XsPauses pauses;
    XsSurvey survey;
    XsTally tally;
    XsFrames frames;
    XsOutsiders outsiders;
    bool has_idle_workers, is_past_limit;
    bool was_delayed;    /* its latest work, perhaps by others */
    uint64_t charged_ns; /* of its busy time, to its limits and its frames */
    bool is_active;
    uint64_t barred_ns;        /* when it was last found suspended, or held by its policy */
    uint32_t why_held, behind; /* from the last verdict */
    const char *kernel;        /* the name of what is running, if it has one */
    XsEvent traced;
    XsVerdict without_slot; /* its verdict while it has no table */
    XsLease lease;

    /* The session's, under its lock. */
    char platform[32], device[160];
    int max_level, driver_priority;
    uint64_t born_ns; /* by which the server knows the queue again after a lost connection */
    XsSession *session;
    struct XsRequest *joining; /* the request for its slot, until that is answered */
    bool has_own_hints;
    TAILQ_ENTRY(XsMember) siblings;
} XsMember;

void xs_member_init(XsMember *member, const char *platform, const char *device, int max_level);
void xs_member_attach(XsMember *member, XsTable *table, uint32_t slot, uint64_t id);
void xs_member_detach(XsMember *member);
/* Renews the lease, and mends what a neighbour overwrote, unless the slot is no longer ours. */
void xs_member_renew(XsMember *member, uint64_t now);
/* A word at a time, since other queues read from the table meanwhile. */
void xs_report_copy(XsReport *shared, const XsReport *own);

/* Returns the length of the pause if the queue became ready again while lingering, else 0. */
uint64_t xs_member_set_ready(XsMember *member, bool ready, uint64_t now);
/* The queue has been idle for a while, so others need not scan its slot. */
void xs_member_rest(XsMember *member);
void xs_member_expect_work(XsMember *member, uint64_t now);
void xs_member_set_awaits(XsMember *member, uint8_t awaits);
void xs_member_set_thread_priority(XsMember *member, int priority);
void xs_member_set_waits_for(XsMember *member, uint16_t slot_plus_one);
void xs_member_wake_others(XsMember *member, uint64_t effective_ns);
/* Call when the stopwatches have been set. Records a change of state while someone is tracing. */
void xs_member_trace(XsMember *member, uint64_t now);
/* While tracing, ends the present run under this name. Commands may have joined since it began. */
void xs_member_rename_run(XsMember *member, const char *kernel);

/* ---- judging.c ---- */

/* `length_ns` is for how long what the queue would launch could not be stopped; 0 if unknown. */
XsVerdict xs_member_judge(XsMember *member, uint64_t now, uint64_t length_ns);
/* Call when the stopwatches have been set. `has_completed` says that a command has just ended. */
void xs_member_charge(XsMember *member, bool has_completed, uint64_t now);
/* Work has ended. Returns the time to learn from, less what others may have taken; or 0. */
uint64_t xs_member_discount_delay(XsMember *member, uint64_t elapsed_ns, uint64_t expected_ns,
                                  uint64_t now);
void xs_member_end_frame(XsMember *member, bool was_shown, uint64_t now);

/* ---- table.c ---- */

/* Reading a hint that fails its check leaves `value` as it was. */
void xs_table_read_hint(XsSlot *slot, XsHint hint, int64_t *value);
void xs_table_trace(XsTable *table, XsEvent event);

#define XS_WITH_LOCK(mutex, action) (pthread_mutex_lock(mutex), action, pthread_mutex_unlock(mutex))

/* Sets a field of the report, here and in the table. */
#define XS_REPORT(member, field, value)                                                            \
    do {                                                                                           \
        XS_STORE((member)->own.report.field, (value));                                             \
        XS_STORE((member)->slot->report.field, (member)->own.report.field);                        \
    } while (0)
