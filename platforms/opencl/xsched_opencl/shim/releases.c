/* The specification forbids releasing objects while a command waits on an unset user event. The
 * program cannot know of our gates, so its releases wait until the earlier ones are open.
 *
 * Gates are counted in two alternating epochs. A release waits for both to empty in turn. */
#include "shim.h"

typedef struct Deferred {
    Release release;
    void *object;
    struct Deferred *next;
} Deferred;

bool defers_releases;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned current = 1, closed[3]; /* by epoch: 1 and 2; 0 means not counted */
static Deferred *deferred[3];

unsigned gate_closed(void) {
    if (!XS_LOAD(defers_releases)) return 0;
    pthread_mutex_lock(&lock);
    unsigned epoch = current;
    closed[epoch]++;
    pthread_mutex_unlock(&lock);
    return epoch;
}

static void release_in_order(Deferred *newest) {
    Deferred *oldest = NULL;
    for (Deferred *item; (item = newest);) {
        newest = item->next;
        item->next = oldest;
        oldest = item;
    }
    for (Deferred *item; (item = oldest); free(item)) {
        oldest = item->next;
        item->release(item->object);
    }
}

/* Unlocks. */
static void advance(void) {
    for (unsigned older; older = 3 - current, !closed[older] && (deferred[1] || deferred[2]);) {
        Deferred *due = deferred[older];
        deferred[older] = NULL;
        current = older;
        pthread_mutex_unlock(&lock);
        release_in_order(due);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}

void gate_opened(unsigned epoch) {
    if (!epoch) return;
    pthread_mutex_lock(&lock);
    closed[epoch]--;
    advance();
}

cl_int release_after_gates(Release release, void *object) {
    if (!XS_LOAD(defers_releases) || !object || forked) return release(object);
    pthread_mutex_lock(&lock);
    Deferred *item = closed[1] || closed[2] ? malloc(sizeof *item) : NULL;
    if (!item) {
        pthread_mutex_unlock(&lock);
        return release(object);
    }
    *item = (Deferred){release, object, deferred[current]};
    deferred[current] = item;
    advance();
    return CL_SUCCESS;
}

cl_int XReleaseMemObject(cl_mem memory) {
    return release_after_gates((Release)next.clReleaseMemObject, memory);
}

cl_int XReleaseSampler(cl_sampler sampler) {
    return release_after_gates((Release)next.clReleaseSampler, sampler);
}

cl_int XReleaseContext(cl_context context) {
    return release_after_gates((Release)next.clReleaseContext, context);
}
