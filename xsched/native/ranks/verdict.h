/* The one rule that every queue applies: launch if fewer than `width` ready, unsuspended queues in
 * my domain rank better, and my rank is not "never". */
#pragma once
#include "host/host.h"
#include "table.h"

typedef enum {
    XS_ALONE,       /* no other job has a queue on the device, and nothing can hold this one */
    XS_UNCONTESTED, /* another job has, but none that could outrank it */
    XS_CONTESTED    /* it may have to give way at any moment */
} XsCompany;

/* What a look at every slot found. That changes only with the ranks, so a queue keeps it, and the
 * cost of a launch does not grow with the number of idle queues. */
typedef struct {
    bool follows_habits; /* it cuts its work just before it runs, so windows can suit a rival's */
    uint32_t rank_changes;
    int64_t rank;
    uint64_t until_ns; /* 0 for none */
    XsCompany company;
    uint32_t rivals;        /* queues that could outrank it */
    uint64_t rival_seen_ns; /* when one that does last had work */
} XsSurvey;

typedef struct {
    bool may_launch;
    XsCompany company;
    bool expects_rival;  /* a queue that outranks it has had work of late */
    uint64_t window_ns;  /* how long a rival may have to wait for it; XS_FOREVER if none would */
    uint64_t recheck_ns; /* when the answer may change without a wake */
    XsSlot *behind;      /* the best of the ready queues that outrank it */
} XsVerdict;

/* `length_ns` is for how long what the queue would launch could not be stopped; 0 if unknown. */
XsVerdict xs_table_judge(XsTable *table, XsSlot *me, XsSurvey *survey, uint64_t now,
                         uint64_t length_ns);
/* Whether another queue of the device has had work since then. */
bool xs_table_had_company(XsTable *table, XsSlot *me, uint64_t since_ns);
void xs_table_set_active(XsTable *table, XsSlot *slot, bool is_active);
/* Call after a change of readiness. Wakes the domain's queues whose verdict may have changed, or
 * will have by `effective_ns`. */
void xs_table_wake(XsTable *table, uint32_t domain, uint64_t effective_ns);
/* Spins, for 0.1 ms at most, until the queues that this one outranks have stopped their work. Their
 * threads need a core for that, and may not get one once a CPU driver's workers are awake. */
void xs_table_await_yield(XsTable *table, XsSlot *me, uint64_t now);
