/* The map from handles to records, and the lock that it shares with the other tables. */
#include "host.h"

#include <stdlib.h>

typedef struct XsMapEntry {
    const void *key;
    void *value;
} Entry;

pthread_mutex_t xs_tables_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static uint64_t last_version; /* never reused, so a new map at an old address matches no hit */
static unsigned forks;

unsigned xs_forks(void) { return forks; }
static void before_fork(void) { pthread_mutex_lock(&xs_tables_lock); }
static void in_parent(void) { pthread_mutex_unlock(&xs_tables_lock); }
static void in_child(void) {
    forks++, xs_tables_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

static size_t hash_of(const void *key) { return (uintptr_t)key * 0x9e3779b97f4a7c15ull >> 32; }

static Entry *place_of(XsMap *map, const void *key) {
    size_t at = hash_of(key) & (map->capacity - 1);
    while (map->entries[at].key && map->entries[at].key != key) at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void forget_hits(XsMap *map) { XS_STORE(map->version, ++last_version); }

/* A program launches one kernel on one queue many times, so each thread remembers its last hits. */
void *xs_map_get(XsMap *map, const void *key) {
    enum { HITS = 8 };
    static _Thread_local struct Hit {
        Entry entry;
        uint64_t version;
    } hits[HITS];
    if (!XS_LOAD(map->count)) return NULL;
    struct Hit *hit = &hits[hash_of(key) % HITS];
    if (hit->entry.key == key && hit->version == XS_LOAD(map->version)) return hit->entry.value;
    XS_LOCKED(&xs_tables_lock);
    void *value = place_of(map, key)->value;
    if (value) *hit = (struct Hit){{key, value}, map->version};
    return value;
}

static bool grow(XsMap *map) {
    Entry *old = map->entries;
    size_t old_capacity = map->capacity, capacity = XS_MAX(2 * old_capacity, 16);
    Entry *entries = calloc(capacity, sizeof *entries);
    if (!entries) return false;
    map->entries = entries;
    map->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].key) *place_of(map, old[i].key) = old[i];
    free(old);
    forget_hits(map);
    return true;
}

bool xs_map_put(XsMap *map, const void *key, void *value) {
    XS_LOCKED(&xs_tables_lock);
    Entry *entry = 2 * map->count < map->capacity || grow(map) ? place_of(map, key) : NULL;
    if (entry && entry->key) forget_hits(map);
    if (entry && !entry->key) XS_STORE(map->count, map->count + 1);
    if (entry) *entry = (Entry){key, value};
    return entry;
}

void xs_map_remove(XsMap *map, const void *key) {
    if (!XS_LOAD(map->count)) return;
    XS_LOCKED(&xs_tables_lock);
    Entry *entry = place_of(map, key);
    if (!entry->key) return;
    *entry = (Entry){0};
    XS_STORE(map->count, map->count - 1);
    forget_hits(map);
    /* Those behind the hole may have been probed past it. */
    for (size_t at = entry - map->entries; (entry = &map->entries[++at % map->capacity])->key;) {
        Entry moved = *entry;
        *entry = (Entry){0};
        *place_of(map, moved.key) = moved;
    }
}
