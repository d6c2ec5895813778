/* Small services for code that lives in someone else's process. None of them changes errno.
 * Python reads this file through cffi, without its preprocessor lines. */
#pragma once
#include "../card.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As a time, or as a timeout. */
#define XS_FOREVER UINT64_MAX

/* The host's monotonic clock. In a time namespace it is not the process's own CLOCK_MONOTONIC. */
uint64_t xs_now_ns(void);

/* ---- Maps from a driver's handles to our records of them. Any thread may call these. ---- */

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

/* ---- Names of commands ---- */

/* Mixes a text into a command's key, as macros.h's xs_key does a number. */
uint64_t xs_key_text(uint64_t key, const char *text);
/* Copies a kernel's name for good, since a command may outlive its kernel. It gives NULL after some
 * 4,000 names, and is too slow to call for each launch. */
const char *xs_name(const char *text);

/* ---- Names of devices. Queues compete if their devices' keys are equal. ---- */

typedef struct {
    char text[XS_KEY_ROOM];
} XsDeviceKey;

/* These add to the end of a key. */
void xs_device_text(XsDeviceKey *key, const char *text);
void xs_device_number(XsDeviceKey *key, long long number);

/* ---- Second builds ---- */

/* These bracket the time in which a driver may be compiling a kernel of ours on one of its threads.
 * Compilers crash if the process exits meanwhile, so an exit waits for that, for a few seconds.
 * `begin` is false while an exit may be under way: then build nothing. */
bool xs_compile_begin(void);
void xs_compile_end(void);
/* Call on each thread of the program's that may go on to call exit. */
void xs_guard_exit(void);

/* Calls the function in a process that shares our memory, and waits for that. The program never
 * hears of the children that it starts. Its standard streams are /dev/null. */
void xs_call_in_go_between(int (*function)(void *), void *argument);
