/* What every part of the OpenCL shim shares.
 *
 * A function named XFoo, in any file here, takes over clFoo. The generated entry.c wraps the
 * remaining clEnqueue calls, and passes everything else through.
 */
#ifndef XSCHED_OPENCL_SHIM_H
#define XSCHED_OPENCL_SHIM_H
#include "handlers.h"
#include "host.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

/* The next layer, or the driver. Never call it under a lock that a callback of ours may take. */
extern cl_icd_dispatch next;
/* Set in the child of a fork, where the driver's threads and ours are gone. */
extern bool forked;

/* From the driver's handles to our records. Lock it around every use. */
typedef struct {
    pthread_mutex_t lock;
    struct MapEntry {
        const void *key;
        void *value;
    } * entries;
    size_t capacity, count;
    uint64_t removals;
} Map;
#define MAP_INITIALIZER                                                                            \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

void *map_get(Map *map, const void *key);
bool map_put(Map *map, const void *key, void *value);
void map_remove(Map *map, const void *key);
/* map_get, with the locking done. */
void *map_find(Map *map, const void *key);

typedef struct {
    char key[160];
    bool is_cpu, runs_native_kernels;
    bool allows_early_release; /* of objects, while commands wait on a user event */
    bool is_rusticl;           /* which waits, and calls back, under its own locks */
    cl_uint compute_units;
    size_t max_local[3];
} Device;

void describe_device(cl_device_id handle, Device *device);

/* Holding back releases for drivers that need it: releases.c. */
typedef cl_int (*Release)(void *object);
extern bool defers_releases;
/* Returns what gate_opened needs. */
unsigned gate_closed(void);
void gate_opened(unsigned epoch);
cl_int release_after_gates(Release release, void *object);

/* Entry points that only clGetExtensionFunctionAddress gives: extensions.c. */
typedef struct {
    const char *name;
    void *wrapper, **real;
} Extension;
extern const Extension EXTENSIONS[];
/* The program has a way to set kernel arguments that we cannot see. */
extern bool has_unseen_arguments;

#endif
