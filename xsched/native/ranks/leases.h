/* The queues that have had work of late, and so need their claims to be ready renewed.
 *
 * One thread renews them, and sleeps for good while there are none. So idle queues cost nothing,
 * however many there are. The lock here is the last that anyone takes.
 */
#pragma once
#include "host/host.h"

#include <sys/queue.h>

typedef struct XsLease {
    struct XsLeases *list; /* NULL if nobody renews it */
    bool is_listed;        /* under its queue's lock */
    LIST_ENTRY(XsLease) others;
} XsLease;

typedef LIST_HEAD(, XsLease) XsLeaseList;

typedef struct XsLeases {
    pthread_mutex_t lock;
    XsLeaseList listed;
    bool is_asleep;
    uint32_t wake; /* the futex that the renewing thread sleeps on */
} XsLeases;

/* Call these two with the queue's lock held. */
void xs_lease_take(XsLease *lease);
void xs_lease_give_up(XsLease *lease);

/* Moves the listed leases to `taken`. The caller clears each one's `is_listed`, and takes it again
 * if its queue still has work. Returns false if there was none: the next one then wakes it. */
bool xs_leases_collect(XsLeases *leases, XsLeaseList *taken);
/* Wakes the renewing thread, if it has no timer. */
void xs_leases_rouse(XsLeases *leases);
