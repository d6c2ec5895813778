/* From a driver's handles to our records of them. Any thread may call these. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#pragma GCC visibility push(default)

#define XS_KEY(word) ((const void *)(uintptr_t)(word))

/* All zeros is an empty map. No key is NULL. */
typedef struct {
    struct XsMapEntry *entries;
    size_t capacity, count;
    uint64_t version; /* changes when a key loses its value */
} XsMap;

void *xs_map_get(XsMap *map, const void *key);
/* False when memory runs out. */
bool xs_map_put(XsMap *map, const void *key, void *value);
void xs_map_remove(XsMap *map, const void *key);
/* The forks that led to this process. What was made under a lower count has lost its threads. */
unsigned xs_forks(void);

#pragma GCC visibility pop
