#include "handles.h"

#include <stdlib.h>

static XsMap objects;
static uint64_t last_number = UINT32_MAX; /* so that a stray integer finds nothing */

void *xs_object_create(size_t size, void (*finish)(XsObject *object)) {
    XsObject *object = calloc(1, size);
    if (object) *object = (XsObject){.references = 1, .forks = xs_forks(), .finish = finish};
    return object;
}

uint64_t xs_object_publish(XsObject *object, XsObjectKind kind) {
    pthread_mutex_lock(&xs_tables_lock);
    uint64_t handle = object->handle = ++last_number * XS_KINDS_OF_OBJECT + kind;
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

XsObject *xs_object_get(uint64_t handle, XsObjectKind kind) {
    XS_LOCKED(&xs_tables_lock);
    XsObject *object = handle ? xs_map_get(&objects, XS_KEY(handle)) : NULL;
    if (!object || handle % XS_KINDS_OF_OBJECT != kind || object->forks != xs_forks()) return NULL;
    xs_object_retain(object);
    return object;
}

bool xs_was_withdrawn(uint64_t handle, XsObjectKind kind) {
    XS_LOCKED(&xs_tables_lock);
    uint64_t number = handle / XS_KINDS_OF_OBJECT;
    return handle % XS_KINDS_OF_OBJECT == kind && number > UINT32_MAX && number <= last_number &&
           !xs_map_get(&objects, XS_KEY(handle));
}

void xs_object_retain(XsObject *object) {
    __atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
}

void xs_object_put(XsObject *object) {
    if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL)) return;
    if (object->finish) object->finish(object);
    free(object);
}
