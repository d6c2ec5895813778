#include "systolic.h"
#include "xsim.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* These agree with _array.py. */
#define MAX_WORDS ((size_t)1 << 26)
#define MAX_INSTRUCTIONS ((size_t)1 << 26)
#define LINK_BYTES_PER_CYCLE 16
#define LINK_LATENCY_CYCLES 1000

/* What the context must free when it closes. */
struct owned {
    LIST_ENTRY(owned) siblings;
    systolic_context context;
    xsim_buffer buffer; /* a queue has none */
};

struct systolic_context_object {
    xsim_context *device;
    size_t word_bytes;
    char name[64];
    pthread_mutex_t lock;
    LIST_HEAD(, owned) objects;
};

struct systolic_memory_object {
    struct owned owned;
};

/* Its buffer holds the layers, then the instructions. */
struct systolic_program_object {
    struct owned owned;
    uint64_t layer_count;
    size_t length;
};

struct systolic_queue_object {
    struct owned owned;
    uint32_t id;
    _Atomic uint64_t link_bytes, link_cycles;
};

/* The transport's statuses have the same values as ours. */
#define REQUIRE(pointer)                                                                           \
    if (!(pointer)) return xsim_fail(SYSTOLIC_INVALID, "%s: `%s` is NULL", __func__, #pointer)

const char *systolic_error(void) { return xsim_error(); }

static void destroy_object(struct owned *object) {
    systolic_context context = object->context;
    pthread_mutex_lock(&context->lock);
    LIST_REMOVE(object, siblings);
    pthread_mutex_unlock(&context->lock);
    if (object->buffer.data) xsim_buffer_destroy(context->device, &object->buffer);
    free(object);
}

static void *create_object(systolic_context context, size_t size, size_t buffer_bytes,
                           int *status) {
    struct owned *object = calloc(1, size);
    *status = object ? SYSTOLIC_OK : xsim_fail(SYSTOLIC_SYSTEM, "out of memory");
    if (object && buffer_bytes)
        *status = xsim_buffer_create(context->device, buffer_bytes, &object->buffer);
    if (*status) {
        free(object);
        return NULL;
    }
    object->context = context;
    pthread_mutex_lock(&context->lock);
    LIST_INSERT_HEAD(&context->objects, object, siblings);
    pthread_mutex_unlock(&context->lock);
    return object;
}

systolic_status systolic_open(const systolic_config *config, systolic_context *context) {
    REQUIRE(config);
    REQUIRE(context);
    systolic_context opened = calloc(1, sizeof *opened);
    if (!opened) return xsim_fail(SYSTOLIC_SYSTEM, "out of memory");
    snprintf(opened->name, sizeof opened->name, "systolic-%ux%ux%u-%u", config->rows, config->cols,
             config->depth, config->data_bits);
    int status =
        xsim_open("xsched_systolic_sim._model:SystolicModel", opened->name, &opened->device);
    if (status) {
        free(opened);
        return status;
    }
    opened->word_bytes = config->data_bits / 8;
    pthread_mutex_init(&opened->lock, NULL);
    *context = opened;
    return SYSTOLIC_OK;
}

systolic_status systolic_close(systolic_context context) {
    REQUIRE(context);
    while (!LIST_EMPTY(&context->objects)) destroy_object(LIST_FIRST(&context->objects));
    xsim_close(context->device);
    pthread_mutex_destroy(&context->lock);
    free(context);
    return SYSTOLIC_OK;
}

systolic_status systolic_memory_create(systolic_context context, size_t words,
                                       systolic_memory *memory) {
    REQUIRE(context);
    REQUIRE(memory);
    if (!words || words > MAX_WORDS)
        return xsim_fail(words ? SYSTOLIC_LIMIT : SYSTOLIC_INVALID,
                         "a memory has from 1 to %zu words, not %zu", MAX_WORDS, words);
    int status;
    *memory = create_object(context, sizeof **memory, words * context->word_bytes, &status);
    return status;
}

void systolic_memory_destroy(systolic_memory memory) {
    if (memory) destroy_object(&memory->owned);
}

systolic_status systolic_program_create(systolic_context context, const uint32_t *instructions,
                                        size_t instruction_count, const systolic_layer *layers,
                                        size_t layer_count, systolic_program *program) {
    REQUIRE(context);
    REQUIRE(instructions);
    REQUIRE(layers);
    REQUIRE(program);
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
    *program = create_object(context, sizeof **program, layer_bytes + instruction_bytes, &status);
    if (status) return status;
    (*program)->layer_count = layer_count;
    (*program)->length = instruction_count;
    char *data = (*program)->owned.buffer.data;
    memcpy(data, layers, layer_bytes);
    memcpy(data + layer_bytes, instructions, instruction_bytes);
    return SYSTOLIC_OK;
}

void systolic_program_destroy(systolic_program program) {
    if (program) destroy_object(&program->owned);
}

size_t systolic_program_length(systolic_program program) { return program ? program->length : 0; }

static xsim_context *device_of(systolic_queue queue) { return queue->owned.context->device; }

systolic_status systolic_queue_create(systolic_context context, systolic_queue *queue) {
    REQUIRE(context);
    REQUIRE(queue);
    int status;
    systolic_queue created = create_object(context, sizeof *created, 0, &status);
    if (status) return status;
    status = xsim_queue_create(context->device, &created->id);
    if (status)
        destroy_object(&created->owned);
    else
        *queue = created;
    return status;
}

systolic_status systolic_queue_destroy(systolic_queue queue) {
    REQUIRE(queue);
    int status = xsim_queue_destroy(device_of(queue), queue->id);
    destroy_object(&queue->owned);
    return status;
}

const char *systolic_queue_device(systolic_queue queue) {
    return queue ? queue->owned.context->name : "";
}

systolic_status systolic_queue_stats(systolic_queue queue, systolic_stats *stats) {
    REQUIRE(queue);
    REQUIRE(stats);
    xsim_stats seen;
    int status = xsim_get_stats(device_of(queue), queue->id, &seen);
    if (status) return status;
    *stats = (systolic_stats){
        .clock = seen.clock,
        .cycles = seen.busy_cycles,
        .instructions = seen.counters[0], /* in the order of _model.py's counter_names */
        .operations = seen.counters[1],
        .dram_read_bytes = seen.counters[2],
        .dram_write_bytes = seen.counters[3],
        .link_bytes = queue->link_bytes,
        .link_cycles = queue->link_cycles,
        .submitted = seen.submitted,
        .completed = seen.completed,
        .failed = seen.failed,
        .wait_cycles = seen.wait_cycles,
        .preemptions = seen.preemptions,
        .switch_cycles = seen.switch_cycles,
        .preemption_delay = seen.preemption_delay,
        .last_start = seen.last_start,
        .last_end = seen.last_end,
        .held_level = seen.held_level,
    };
    return SYSTOLIC_OK;
}

static int check_context(systolic_queue queue, const struct owned *object, const char *what) {
    if (object->context == queue->owned.context) return SYSTOLIC_OK;
    return xsim_fail(SYSTOLIC_INVALID, "the %s belongs to another context than the queue", what);
}

systolic_status systolic_launch(systolic_queue queue, systolic_program program,
                                systolic_memory memory) {
    REQUIRE(queue);
    REQUIRE(program);
    REQUIRE(memory);
    if (check_context(queue, &program->owned, "program") ||
        check_context(queue, &memory->owned, "memory"))
        return SYSTOLIC_INVALID;
    uint32_t buffers[] = {program->owned.buffer.id, memory->owned.buffer.id};
    return xsim_submit(device_of(queue), queue->id, &program->layer_count,
                       sizeof program->layer_count, buffers, 2, NULL);
}

systolic_status systolic_synchronize(systolic_queue queue) {
    REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->id, 0, XSIM_FOREVER);
}

systolic_status systolic_query(systolic_queue queue) {
    REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->id, 0, 0);
}

static int transfer(systolic_queue queue, systolic_memory memory, size_t address, size_t words,
                    const void *source, void *destination) {
    if (check_context(queue, &memory->owned, "memory")) return SYSTOLIC_INVALID;
    size_t word_bytes = queue->owned.context->word_bytes;
    size_t size = memory->owned.buffer.size / word_bytes;
    if (address > size || words > size - address)
        return xsim_fail(SYSTOLIC_INVALID, "%zu words at address %zu do not fit in a memory of %zu",
                         words, address, size);
    int status = xsim_wait(device_of(queue), queue->id, 0, XSIM_FOREVER);
    if (status) return status;
    char *dram = (char *)memory->owned.buffer.data + address * word_bytes;
    size_t bytes = words * word_bytes;
    memcpy(destination ? destination : dram, source ? source : dram, bytes);
    queue->link_bytes += bytes;
    queue->link_cycles +=
        LINK_LATENCY_CYCLES + (bytes + LINK_BYTES_PER_CYCLE - 1) / LINK_BYTES_PER_CYCLE;
    return SYSTOLIC_OK;
}

systolic_status systolic_write(systolic_queue queue, systolic_memory memory, size_t address,
                               const void *source, size_t words) {
    REQUIRE(queue);
    REQUIRE(memory);
    REQUIRE(source);
    return transfer(queue, memory, address, words, source, NULL);
}

systolic_status systolic_read(systolic_queue queue, systolic_memory memory, size_t address,
                              void *destination, size_t words) {
    REQUIRE(queue);
    REQUIRE(memory);
    REQUIRE(destination);
    return transfer(queue, memory, address, words, NULL, destination);
}

static int preempt(systolic_queue queue, xsim_preemption action) {
    REQUIRE(queue);
    return xsim_preempt(device_of(queue), queue->id, action);
}

systolic_status systolic_deactivate(systolic_queue queue) {
    return preempt(queue, XSIM_DEACTIVATE);
}

systolic_status systolic_reactivate(systolic_queue queue) {
    return preempt(queue, XSIM_REACTIVATE);
}

systolic_status systolic_interrupt(systolic_queue queue) { return preempt(queue, XSIM_INTERRUPT); }

systolic_status systolic_restore(systolic_queue queue) { return preempt(queue, XSIM_RESTORE); }

systolic_status systolic_step(systolic_context context, uint64_t cycles) {
    REQUIRE(context);
    return xsim_step(context->device, cycles);
}
