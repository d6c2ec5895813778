#include "npu.h"
#include "xsim_handle.h"

#include <string.h>

/* These agree with _model.py. */
enum request_kind { LOAD_DESIGN, UNLOAD_DESIGN, CHECK_PROGRAM, TAKE_WARNINGS };
struct request {
    uint32_t kind, queue, buffer;
};
enum { OPERATIONS, MEMORY_BYTES, LINK_READ_BYTES, LINK_WRITE_BYTES, TRACE_BYTES };

struct npu_context_object {
    xsim_owner owner;
};

struct npu_buffer_object {
    xsim_handle handle;
};

struct npu_program_object {
    xsim_handle handle;
};

struct npu_queue_object {
    xsim_handle handle;
};

/* Our statuses have the same values as the transport's, so those are passed on as they are. */
const char *npu_error(void) { return xsim_error(); }

static int ask(const xsim_handle *handle, enum request_kind kind, uint32_t queue, char *reply,
               size_t *reply_bytes) {
    struct request request = {kind, queue, handle->buffer.id};
    return xsim_control(handle->owner->device, &request, sizeof request, reply, reply_bytes);
}

/* Gives the device a copy of `content`, and a request about it. NULL if it refuses. */
static void *offer(npu_context context, const void *content, size_t bytes, enum request_kind kind,
                   uint32_t queue, int *status) {
    xsim_handle *copy = xsim_handle_with_buffer(&context->owner, sizeof *copy, bytes, status);
    if (*status) return NULL;
    memcpy(copy->buffer.data, content, bytes);
    *status = ask(copy, kind, queue, NULL, NULL);
    if (*status) xsim_handle_destroy(copy);
    return *status ? NULL : copy;
}

npu_status npu_open(uint32_t generation, npu_context *context) {
    XSIM_REQUIRE(context);
    if (generation != 1 && generation != 2)
        return xsim_fail(NPU_INVALID, "the generation is 1 or 2, not %u", generation);
    const char *name = generation == 1 ? "npu1" : "npu2";
    int status;
    *context = xsim_owner_open("xsched_npu_sim._model:NpuModel", name, sizeof **context, &status);
    return status;
}

npu_status npu_close(npu_context context) {
    XSIM_REQUIRE(context);
    xsim_owner_close(&context->owner);
    return NPU_OK;
}

npu_status npu_buffer_create(npu_context context, size_t bytes, npu_buffer *buffer) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(buffer);
    int status;
    *buffer = xsim_handle_with_buffer(&context->owner, sizeof **buffer, bytes, &status);
    return status;
}

void *npu_buffer_data(npu_buffer buffer) { return buffer ? buffer->handle.buffer.data : NULL; }

npu_status npu_buffer_destroy(npu_buffer buffer) { return xsim_handle_destroy(buffer); }

npu_status npu_program_create(npu_context context, const uint32_t *words, size_t count,
                              npu_program *program) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(words);
    XSIM_REQUIRE(program);
    if (!count || count > UINT32_MAX)
        return xsim_fail(NPU_INVALID, "an instruction stream cannot have %zu words", count);
    int status;
    *program = offer(context, words, count * sizeof *words, CHECK_PROGRAM, 0, &status);
    return status;
}

npu_status npu_program_destroy(npu_program program) { return xsim_handle_destroy(program); }

static xsim_context *device_of(npu_queue queue) { return queue->handle.owner->device; }

npu_status npu_queue_create(npu_context context, const void *xclbin, size_t bytes,
                            npu_queue *queue) {
    XSIM_REQUIRE(context);
    XSIM_REQUIRE(xclbin);
    XSIM_REQUIRE(queue);
    int status;
    *queue = xsim_handle_with_queue(&context->owner, sizeof **queue, &status);
    if (status) return status;
    void *design = offer(context, xclbin, bytes, LOAD_DESIGN, (*queue)->handle.queue, &status);
    if (design) return xsim_handle_destroy(design);
    xsim_handle_destroy(*queue);
    *queue = NULL;
    return status;
}

npu_status npu_queue_destroy(npu_queue queue) {
    XSIM_REQUIRE(queue);
    /* The design is unloaded only when no launch is left to run on it. */
    xsim_handle gone = queue->handle;
    int status = xsim_handle_destroy(queue);
    return status ? status : ask(&gone, UNLOAD_DESIGN, gone.queue, NULL, NULL);
}

const char *npu_queue_device(npu_queue queue) { return queue ? queue->handle.owner->name : ""; }

npu_status npu_queue_stats(npu_queue queue, npu_stats *stats) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(stats);
    xsim_stats seen;
    int status = xsim_get_stats(device_of(queue), queue->handle.queue, &seen);
    if (status) return status;
    *stats = (npu_stats){
        XSIM_COMMON_STATS(seen),
        .operations = seen.counters[OPERATIONS],
        .memory_bytes = seen.counters[MEMORY_BYTES],
        .link_read_bytes = seen.counters[LINK_READ_BYTES],
        .link_write_bytes = seen.counters[LINK_WRITE_BYTES],
        .trace_bytes = seen.counters[TRACE_BYTES],
    };
    return NPU_OK;
}

npu_status npu_queue_warnings(npu_queue queue, char *text, size_t bytes) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(text);
    if (!bytes) return xsim_fail(NPU_INVALID, "there is no room for the warnings");
    size_t length = bytes - 1;
    int status = ask(&queue->handle, TAKE_WARNINGS, queue->handle.queue, text, &length);
    text[length] = '\0';
    return status;
}

npu_status npu_launch(npu_queue queue, npu_program program, const npu_buffer *buffers,
                      size_t buffer_count, uint64_t *ticket) {
    XSIM_REQUIRE(queue);
    XSIM_REQUIRE(program);
    if (buffer_count > NPU_MAX_BUFFERS)
        return xsim_fail(NPU_LIMIT, "a launch takes at most %d buffers", NPU_MAX_BUFFERS);
    /* The device refuses the memory of another context. */
    uint32_t ids[1 + NPU_MAX_BUFFERS] = {program->handle.buffer.id};
    for (size_t i = 0; i < buffer_count; i++) {
        XSIM_REQUIRE(buffers);
        XSIM_REQUIRE(buffers[i]);
        ids[1 + i] = buffers[i]->handle.buffer.id;
    }
    return xsim_submit(device_of(queue), queue->handle.queue, &queue->handle.queue,
                       sizeof queue->handle.queue, ids, 1 + buffer_count, ticket);
}

npu_status npu_wait(npu_queue queue, uint64_t ticket, int timeout_ms) {
    XSIM_REQUIRE(queue);
    if (!ticket) return xsim_fail(NPU_INVALID, "tickets count from 1");
    return xsim_wait(device_of(queue), queue->handle.queue, ticket, timeout_ms);
}

npu_status npu_synchronize(npu_queue queue) {
    XSIM_REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->handle.queue, 0, XSIM_FOREVER);
}

npu_status npu_query(npu_queue queue) {
    XSIM_REQUIRE(queue);
    return xsim_wait(device_of(queue), queue->handle.queue, 0, 0);
}

npu_status npu_deactivate(npu_queue queue) { return xsim_handle_preempt(queue, XSIM_DEACTIVATE); }

npu_status npu_reactivate(npu_queue queue) { return xsim_handle_preempt(queue, XSIM_REACTIVATE); }

npu_status npu_interrupt(npu_queue queue) { return xsim_handle_preempt(queue, XSIM_INTERRUPT); }

npu_status npu_restore(npu_queue queue) { return xsim_handle_preempt(queue, XSIM_RESTORE); }

npu_status npu_step(npu_context context, uint64_t cycles) {
    XSIM_REQUIRE(context);
    return xsim_step(context->owner.device, cycles);
}
