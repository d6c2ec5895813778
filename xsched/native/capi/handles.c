#include "handles.h"

#include "map.h"

#include <stdlib.h>

static XsMap objects;
static uint64_t last_handle = UINT32_MAX; /* so that a stray integer finds nothing */
static XsAnnounced *announcements;

void *xs_object_create(size_t size, void (*finish)(XsObject *object)) {
    XsObject *object = calloc(1, size);
    if (object) *object = (XsObject){.references = 1, .forks = xs_forks(), .finish = finish};
    return object;
}

uint64_t xs_object_publish(XsObject *object, int kind) {
    pthread_mutex_lock(&xs_tables_lock);
    uint64_t handle = object->handle = ++last_handle;
    object->kind = kind;
    bool published = xs_map_put(&objects, XS_KEY(handle), object);
    pthread_mutex_unlock(&xs_tables_lock);
    if (!published) xs_object_put(object);
    return published ? handle : 0;
}

bool xs_object_withdraw(XsObject *object) {
    pthread_mutex_lock(&xs_tables_lock);
    bool present = xs_map_get(&objects, XS_KEY(object->handle));
    xs_map_remove(&objects, XS_KEY(object->handle));
    pthread_mutex_unlock(&xs_tables_lock);
    if (present) xs_object_put(object);
    return present;
}

XsObject *xs_object_get(uint64_t handle, int kind) {
    XS_LOCKED(&xs_tables_lock);
    XsObject *object = handle ? xs_map_get(&objects, XS_KEY(handle)) : NULL;
    if (!object || object->kind != kind || object->forks != xs_forks()) return NULL;
    xs_object_retain(object);
    return object;
}

bool xs_was_withdrawn(uint64_t handle) {
    XS_LOCKED(&xs_tables_lock);
    return handle > UINT32_MAX && handle <= last_handle && !xs_map_get(&objects, XS_KEY(handle));
}

void xs_object_retain(XsObject *object) {
    __atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
}

void xs_object_put(XsObject *object) {
    if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL)) return;
    if (object->finish) object->finish(object);
    free(object);
}

void xs_announce_queue(uint64_t native, XsEngine *engine, bool (*is_busy)(uint64_t native)) {
    XsAnnounced *announced = malloc(sizeof *announced);
    if (!announced) return;
    XS_LOCKED(&xs_tables_lock);
    *announced = (XsAnnounced){announcements, native, engine, is_busy, .forks = xs_forks()};
    announcements = announced;
}

void xs_withdraw_queue(XsEngine *engine) {
    pthread_mutex_lock(&xs_tables_lock);
    XsAnnounced **link = &announcements;
    while (*link && (*link)->engine != engine) link = &(*link)->next;
    XsAnnounced *announced = *link;
    if (announced) *link = announced->next;
    pthread_mutex_unlock(&xs_tables_lock);
    for (uint32_t users;
         announced && (users = __atomic_load_n(&announced->users, __ATOMIC_ACQUIRE));)
        xs_futex_wait(&announced->users, users, xs_now_ns() + XS_MS);
    free(announced);
}

XsAnnounced *xs_announced_get(uint64_t native) {
    XS_LOCKED(&xs_tables_lock);
    XsAnnounced *announced = announcements;
    while (announced && (announced->native != native || announced->forks != xs_forks()))
        announced = announced->next;
    if (announced) __atomic_add_fetch(&announced->users, 1, __ATOMIC_RELAXED);
    return announced;
}

void xs_announced_put(XsAnnounced **announced) {
    if (*announced) __atomic_sub_fetch(&(*announced)->users, 1, __ATOMIC_RELEASE);
}
