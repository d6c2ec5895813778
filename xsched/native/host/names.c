/* The keys and names of commands. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 4096, MOST_PROBES = 64, MAX_LENGTH = 63 };

static char *names[MAX_NAMES];

uint64_t xs_key_text(uint64_t key, const char *text) {
    while (text && *text) key = xs_key(key, (unsigned char)*text++);
    return key;
}

const char *xs_name(const char *text) {
    XS_KEEP_ERRNO;
    uint64_t hash = 0;
    for (int at = 0; text && at < MAX_LENGTH && text[at]; at++) hash = xs_key(hash, text[at]);
    for (int probe = 0; text && probe < MOST_PROBES; probe++) {
        char **place = &names[(hash + probe) % MAX_NAMES];
        char *found = __atomic_load_n(place, __ATOMIC_ACQUIRE);
        char *copy = found ? NULL : strndup(text, MAX_LENGTH);
        if (!found && __atomic_compare_exchange_n(place, &found, copy, false, __ATOMIC_ACQ_REL,
                                                  __ATOMIC_ACQUIRE))
            return copy;
        free(copy);
        if (strncmp(found, text, MAX_LENGTH) == 0) return found;
    }
    return NULL;
}
