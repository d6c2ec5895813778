/* The driver of the simulated XDNA NPUs. Link with -lnpu.
 *
 * Any thread may call any function, also while another waits. Nothing may use a handle while it is
 * being destroyed, or afterwards. */
#ifndef NPU_H
#define NPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    NPU_OK = 0,
    NPU_INVALID = 1,
    NPU_LIMIT = 2,
    NPU_FAULT = 3, /* a launch failed, as by deadlock; later ones run on the design loaded afresh */
    NPU_BUSY = 4,
    NPU_LOST = 5, /* the device process ended; close the context and open another */
    NPU_SYSTEM = 6
} npu_status;

enum { NPU_FOREVER = -1, NPU_MAX_BUFFERS = 32 };

typedef struct npu_context_object *npu_context;
typedef struct npu_buffer_object *npu_buffer;
typedef struct npu_program_object *npu_program;
typedef struct npu_queue_object *npu_queue;

/* One queue's totals. Times are in modelled cycles. */
typedef struct {
    uint64_t clock; /* the device's, which stands still while it has no work */
    uint64_t cycles;
    uint64_t operations;   /* a multiplication and an addition count as two */
    uint64_t memory_bytes; /* to and from tile memory, by cores and DMA */
    uint64_t link_read_bytes, link_write_bytes, trace_bytes; /* to and from the host */
    uint64_t submitted, completed, failed;
    uint64_t wait_cycles; /* off the array with a launch to run; added when it gets on */
    uint64_t preemptions, switch_cycles;
    uint64_t preemption_delay; /* from the latest deactivate or interrupt until it was off */
    uint64_t last_start, last_end;
    uint64_t held_level; /* 3 while interrupted, else 2 while deactivated, else 0 */
} npu_stats;

/* The cause of this thread's latest failure. A deadlock's has several lines. */
const char *npu_error(void);

/* Opens NPU1 or NPU2, which are separate devices. Starts it if no program has it open. */
npu_status npu_open(uint32_t generation, npu_context *context);
/* Destroys the context's buffers, programs and queues too. */
npu_status npu_close(npu_context context);

/* Host memory that the device shares, all zero, of at most 4 GiB. */
npu_status npu_buffer_create(npu_context context, size_t bytes, npu_buffer *buffer);
void *npu_buffer_data(npu_buffer buffer);
/* Launches that were already made keep a buffer or a program until they end. */
npu_status npu_buffer_destroy(npu_buffer buffer);

/* Checks and copies an instruction stream: the words of insts.txt. */
npu_status npu_program_create(npu_context context, const uint32_t *words, size_t count,
                              npu_program *program);
npu_status npu_program_destroy(npu_program program);

/* A queue is a hardware context: it holds the design of a final.xclbin, whose state lasts from one
 * launch to the next. Queues run side by side where their columns fit, and otherwise take turns. */
npu_status npu_queue_create(npu_context context, const void *xclbin, size_t bytes,
                            npu_queue *queue);
/* Drops its unfinished launches. */
npu_status npu_queue_destroy(npu_queue queue);
/* The device's name: "npu1" or "npu2". */
const char *npu_queue_device(npu_queue queue);
npu_status npu_queue_stats(npu_queue queue, npu_stats *stats);
/* Moves into `text` what launches have warned of since the last call, such as a full trace buffer.
 * Each warning ends with a blank line. 4,096 bytes are always enough. */
npu_status npu_queue_warnings(npu_queue queue, char *text, size_t bytes);

/* Returns at once. The program runs after the queue's earlier launches, and its address patches
 * count `buffers` from 0. A queue's tickets count from 1. `ticket` may be NULL. */
npu_status npu_launch(npu_queue queue, npu_program program, const npu_buffer *buffers,
                      size_t buffer_count, uint64_t *ticket);
/* Gives one launch's outcome, or NPU_BUSY after `timeout_ms`, which may be 0 or NPU_FOREVER. */
npu_status npu_wait(npu_queue queue, uint64_t ticket, int timeout_ms);
/* Waits for the launches made so far, and gives the first fault that was not yet reported. */
npu_status npu_synchronize(npu_queue queue);
/* The same, but gives NPU_BUSY instead of waiting. */
npu_status npu_query(npu_queue queue);

/* The queue leaves the array at its next preempt instruction or at the end of the launch, and
 * starts nothing until it is reactivated. */
npu_status npu_deactivate(npu_queue queue);
npu_status npu_reactivate(npu_queue queue);
/* The queue stops in this very cycle, is saved, and stays off the array until it is restored. */
npu_status npu_interrupt(npu_queue queue);
npu_status npu_restore(npu_queue queue);

/* Single-steps the whole device: returns when `cycles` have passed or nothing can run, and the
 * device goes no further than that. UINT64_MAX, or closing the context, lets it run freely. */
npu_status npu_step(npu_context context, uint64_t cycles);

#ifdef __cplusplus
}
#endif

#endif
