#include "npu.h"
#include "xsim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* These agree with _model.py. */
enum request_kind { LOAD_DESIGN, UNLOAD_DESIGN, CHECK_PROGRAM, TAKE_WARNINGS };
struct request {
    uint32_t kind, queue, buffer;
};
enum { OPERATIONS, MEMORY_BYTES, HOST_READ_BYTES, HOST_WRITE_BYTES, TRACE_BYTES };

/* Every handle but a context starts with this, so that closing the context can free it. */
struct object {
    LIST_ENTRY(object) siblings;
    npu_context context;
    xsim_buffer memory;
};

struct npu_context_object {
    xsim_context *device;
    char name[8];
    pthread_mutex_t lock;
    LIST_HEAD(, object) objects;
};

struct npu_buffer_object {
    struct object object;
};

struct npu_program_object {
    struct object object;
};

/* Its memory holds the xclbin only until the device has loaded it. */
struct npu_queue_object {
    struct object object;
    uint32_t id;
};

/* The transport's statuses have the same values as ours. */
#define REQUIRE(pointer)                                                                           \
    if (!(pointer)) return xsim_fail(NPU_INVALID, "%s: `%s` is NULL", __func__, #pointer)

const char *npu_error(void) { return xsim_error(); }

static int create_object(npu_context context, size_t size, const void *content, size_t bytes,
                         struct object **created) {
    struct object *object = calloc(1, size);
    if (!object) return xsim_fail(NPU_SYSTEM, "out of memory");
    int status = xsim_buffer_create(context->device, bytes, &object->memory);
    if (status) {
        free(object);
        return status;
    }
    if (content) memcpy(object->memory.data, content, bytes);
    object->context = context;
    pthread_mutex_lock(&context->lock);
    LIST_INSERT_HEAD(&context->objects, object, siblings);
    pthread_mutex_unlock(&context->lock);
    *created = object;
    return NPU_OK;
}

static int release_memory(struct object *object) {
    if (!object->memory.data) return NPU_OK;
    return xsim_buffer_destroy(object->context->device, &object->memory);
}

static int destroy_object(struct object *object) {
    pthread_mutex_lock(&object->context->lock);
    LIST_REMOVE(object, siblings);
    pthread_mutex_unlock(&object->context->lock);
    int status = release_memory(object);
    free(object);
    return status;
}

static int ask(const struct object *object, enum request_kind kind, uint32_t queue, char *reply,
               size_t *reply_bytes) {
    struct request request = {kind, queue, object->memory.id};
    return xsim_control(object->context->device, &request, sizeof request, reply, reply_bytes);
}

npu_status npu_open(uint32_t generation, npu_context *context) {
    REQUIRE(context);
    if (generation != 1 && generation != 2)
        return xsim_fail(NPU_INVALID, "the generation is 1 or 2, not %u", generation);
    npu_context opened = calloc(1, sizeof *opened);
    if (!opened) return xsim_fail(NPU_SYSTEM, "out of memory");
    snprintf(opened->name, sizeof opened->name, "npu%u", generation);
    int status = xsim_open("xsched_npu_sim._model:NpuModel", opened->name, &opened->device);
    if (status) {
        free(opened);
        return status;
    }
    pthread_mutex_init(&opened->lock, NULL);
    *context = opened;
    return NPU_OK;
}

npu_status npu_close(npu_context context) {
    REQUIRE(context);
    while (!LIST_EMPTY(&context->objects)) destroy_object(LIST_FIRST(&context->objects));
    xsim_close(context->device);
    pthread_mutex_destroy(&context->lock);
    free(context);
    return NPU_OK;
}

npu_status npu_buffer_create(npu_context context, size_t bytes, npu_buffer *buffer) {
    REQUIRE(context);
    REQUIRE(buffer);
    struct object *object = NULL;
    int status = create_object(context, sizeof **buffer, NULL, bytes, &object);
    *buffer = (npu_buffer)object;
    return status;
}

void *npu_buffer_data(npu_buffer buffer) { return buffer ? buffer->object.memory.data : NULL; }

npu_status npu_buffer_destroy(npu_buffer buffer) {
    REQUIRE(buffer);
    return destroy_object(&buffer->object);
}

npu_status npu_program_create(npu_context context, const uint32_t *words, size_t count,
                              npu_program *program) {
    REQUIRE(context);
    REQUIRE(words);
    REQUIRE(program);
    if (!count || count > UINT32_MAX)
        return xsim_fail(NPU_INVALID, "an instruction stream cannot have %zu words", count);
    struct object *object = NULL;
    int status = create_object(context, sizeof **program, words, count * sizeof *words, &object);
    if (status) return status;
    status = ask(object, CHECK_PROGRAM, 0, NULL, NULL);
    if (status)
        destroy_object(object);
    else
        *program = (npu_program)object;
    return status;
}

npu_status npu_program_destroy(npu_program program) {
    REQUIRE(program);
    return destroy_object(&program->object);
}

static xsim_context *device_of(npu_queue queue) { return queue->object.context->device; }

npu_status npu_queue_create(npu_context context, const void *xclbin, size_t bytes,
                            npu_queue *queue) {
    REQUIRE(context);
    REQUIRE(xclbin);
    REQUIRE(queue);
    struct object *object = NULL;
    int status = create_object(context, sizeof **queue, xclbin, bytes, &object);
    if (status) return status;
    npu_queue created = (npu_queue)object;
    status = xsim_queue_create(context->device, &created->id);
    if (!status && (status = ask(object, LOAD_DESIGN, created->id, NULL, NULL)))
        xsim_queue_destroy(context->device, created->id);
    if (status) {
        destroy_object(object);
        return status;
    }
    release_memory(object);
    *queue = created;
    return NPU_OK;
}

npu_status npu_queue_destroy(npu_queue queue) {
    REQUIRE(queue);
    int status = xsim_queue_destroy(device_of(queue), queue->id);
    if (!status) status = ask(&queue->object, UNLOAD_DESIGN, queue->id, NULL, NULL);
    destroy_object(&queue->object);
    return status;
}

const char *npu_queue_device(npu_queue queue) { return queue ? queue->object.context->name : ""; }

npu_status npu_queue_stats(npu_queue queue, npu_stats *stats) {
    REQUIRE(queue);
    REQUIRE(stats);
    xsim_stats seen;
    int status = xsim_get_stats(device_of(queue), queue->id, &seen);
    if (status) return status;
    *stats = (npu_stats){
        .clock = seen.clock,
        .cycles = seen.busy_cycles,
        .operations = seen.counters[OPERATIONS],
        .memory_bytes = seen.counters[MEMORY_BYTES],
        .host_read_bytes = seen.counters[HOST_READ_BYTES],
        .host_write_bytes = seen.counters[HOST_WRITE_BYTES],
        .trace_bytes = seen.counters[TRACE_BYTES],
        .submitted = seen.submitted,
        .completed = seen.completed,
        .failed = seen.failed,
        .preemptions = seen.preemptions,
        .switch_cycles = seen.switch_cycles,
        .preemption_delay = seen.preemption_delay,
        .last_start = seen.last_start,
        .last_end = seen.last_end,
    };
    return NPU_OK;
}

npu_status npu_queue_warnings(npu_queue queue, char *text, size_t bytes) {
    REQUIRE(queue);
    REQUIRE(text);
    if (!bytes) return xsim_fail(NPU_INVALID, "there is no room for the warnings");
    size_t length = bytes - 1;
    int status = ask(&queue->object, TAKE_WARNINGS, queue->id, text, &length);
    text[length] = '\0';
    return status;
}

npu_status npu_launch(npu_queue queue, npu_program program, const npu_buffer *buffers,
                      size_t buffer_count, uint64_t *ticket) {
    REQUIRE(queue);
    REQUIRE(program);
    if (buffer_count > NPU_MAX_BUFFERS)
        return xsim_fail(NPU_LIMIT, "a launch takes at most %d buffers", NPU_MAX_BUFFERS);
    /* The device refuses the memory of another context. */
    uint32_t ids[1 + NPU_MAX_BUFFERS] = {program->object.memory.id};
    for (size_t i = 0; i < buffer_count; i++) {
        REQUIRE(buffers);
        REQUIRE(buffers[i]);
        ids[1 + i] = buffers[i]->object.memory.id;
    }
    return xsim_submit(device_of(queue), queue->id, &queue->id, sizeof queue->id, ids,
                       1 + buffer_count, ticket);
}

npu_status npu_wait(npu_queue queue, uint64_t ticket, int timeout_ms) {
    REQUIRE(queue);
    if (!ticket) return xsim_fail(NPU_INVALID, "tickets count from 1");
    return xsim_wait(device_of(queue), queue->id, ticket, timeout_ms);
}

npu_status npu_synchronize(npu_queue queue) {
    REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->id, 0, XSIM_FOREVER);
}

static int preempt(npu_queue queue, xsim_preemption action) {
    REQUIRE(queue);
    return xsim_preempt(device_of(queue), queue->id, action);
}

npu_status npu_deactivate(npu_queue queue) { return preempt(queue, XSIM_DEACTIVATE); }

npu_status npu_reactivate(npu_queue queue) { return preempt(queue, XSIM_REACTIVATE); }

npu_status npu_interrupt(npu_queue queue) { return preempt(queue, XSIM_INTERRUPT); }

npu_status npu_restore(npu_queue queue) { return preempt(queue, XSIM_RESTORE); }

npu_status npu_step(npu_context context, uint64_t cycles) {
    REQUIRE(context);
    return xsim_step(context->device, cycles);
}
