/* From a driver's handles to our records of them. Any thread may call these. */
#ifndef XSCHED_MAP_H
#define XSCHED_MAP_H
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#pragma GCC visibility push(default)

/* All zeros is an empty map. */
typedef struct {
    pthread_mutex_t lock;
    struct XsMapEntry *entries;
    size_t capacity, count;
    uint64_t version; /* changes when a key loses its value */
} XsMap;

void *xs_map_get(XsMap *map, const void *key);
/* False when memory runs out. */
bool xs_map_put(XsMap *map, const void *key, void *value);
void xs_map_remove(XsMap *map, const void *key);
/* True in the child of a fork that came after a map was used. The driver's threads and ours are
 * gone there, so every map reads as empty and takes nothing. */
bool xs_forked(void);

#pragma GCC visibility pop
#endif
