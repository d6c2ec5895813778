/* The client side of a simulated device. Each driver compiles these sources into its own library.
 *
 * Every function may be called from any thread, also while another thread waits. Each returns an
 * xsim_status, and after a failure xsim_error() has the cause. */
#ifndef XSIM_H
#define XSIM_H

#include <stddef.h>
#include <stdint.h>

/* Hidden, so that two drivers in one program keep their own copies. */
#ifndef XSIM_API
#define XSIM_API __attribute__((visibility("hidden")))
#endif

#define XSIM_MAX_PAYLOAD 65536 /* bytes in a command or a control message */
#define XSIM_MAX_COMMAND_BUFFERS 64
#define XSIM_COUNTERS 8
#define XSIM_FOREVER (-1)
#define XSIM_UNLIMITED UINT64_MAX

typedef enum {
    XSIM_OK = 0,
    XSIM_INVALID = 1, /* a bad argument, or a handle that is not this context's */
    XSIM_LIMIT = 2,   /* too large or too many */
    XSIM_FAILED = 3,  /* the command that was waited for failed */
    XSIM_TIMEOUT = 4,
    XSIM_LOST = 5,          /* the device ended; close the context and open another */
    XSIM_SYSTEM = 6,        /* the operating system refused something */
    XSIM_OUT_OF_MEMORY = 7, /* the device's memory is too full */
} xsim_status;

typedef enum {
    XSIM_DEACTIVATE = 0, /* start no further piece */
    XSIM_REACTIVATE = 1,
    XSIM_INTERRUPT = 2, /* leave the device as soon as the state can be saved */
    XSIM_RESTORE = 3,
} xsim_preemption;

typedef struct xsim_context xsim_context;

typedef struct {
    uint32_t id;
    void *data; /* shared with the device, and zero at first */
    size_t size;
} xsim_buffer;

/* Times are in modelled cycles. The device's clock stands still while it has no work. */
typedef struct {
    uint64_t clock;
    uint64_t busy_cycles;   /* running commands, without switch_cycles */
    uint64_t switch_cycles; /* saving and restoring */
    uint64_t wait_cycles;   /* off the device with a command to run; added when it gets on */
    uint64_t submitted;
    uint64_t completed; /* the failed ones too */
    uint64_t failed;
    uint64_t preemptions;      /* times that an unfinished command left the device */
    uint64_t preemption_delay; /* from the latest deactivate or interrupt until it was off */
    uint64_t last_start;       /* when the latest command first got the device */
    uint64_t last_end;
    uint64_t held_level;              /* 3 while interrupted, else 2 while deactivated, else 0 */
    uint64_t counters[XSIM_COUNTERS]; /* the model's own, in the order of its counter_names */
} xsim_stats;

/* Opens a context on the device called `name` (letters, digits, '-', '_' and '.'), which must
 * differ for each configuration. If nobody runs it, starts it: `model` is "module:callable", and
 * is called with `name` to make the device's Model. */
XSIM_API int xsim_open(const char *model, const char *name, xsim_context **context);
/* Drops the context's queues and commands. No other call on it may be running. */
XSIM_API void xsim_close(xsim_context *context);
XSIM_API int xsim_device_pid(const xsim_context *context);
/* The path of the device's socket: the same text in every program that shares the device. */
XSIM_API const char *xsim_device_key(const xsim_context *context);

XSIM_API int xsim_buffer_create(xsim_context *context, size_t size, xsim_buffer *buffer);
/* Always unmaps it. Commands that were already submitted keep its memory until they end. */
XSIM_API int xsim_buffer_destroy(xsim_context *context, xsim_buffer *buffer);

/* The memory that the buffers of all contexts share. */
XSIM_API int xsim_memory_info(xsim_context *context, uint64_t *total_bytes, uint64_t *free_bytes);
/* Interrupts the context's commands, and returns once its buffers take no room on the device. They
 * stay mapped. Its commands, old and new, wait until xsim_move_in has found room again. */
XSIM_API int xsim_move_out(xsim_context *context);
XSIM_API int xsim_move_in(xsim_context *context);

XSIM_API int xsim_queue_create(xsim_context *context, uint32_t *queue);
/* Drops its unfinished commands, and fails the waits for them. */
XSIM_API int xsim_queue_destroy(xsim_context *context, uint32_t queue);

/* Copies the payload and returns at once, unless 4,096 commands are unfinished in the queue.
 * A queue's tickets count from 1. `ticket` may be NULL. */
XSIM_API int xsim_submit(xsim_context *context, uint32_t queue, const void *payload, size_t size,
                         const uint32_t *buffers, size_t buffer_count, uint64_t *ticket);
/* Waits for one command and gives its outcome. Ticket 0 waits for all submitted so far, and gives
 * the first failure that no wait has reported. A timeout of 0 only asks. */
XSIM_API int xsim_wait(xsim_context *context, uint32_t queue, uint64_t ticket, int timeout_ms);
/* Returns once the device has the request, which may be before the queue has left it. */
XSIM_API int xsim_preempt(xsim_context *context, uint32_t queue, xsim_preemption action);

/* Queue 0 gives the totals of the context. */
XSIM_API int xsim_get_stats(xsim_context *context, uint32_t queue, xsim_stats *stats);
/* Calls Model.control. `reply_size` holds the room in `reply`, then the length; both may be NULL.
 */
XSIM_API int xsim_control(xsim_context *context, const void *request, size_t size, void *reply,
                          size_t *reply_size);
/* Single-steps the whole device, for exact experiments: lets it run `cycles` more, and returns when
 * they have passed or nothing can run. It then stands still until the next step. XSIM_UNLIMITED,
 * or closing this context, lets it run freely again. */
XSIM_API int xsim_step(xsim_context *context, uint64_t cycles);

/* This thread's latest failure. Drivers report their own through xsim_fail, which returns `status`.
 */
XSIM_API const char *xsim_error(void);
XSIM_API int xsim_fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
