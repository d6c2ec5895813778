/* The driver of the simulated systolic array. Link with -lsystolic.
 *
 * Any thread may call any function, also while another waits in systolic_synchronize. Nothing may
 * use a handle while it is being destroyed, or afterwards. Sizes and addresses count words, which
 * are uint16_t or uint32_t as the configuration says, except where they are named `bytes`. */
#ifndef SYSTOLIC_H
#define SYSTOLIC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    SYSTOLIC_OK = 0,
    SYSTOLIC_INVALID = 1,
    SYSTOLIC_LIMIT = 2,
    SYSTOLIC_FAULT = 3, /* a launch met a bad opcode or address; later launches still run */
    SYSTOLIC_BUSY = 4,
    SYSTOLIC_LOST = 5, /* the device process ended; close the context and open another */
    SYSTOLIC_SYSTEM = 6,
    SYSTOLIC_OUT_OF_MEMORY = 7 /* the device's memory is too full; the call changed nothing */
} systolic_status;

typedef struct systolic_context_object *systolic_context;
typedef struct systolic_memory_object *systolic_memory;
typedef struct systolic_program_object *systolic_program;
typedef struct systolic_queue_object *systolic_queue;

/* Each configuration is a device of its own. */
typedef struct {
    uint32_t rows, cols, depth;
    uint32_t data_bits; /* 16 or 32 */
} systolic_config;

/* The strides of the instructions from `first_instruction` up to the next layer's. */
typedef struct {
    uint32_t first_instruction, m_pad, n_pad;
} systolic_layer;

/* One queue's totals. Times are in modelled cycles. */
typedef struct {
    uint64_t clock; /* the device's, which stands still while it has no work */
    uint64_t cycles, instructions;
    uint64_t operations; /* a multiplication and an addition count as two */
    uint64_t dram_read_bytes, dram_write_bytes;
    uint64_t link_bytes, link_cycles; /* reads and writes by the host, beside the array's time */
    uint64_t submitted, completed, failed;
    uint64_t wait_cycles; /* off the array with a launch to run; added when it gets on */
    uint64_t preemptions, switch_cycles;
    uint64_t preemption_delay; /* from the latest deactivate or interrupt until it was off */
    uint64_t last_start, last_end;
    uint64_t held_level; /* 3 while interrupted, else 2 while deactivated, else 0 */
} systolic_stats;

/* The cause of this thread's latest failure. */
const char *systolic_error(void);

/* Starts the device if no program has it open. */
systolic_status systolic_open(const systolic_config *config, systolic_context *context);
/* Destroys the context's memories, programs and queues too. */
systolic_status systolic_close(systolic_context context);
/* The bytes in one of its words: 2 or 4. */
size_t systolic_word_bytes(systolic_context context);

/* A DRAM of its own, all zero, with at most 2^26 words. A launch can reach only the one given. */
systolic_status systolic_memory_create(systolic_context context, size_t words,
                                       systolic_memory *memory);
/* Launches that were already made keep a memory or a program until they end. */
systolic_status systolic_memory_destroy(systolic_memory memory);

/* The bytes that the memories and programs of all processes share on the context's device. */
uint64_t systolic_device_bytes(systolic_context context);
systolic_status systolic_memory_info(systolic_context context, uint64_t *total_bytes,
                                     uint64_t *free_bytes);
/* Moves all of this process's memories and programs to the host, and returns when their room on
 * the devices is free. A running launch stops after its current instruction. Handles and addresses
 * stay valid: reads, writes and new memories go to the host, and launches wait for the swap in. */
systolic_status systolic_swap_out(void);
/* Brings all of them back, or gives SYSTOLIC_OUT_OF_MEMORY and leaves all of them on the host.
 * Neither call does anything if the memory is where it asks for. */
systolic_status systolic_swap_in(void);

/* Copies the arrays. The layers are in order, and the first begins at instruction 0. */
systolic_status systolic_program_create(systolic_context context, const uint32_t *instructions,
                                        size_t instruction_count, const systolic_layer *layers,
                                        size_t layer_count, systolic_program *program);
systolic_status systolic_program_destroy(systolic_program program);
/* Its number of instructions. */
size_t systolic_program_length(systolic_program program);

systolic_status systolic_queue_create(systolic_context context, systolic_queue *queue);
/* Drops its unfinished launches. */
systolic_status systolic_queue_destroy(systolic_queue queue);
/* The device's name, such as "systolic-4x4x4-16". */
const char *systolic_queue_device(systolic_queue queue);
systolic_status systolic_queue_stats(systolic_queue queue, systolic_stats *stats);

/* Returns at once. The program runs after the queue's earlier launches, on buffers of zeros. */
systolic_status systolic_launch(systolic_queue queue, systolic_program program,
                                systolic_memory memory);
/* Waits for the launches made so far, and gives the first fault that was not yet reported. */
systolic_status systolic_synchronize(systolic_queue queue);
/* The same, but gives SYSTOLIC_BUSY instead of waiting. */
systolic_status systolic_query(systolic_queue queue);

/* Each synchronizes the queue, and if that succeeds, copies over the host link. */
systolic_status systolic_write(systolic_queue queue, systolic_memory memory, size_t address,
                               const void *source, size_t words);
systolic_status systolic_read(systolic_queue queue, systolic_memory memory, size_t address,
                              void *destination, size_t words);

/* The queue leaves the array after the next STORE, and starts nothing until it is reactivated. */
systolic_status systolic_deactivate(systolic_queue queue);
systolic_status systolic_reactivate(systolic_queue queue);
/* The queue leaves the array after the current instruction, until it is restored. */
systolic_status systolic_interrupt(systolic_queue queue);
systolic_status systolic_restore(systolic_queue queue);

/* Single-steps the whole device: returns when `cycles` have passed or nothing can run, and the
 * device goes no further than that. UINT64_MAX, or closing the context, lets it run freely. */
systolic_status systolic_step(systolic_context context, uint64_t cycles);

#ifdef __cplusplus
}
#endif

#endif
