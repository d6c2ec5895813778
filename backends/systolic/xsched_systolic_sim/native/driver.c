#include "systolic.h"
#include "xsim_handle.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* These agree with _array.py. */
#define MAX_WORDS ((size_t)1 << 26)
#define MAX_INSTRUCTIONS ((size_t)1 << 26)
#define LINK_BYTES_PER_CYCLE 16
#define LINK_LATENCY_CYCLES 1000

struct systolic_context_object {
    xsim_owner owner;
    size_t word_bytes;
};

struct systolic_memory_object {
    xsim_handle handle;
};

/* Its buffer holds the layers, then the instructions. */
struct systolic_program_object {
    xsim_handle handle;
    uint64_t layer_count;
    size_t length;
};

struct systolic_queue_object {
    xsim_handle handle;
    _Atomic uint64_t link_bytes, link_cycles;
};

/* Our statuses have the same values as the transport's, so those are passed on as they are. */
const char *systolic_error(void) { return xsim_error(); }

systolic_status systolic_open(const systolic_config *config, systolic_context *context) {
    XSIM_REQUIRE(config);
    XSIM_REQUIRE(context);
    char name[64];
    snprintf(name, sizeof name, "systolic-%ux%ux%u-%u", config->rows, config->cols, config->depth,
             config->data_bits);
    int status;
    *context = xsim_owner_open("xsched_systolic_sim._model:SystolicModel", name, sizeof **context,
                               &status);
    if (!status) (*context)->word_bytes = config->data_bits / 8;
    return status;
}

systolic_status systolic_close(systolic_context context) {
    XSIM_REQUIRE(context);
    xsim_owner_close(&context->owner);
    return SYSTOLIC_OK;
}

size_t systolic_word_bytes(systolic_context context) { return context ? context->word_bytes : 0; }

systolic_status systolic_memory_create(systolic_context context, size_t words,
                                       systolic_memory *memory) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(memory);
    if (!words || words > MAX_WORDS)
        return xsim_fail(words ? SYSTOLIC_LIMIT : SYSTOLIC_INVALID,
                         "a memory has from 1 to %zu words, not %zu", MAX_WORDS, words);
    int status;
    *memory = xsim_handle_with_buffer(&context->owner, sizeof **memory, words * context->word_bytes,
                                      &status);
    return status;
}

systolic_status systolic_memory_destroy(systolic_memory memory) {
    return xsim_handle_destroy(memory);
}

systolic_status systolic_memory_info(systolic_context context, uint64_t *total_bytes,
                                     uint64_t *free_bytes) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(total_bytes);
    XSIM_REQUIRE(free_bytes);
    return xsim_memory_info(context->owner.device, total_bytes, free_bytes);
}

uint64_t systolic_device_bytes(systolic_context context) {
    uint64_t total_bytes, free_bytes;
    return systolic_memory_info(context, &total_bytes, &free_bytes) ? 0 : total_bytes;
}

systolic_status systolic_swap_out(void) { return xsim_swap_out(); }

systolic_status systolic_swap_in(void) { return xsim_swap_in(); }

systolic_status systolic_program_create(systolic_context context, const uint32_t *instructions,
                                        size_t instruction_count, const systolic_layer *layers,
                                        size_t layer_count, systolic_program *program) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(instructions);
    XSIM_REQUIRE(layers);
    XSIM_REQUIRE(program);
    if (instruction_count > MAX_INSTRUCTIONS || layer_count > MAX_INSTRUCTIONS)
        return xsim_fail(SYSTOLIC_LIMIT, "a program has at most %zu instructions and layers",
                         MAX_INSTRUCTIONS);
    if (!layer_count || layers[0].first_instruction)
        return xsim_fail(SYSTOLIC_INVALID, "a program needs a layer that begins at instruction 0");
    for (size_t i = 1; i < layer_count; i++)
        if (layers[i].first_instruction < layers[i - 1].first_instruction)
            return xsim_fail(SYSTOLIC_INVALID, "layer %zu begins before layer %zu", i, i - 1);

    size_t layer_bytes = layer_count * sizeof *layers;
    size_t instruction_bytes = instruction_count * sizeof *instructions;
    int status;
    *program = xsim_handle_with_buffer(&context->owner, sizeof **program,
                                       layer_bytes + instruction_bytes, &status);
    if (status) return status;
    (*program)->layer_count = layer_count;
    (*program)->length = instruction_count;
    char *data = (*program)->handle.buffer.data;
    memcpy(data, layers, layer_bytes);
    memcpy(data + layer_bytes, instructions, instruction_bytes);
    return SYSTOLIC_OK;
}

systolic_status systolic_program_destroy(systolic_program program) {
    return xsim_handle_destroy(program);
}

size_t systolic_program_length(systolic_program program) { return program ? program->length : 0; }

static xsim_context *device_of(systolic_queue queue) { return queue->handle.owner->device; }

systolic_status systolic_queue_create(systolic_context context, systolic_queue *queue) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(queue);
    int status;
    *queue = xsim_handle_with_queue(&context->owner, sizeof **queue, &status);
    return status;
}

systolic_status systolic_queue_destroy(systolic_queue queue) { return xsim_handle_destroy(queue); }

const char *systolic_queue_device(systolic_queue queue) {
    return queue ? queue->handle.owner->name : "";
}

systolic_status systolic_queue_stats(systolic_queue queue, systolic_stats *stats) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(stats);
    xsim_stats seen;
    int status = xsim_get_stats(device_of(queue), queue->handle.queue, &seen);
    if (status) return status;
    *stats = (systolic_stats){
        XSIM_COMMON_STATS(seen),
        .instructions = seen.counters[0], /* in the order of _model.py's counter_names */
        .operations = seen.counters[1],
        .dram_read_bytes = seen.counters[2],
        .dram_write_bytes = seen.counters[3],
        .link_bytes = queue->link_bytes,
        .link_cycles = queue->link_cycles,
    };
    return SYSTOLIC_OK;
}

static int check_context(systolic_queue queue, const xsim_handle *object, const char *what) {
    if (object->owner == queue->handle.owner) return SYSTOLIC_OK;
    return xsim_fail(SYSTOLIC_INVALID, "the %s belongs to another context than the queue", what);
}

systolic_status systolic_launch(systolic_queue queue, systolic_program program,
                                systolic_memory memory) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(program);
    XSIM_REQUIRE(memory);
    if (check_context(queue, &program->handle, "program") ||
        check_context(queue, &memory->handle, "memory"))
        return SYSTOLIC_INVALID;
    uint32_t buffers[] = {program->handle.buffer.id, memory->handle.buffer.id};
    return xsim_submit(device_of(queue), queue->handle.queue, &program->layer_count,
                       sizeof program->layer_count, buffers, 2, NULL);
}

systolic_status systolic_synchronize(systolic_queue queue) {
    XSIM_REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->handle.queue, 0, XSIM_FOREVER);
}

systolic_status systolic_query(systolic_queue queue) {
    XSIM_REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->handle.queue, 0, 0);
}

static int transfer(systolic_queue queue, systolic_memory memory, size_t address, size_t words,
                    const void *source, void *destination) {
    if (check_context(queue, &memory->handle, "memory")) return SYSTOLIC_INVALID;
    size_t word_bytes = ((systolic_context)queue->handle.owner)->word_bytes;
    size_t size = memory->handle.buffer.size / word_bytes;
    if (address > size || words > size - address)
        return xsim_fail(SYSTOLIC_INVALID, "%zu words at address %zu do not fit in a memory of %zu",
                         words, address, size);
    int status = xsim_wait(device_of(queue), queue->handle.queue, 0, XSIM_FOREVER);
    if (status) return status;
    char *dram = (char *)memory->handle.buffer.data + address * word_bytes;
    size_t bytes = words * word_bytes;
    memcpy(destination ? destination : dram, source ? source : dram, bytes);
    queue->link_bytes += bytes;
    queue->link_cycles +=
        LINK_LATENCY_CYCLES + (bytes + LINK_BYTES_PER_CYCLE - 1) / LINK_BYTES_PER_CYCLE;
    return SYSTOLIC_OK;
}

systolic_status systolic_write(systolic_queue queue, systolic_memory memory, size_t address,
                               const void *source, size_t words) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(memory);
    XSIM_REQUIRE(source);
    return transfer(queue, memory, address, words, source, NULL);
}

systolic_status systolic_read(systolic_queue queue, systolic_memory memory, size_t address,
                              void *destination, size_t words) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(memory);
    XSIM_REQUIRE(destination);
    return transfer(queue, memory, address, words, NULL, destination);
}

systolic_status systolic_deactivate(systolic_queue queue) {
    return xsim_handle_preempt(queue, XSIM_DEACTIVATE);
}

systolic_status systolic_reactivate(systolic_queue queue) {
    return xsim_handle_preempt(queue, XSIM_REACTIVATE);
}

systolic_status systolic_interrupt(systolic_queue queue) {
    return xsim_handle_preempt(queue, XSIM_INTERRUPT);
}

systolic_status systolic_restore(systolic_queue queue) {
    return xsim_handle_preempt(queue, XSIM_RESTORE);
}

systolic_status systolic_step(systolic_context context, uint64_t cycles) {
    XSIM_REQUIRE(context);
    return xsim_step(context->owner.device, cycles);
}
