/* Moves the memory of all of this process's contexts. */
#include "xsim_handle.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t owners_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, xsim_owner) owners;
static bool swapped_out;

/* A forked child has no say over its parent's contexts. */
static void forget_owners(void) {
    pthread_mutex_init(&owners_lock, NULL);
    LIST_INIT(&owners);
    swapped_out = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_owners);
}

int xsim_swap_join(xsim_owner *owner) {
    owner->opener = getpid();
    pthread_mutex_lock(&owners_lock);
    int status = swapped_out ? xsim_move_out(owner->device) : XSIM_OK;
    if (!status) LIST_INSERT_HEAD(&owners, owner, others);
    pthread_mutex_unlock(&owners_lock);
    return status;
}

void xsim_swap_leave(xsim_owner *owner) {
    if (owner->opener != getpid()) return;
    pthread_mutex_lock(&owners_lock);
    LIST_REMOVE(owner, others);
    pthread_mutex_unlock(&owners_lock);
}

/* A dead device has nothing to move. */
static int move_all(int (*move)(xsim_context *)) {
    for (xsim_owner *owner = LIST_FIRST(&owners); owner; owner = LIST_NEXT(owner, others)) {
        int status = move(owner->device);
        if (status && status != XSIM_LOST) return status;
    }
    return XSIM_OK;
}

int xsim_swap_out(void) {
    pthread_mutex_lock(&owners_lock);
    swapped_out = true;
    int status = move_all(xsim_move_out);
    pthread_mutex_unlock(&owners_lock);
    return status;
}

int xsim_swap_in(void) {
    pthread_mutex_lock(&owners_lock);
    int status = move_all(xsim_move_in);
    /* Two processes that each kept a part could wait for each other for ever. */
    if (status) {
        char cause[256];
        snprintf(cause, sizeof cause, "%s", xsim_error());
        move_all(xsim_move_out);
        xsim_fail(status, "%s", cause);
    }
    swapped_out = status != XSIM_OK;
    pthread_mutex_unlock(&owners_lock);
    return status;
}
