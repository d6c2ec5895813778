/* A stand-in for NVIDIA's driver, written from the documentation of its API.
 *
 * tests/cuda/stand_in/exports.py makes an export for each function of cuda.h. That logs the call,
 * takes the one lock, and runs do_NAME if some file here has it. Variables:
 *
 *   STAND_IN_CALLS     a file that gets a line for each call, with its thread and its integers
 *   STAND_IN_DEVICE    a file through which processes share the devices, one command at a time
 *   STAND_IN_MEMORY    a file through which processes share the memory, as if of one device
 *   STAND_IN_TIMELINE  a file that gets a line for each command: process, name, start and end
 *   STAND_IN_HIDES     cuGetProcAddress gives addresses that are not those of the exports
 *
 * What is undefined on a real driver, such as the use of a destroyed event, aborts.
 */
#pragma once
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { DEVICES = 2, TOTAL_BYTES = 1 << 30 };
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult status = (call);                                                                  \
        if (status) return status;                                                                 \
    } while (0)

/* A stream's commands. It outlives its handle, which the next stream may get. */
typedef struct Lane {
    struct Lane *next;
    CUcontext context;
    enum { NON_BLOCKING, BLOCKING, LEGACY } kind;
    struct Command *first, *last;
    uint64_t submitted, ended;
    bool has_thread;
    CUgraph capture;
} Lane;

/* Reached when so many of the lane's commands have ended. */
typedef struct {
    Lane *lane;
    uint64_t count;
} Point;

typedef struct Command {
    const char *name; /* NULL for what takes no time on the device, and is no node of a graph */
    uint64_t ns;
    void (*run)(struct Command *); /* at its end, without the lock */
    uint64_t words[5];
    Point after;

    struct Command *next;
    Point *implied;
    size_t implied_count;
} Command;

struct CUctx_st {
    CUdevice device;
    int retained;
    bool alive;
    unsigned life; /* a reset keeps the handle, and ends what was made before */
    Lane *legacy;
};

struct CUgraph_st {
    Command nodes[256];
    size_t count;
    /* While it is being captured. */
    Lane *origin;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool invalidated;
};

/* device.c */
extern Lane *lanes;
extern _Thread_local bool null_is_per_thread;
void enter(const char *name, const char *format, ...);
CUresult leave(CUresult status);
_Noreturn void undefined(const char *what);
uint64_t now_ns(void);
Lane *make_lane(CUcontext context, int kind);
Point submit(Lane *lane, Command command);
void await(Point point);
/* While a process is locked, every call but the checkpoint's own waits. */
void set_locked(bool locks);

/* checkpoints.c */
extern bool has_managed_memory;
bool take_room(size_t bytes);
void add_use(int64_t change);
size_t free_bytes(void);

/* contexts.c */
CUresult current(CUcontext *context);

/* streams.c */
CUresult find_lane(CUstream stream, Lane **lane);
/* Submits the command, or captures it. */
CUresult enqueue(CUstream stream, Command command);
CUresult do_cuStreamSynchronize(CUstream stream);

/* capture.c */
/* An error if the lane may not be used now, because of its own capture or another's. */
CUresult check_usable(Lane *lane);
/* An error if this thread may not make a "potentially unsafe" call now. */
CUresult check_unsafe_call(void);
CUresult invalidate(CUgraph capture, CUresult status);

/* Generated. `hidden` does the same as `exported`. */
typedef struct {
    const char *name;
    int version;
    bool is_per_thread;
    void *exported, *hidden;
} Entry;
extern const Entry entries[];
