#include "shim.h"

static size_t hash_of(const void *key) { return (uintptr_t)key * 0x9e3779b97f4a7c15ull >> 32; }

static size_t place_of(Map *map, const void *key) {
    size_t at = hash_of(key) & (map->capacity - 1);
    while (map->entries[at].key && map->entries[at].key != key) at = (at + 1) & (map->capacity - 1);
    return at;
}

void *map_get(Map *map, const void *key) {
    return map->count ? map->entries[place_of(map, key)].value : NULL;
}

/* A program launches one kernel on one queue many times, so each thread remembers its last hits. */
void *map_find(Map *map, const void *key) {
    enum { HITS = 16 };
    static _Thread_local struct Hit {
        Map *map;
        struct MapEntry entry;
        uint64_t removals;
    } hits[HITS];
    if (forked || !XS_LOAD(map->count)) return NULL;
    struct Hit *hit = &hits[hash_of(key) % HITS];
    if (hit->map == map && hit->entry.key == key && hit->removals == XS_LOAD(map->removals))
        return hit->entry.value;
    pthread_mutex_lock(&map->lock);
    void *value = map_get(map, key);
    if (value) *hit = (struct Hit){map, {key, value}, map->removals};
    pthread_mutex_unlock(&map->lock);
    return value;
}

static bool grow(Map *map) {
    struct MapEntry *old = map->entries, *end = old + map->capacity;
    size_t capacity = XS_MAX(2 * map->capacity, 16);
    struct MapEntry *entries = calloc(capacity, sizeof *entries);
    if (!entries) return false;
    map->entries = entries;
    map->capacity = capacity;
    for (struct MapEntry *entry = old; entry < end; entry++)
        if (entry->key) entries[place_of(map, entry->key)] = *entry;
    free(old);
    return true;
}

bool map_put(Map *map, const void *key, void *value) {
    if (2 * map->count >= map->capacity && !grow(map)) return false;
    struct MapEntry *entry = &map->entries[place_of(map, key)];
    if (entry->key)
        XS_STORE(map->removals, map->removals + 1);
    else
        XS_STORE(map->count, map->count + 1);
    *entry = (struct MapEntry){key, value};
    return true;
}

void map_remove(Map *map, const void *key) {
    if (!map_get(map, key)) return;
    size_t at = place_of(map, key);
    map->entries[at] = (struct MapEntry){0};
    XS_STORE(map->count, map->count - 1);
    XS_STORE(map->removals, map->removals + 1);
    /* Those behind the hole may have been probed past it. */
    while (map->entries[at = (at + 1) & (map->capacity - 1)].key) {
        struct MapEntry moved = map->entries[at];
        map->entries[at] = (struct MapEntry){0};
        map->entries[place_of(map, moved.key)] = moved;
    }
}
