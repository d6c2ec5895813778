#include "handles.h"

#include "replay.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* A handle is a slot's index, under the number of times that the slot has been used. */
typedef struct {
    XsObject *object;
    uint32_t uses, next_free;
} Slot;

enum { FIRST_SLOTS = 64, MAX_SLOTS = 1 << 26 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unused = PTHREAD_COND_INITIALIZER;
static Slot *slots;
static uint32_t slot_count, first_free;
static XsAnnounced *announcements;

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }

/* The objects' threads stayed in the parent. They stay reachable, for leak checkers. */
static void in_child(void) {
    for (uint32_t index = 0; index < slot_count; index++)
        if (slots[index].object) slots[index].object->kind = 0;
    for (XsAnnounced *item = announcements; item; item = item->next) item->engine = NULL;
    unused = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

static void *allocate(size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    pthread_once(&once, watch_forks);
    void *memory = calloc(1, size);
    errno = saved;
    return memory;
}

void *xs_object_create(size_t size, void (*finish)(XsObject *object)) {
    XsObject *object = allocate(size);
    if (object) *object = (XsObject){.references = 1, .finish = finish};
    return object;
}

static bool add_slots(void) {
    uint32_t count = slot_count ? 2 * slot_count : FIRST_SLOTS;
    int saved = errno;
    Slot *grown = count <= MAX_SLOTS ? realloc(slots, count * sizeof *slots) : NULL;
    errno = saved;
    if (!grown) return false;
    slots = grown;
    for (; slot_count < count; slot_count++) slots[slot_count] = (Slot){NULL, 0, slot_count + 1};
    return true;
}

uint64_t xs_object_publish(XsObject *object, int kind) {
    uint64_t handle = 0;
    pthread_mutex_lock(&lock);
    if (first_free < slot_count || add_slots()) {
        Slot *slot = &slots[first_free];
        if (!++slot->uses) slot->uses++;
        handle = object->handle = (uint64_t)slot->uses << 32 | first_free;
        object->kind = kind;
        slot->object = object;
        first_free = slot->next_free;
    }
    pthread_mutex_unlock(&lock);
    if (!handle) xs_object_put(&object);
    return handle;
}

bool xs_object_withdraw(XsObject *object) {
    uint32_t index = object->handle;
    pthread_mutex_lock(&lock);
    bool present = slots[index].object == object;
    if (present) {
        slots[index].object = NULL;
        slots[index].next_free = first_free;
        first_free = index;
    }
    pthread_mutex_unlock(&lock);
    if (present) xs_object_put(&object);
    return present;
}

XsObject *xs_object_get(uint64_t handle, int kind) {
    uint32_t index = handle;
    pthread_mutex_lock(&lock);
    XsObject *object = index < slot_count ? slots[index].object : NULL;
    if (object && (object->handle != handle || object->kind != kind)) object = NULL;
    if (object) xs_object_retain(object);
    pthread_mutex_unlock(&lock);
    return object;
}

void xs_object_retain(XsObject *object) {
    __atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
}

void xs_object_put(XsObject **pointer) {
    XsObject *object = *pointer;
    if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL)) return;
    if (object->finish) object->finish(object);
    free(object);
}

void xs_announce_queue(uint64_t native, XsEngine *engine, bool (*is_busy)(uint64_t native)) {
    XsAnnounced *announced = allocate(sizeof *announced);
    if (!announced) return;
    pthread_mutex_lock(&lock);
    *announced = (XsAnnounced){announcements, native, engine, is_busy, 0};
    announcements = announced;
    pthread_mutex_unlock(&lock);
}

void xs_withdraw_queue(XsEngine *engine) {
    pthread_mutex_lock(&lock);
    XsAnnounced **link = &announcements;
    while (*link && (*link)->engine != engine) link = &(*link)->next;
    XsAnnounced *announced = *link;
    if (announced) *link = announced->next;
    while (announced && announced->users) pthread_cond_wait(&unused, &lock);
    pthread_mutex_unlock(&lock);
    free(announced);
}

XsAnnounced *xs_announced_get(uint64_t native) {
    pthread_mutex_lock(&lock);
    XsAnnounced *announced = announcements;
    while (announced && (announced->native != native || !announced->engine))
        announced = announced->next;
    if (announced) announced->users++;
    pthread_mutex_unlock(&lock);
    return announced;
}

void xs_announced_put(XsAnnounced **announced) {
    if (!*announced) return;
    pthread_mutex_lock(&lock);
    (*announced)->users--;
    pthread_cond_broadcast(&unused);
    pthread_mutex_unlock(&lock);
}
