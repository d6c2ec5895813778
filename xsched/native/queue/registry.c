/* Which queue a driver's handle stands for, and how long a queue lives. All under xs_tables_lock.
 */
#include "queue.h"

static XsMap by_handle; /* the first of the findable queues that have a handle */
static XsQueue *all;    /* a queue stays here until it is freed, so that a walk can go on from it */
static uint64_t removals;

void xs_queue_retain(XsQueue *queue) {
    __atomic_add_fetch(&queue->references, 1, __ATOMIC_RELAXED);
}

static void unlink_from_all(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    LIST_REMOVE(queue, neighbours);
    struct XsListing *listing = &queue->listing;
    if (listing->link && (*listing->link = listing->next))
        listing->next->listing.link = listing->link;
}

void xs_queue_release(XsQueue *queue) {
    if (__atomic_sub_fetch(&queue->references, 1, __ATOMIC_ACQ_REL)) return;
    XS_KEEP_ERRNO;
    unlink_from_all(queue);
    xs_forget_news(queue);
    xs_engine_destroy(queue->engine);
    xs_outcomes_free(&queue->outcomes);
    pthread_mutex_destroy(&queue->lock);
    free(queue->overtaking.files.entries);
    free(queue->events);
    free(queue);
}

static const void *key_of(XsNative native) {
    return XS_KEY(xs_key(native.thread, native.queue) | 1);
}

/* After a fork, the held calls are the parent's, and so are our threads. */
static bool matches(const XsQueue *queue, const XsDriver *driver, XsNative native) {
    XsNative own = queue->setup.native;
    return (!driver || queue->driver == driver) && queue->forks == xs_forks() &&
           (native.queue == XS_ANY || (native.queue == own.queue && native.thread == own.thread)) &&
           (native.context == XS_ANY || native.context == own.context);
}

static XsQueue *first_match(XsQueue *queue, const XsDriver *driver, XsNative native) {
    while (queue && !matches(queue, driver, native)) queue = queue->listing.same_handle;
    return queue;
}

static XsQueue *look_up(const XsDriver *driver, XsNative native) {
    return first_match(xs_map_get(&by_handle, key_of(native)), driver, native);
}

bool xs_register(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    XsNative native = queue->setup.native;
    XsQueue *same_handle = xs_map_get(&by_handle, key_of(native));
    if (look_up(queue->driver, native) || !xs_map_put(&by_handle, key_of(native), queue))
        return false;
    queue->listing = (struct XsListing){all, &all, same_handle, true, true};
    if (all) all->listing.link = &queue->listing.next;
    all = queue;
    xs_queue_retain(queue);
    return true;
}

void xs_hide(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    if (!queue->listing.is_findable) return;
    queue->listing.is_findable = false;
    const void *key = key_of(queue->setup.native);
    XsQueue *first = xs_map_get(&by_handle, key), **link = &first;
    while (*link != queue) link = &(*link)->listing.same_handle;
    *link = queue->listing.same_handle;
    /* With the key gone first, the map has room, and cannot fail. */
    xs_map_remove(&by_handle, key);
    if (first) xs_map_put(&by_handle, key, first);
    XS_STORE(removals, removals + 1);
}

void xs_unregister(XsQueue *queue) {
    pthread_mutex_lock(&xs_tables_lock);
    xs_hide(queue);
    bool was_listed = queue->listing.is_listed;
    queue->listing.is_listed = false;
    pthread_mutex_unlock(&xs_tables_lock);
    if (was_listed) xs_queue_release(queue);
}

XsQueue *xs_find(const XsDriver *driver, XsNative native) {
    XS_LOCKED(&xs_tables_lock);
    XsQueue *queue = look_up(driver, native);
    if (queue) xs_queue_retain(queue);
    return queue;
}

/* A thread launches on one queue many times, so it remembers the last, and takes no lock. */
XsQueue *xs_peek(const XsDriver *driver, uint64_t handle) {
    static _Thread_local struct {
        const XsDriver *driver;
        uint64_t handle, removals;
        XsQueue *queue;
    } last;
    if (last.queue && last.handle == handle && last.driver == driver &&
        last.removals == XS_LOAD(removals) && last.queue->forks == xs_forks())
        return last.queue;
    XS_LOCKED(&xs_tables_lock);
    last.driver = driver;
    last.handle = handle;
    last.removals = removals;
    return last.queue = look_up(driver, (XsNative){XS_ANY, handle, 0});
}

static XsQueue *next_after(const XsDriver *driver, XsNative native, XsQueue *last) {
    XS_LOCKED(&xs_tables_lock);
    XsQueue *queue;
    if (native.queue != XS_ANY) {
        /* One that has been hidden meanwhile no longer leads to the others. */
        bool starts_over = !last || !last->listing.is_findable;
        queue = starts_over ? look_up(driver, native)
                            : first_match(last->listing.same_handle, driver, native);
    } else {
        queue = last ? last->listing.next : all;
        while (queue && !(queue->listing.is_listed && matches(queue, driver, native)))
            queue = queue->listing.next;
    }
    if (queue) xs_queue_retain(queue);
    return queue;
}

XsQueue *xs_find_next(const XsDriver *driver, XsNative native, XsQueue *last) {
    XsQueue *queue = next_after(driver, native, last);
    if (last) xs_queue_release(last);
    return queue;
}
