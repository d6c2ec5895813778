#include "leases.h"

void xs_leases_rouse(XsLeases *leases) {
    if (__atomic_exchange_n(&leases->is_asleep, false, __ATOMIC_RELAXED))
        xs_futex_bump(&leases->wake);
}

void xs_lease_take(XsLease *lease) {
    XsLeases *leases = lease->list;
    if (!leases || lease->is_listed) return;
    lease->is_listed = true;
    pthread_mutex_lock(&leases->lock);
    LIST_INSERT_HEAD(&leases->listed, lease, others);
    pthread_mutex_unlock(&leases->lock);
    xs_leases_rouse(leases);
}

void xs_lease_give_up(XsLease *lease) {
    if (lease->is_listed) {
        XS_LOCKED(&lease->list->lock);
        LIST_REMOVE(lease, others);
    }
    *lease = (XsLease){0};
}

bool xs_leases_collect(XsLeases *leases, XsLeaseList *taken) {
    XS_LOCKED(&leases->lock);
    LIST_INIT(taken);
    for (XsLease *lease; (lease = LIST_FIRST(&leases->listed));) {
        LIST_REMOVE(lease, others);
        LIST_INSERT_HEAD(taken, lease, others);
    }
    XS_STORE(leases->is_asleep, LIST_EMPTY(taken));
    return !LIST_EMPTY(taken);
}
