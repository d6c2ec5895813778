/* The objects behind a driver's handles. A driver's own structs begin with these. */
#ifndef XSIM_HANDLE_H
#define XSIM_HANDLE_H

#include "xsim.h"

#include <pthread.h>
#include <sys/queue.h>
#include <sys/types.h>

/* A context, with the handles that closing it must free. */
typedef struct xsim_owner {
    LIST_ENTRY(xsim_owner) others; /* those of the process that opened it */
    pid_t opener;
    xsim_context *device;
    char name[64];
    pthread_mutex_t lock;
    LIST_HEAD(, xsim_handle) handles;
} xsim_owner;

typedef struct xsim_handle {
    LIST_ENTRY(xsim_handle) siblings;
    xsim_owner *owner;
    xsim_buffer buffer; /* its data is NULL if there is none */
    uint32_t queue;     /* 0 unless this is a queue */
} xsim_handle;

#define XSIM_REQUIRE(pointer)                                                                      \
    if (!(pointer)) return xsim_fail(XSIM_INVALID, "%s: `%s` is NULL", __func__, #pointer)

/* Initializes the fields that every driver's statistics have, from an xsim_stats. */
#define XSIM_COMMON_STATS(seen)                                                                    \
    .clock = (seen).clock, .cycles = (seen).busy_cycles, .submitted = (seen).submitted,            \
    .completed = (seen).completed, .failed = (seen).failed, .wait_cycles = (seen).wait_cycles,     \
    .preemptions = (seen).preemptions, .switch_cycles = (seen).switch_cycles,                      \
    .preemption_delay = (seen).preemption_delay, .last_start = (seen).last_start,                  \
    .last_end = (seen).last_end, .held_level = (seen).held_level

/* Each of these three gives a struct of `size` bytes, zero after its first member, or NULL. */
XSIM_API void *xsim_owner_open(const char *model, const char *name, size_t size, int *status);
XSIM_API void *xsim_handle_with_buffer(xsim_owner *owner, size_t size, size_t bytes, int *status);
XSIM_API void *xsim_handle_with_queue(xsim_owner *owner, size_t size, int *status);

/* These take a driver's own handle, which may be NULL. */
XSIM_API int xsim_handle_preempt(void *queue, xsim_preemption action);
XSIM_API int xsim_handle_destroy(void *handle);

XSIM_API void xsim_owner_close(xsim_owner *owner);

/* Moves every context of this process, as xsim_move_out and xsim_move_in move one. Contexts that
 * are opened in between start on the host. If one cannot come back, all stay there. */
XSIM_API int xsim_swap_out(void);
XSIM_API int xsim_swap_in(void);
/* Opening and closing an owner call these. */
XSIM_API int xsim_swap_join(xsim_owner *owner);
XSIM_API void xsim_swap_leave(xsim_owner *owner);

#endif
