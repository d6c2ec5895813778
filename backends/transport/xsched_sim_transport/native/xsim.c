/* Requests to the device. Each carries a socket of its own for the reply, so threads share no
 * state and need no lock, and a long wait delays no other call. */
#define _GNU_SOURCE
#include "xsim_launch.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* These agree with _protocol.py. */
#define VERSION 2
#define MAX_MESSAGE 4096
enum operation {
    HELLO,
    BUFFER_CREATE,
    BUFFER_DESTROY,
    QUEUE_CREATE,
    QUEUE_DESTROY,
    SUBMIT,
    WAIT,
    PREEMPT,
    STATS,
    CONTROL,
    STEP,
    MEMORY_INFO,
    MOVE_OUT,
    MOVE_IN,
};
struct request_header {
    uint32_t version, operation, target, buffer_count;
    int64_t timeout_ms;
    uint64_t value;
};
struct reply_header {
    uint64_t status, value;
};

struct xsim_context {
    int connection;
    int device_pid;
    struct sockaddr_un address;
};

struct call {
    struct request_header request;
    const uint32_t *buffers;
    const void *payload;
    size_t payload_size;
    /* What comes back. */
    uint64_t value;
    void *data;
    size_t data_size; /* the room, then the length */
    int *file;
};

union file_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static _Thread_local char latest_error[MAX_MESSAGE];

const char *xsim_error(void) { return latest_error; }

int xsim_fail(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(latest_error, sizeof latest_error, format, arguments);
    va_end(arguments);
    return status;
}

static int lost(const xsim_context *context) {
    return xsim_fail(XSIM_LOST, "the simulated device has ended (its log is %s.log)",
                     context->address.sun_path);
}

static int send_request(xsim_context *context, struct call *call, int reply_socket) {
    call->request.version = VERSION;
    struct iovec parts[] = {
        {&call->request, sizeof call->request},
        {(void *)call->buffers, call->request.buffer_count * sizeof *call->buffers},
        {(void *)call->payload, call->payload_size},
    };
    union file_message file = {.room = {0}};
    file.header.cmsg_len = CMSG_LEN(sizeof(int));
    file.header.cmsg_level = SOL_SOCKET;
    file.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&file.header), &reply_socket, sizeof(int));
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 3, .msg_control = &file, .msg_controllen = sizeof file};
    if (TEMP_FAILURE_RETRY(sendmsg(context->connection, &message, MSG_NOSIGNAL)) >= 0)
        return XSIM_OK;
    if (errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN) return lost(context);
    return xsim_fail(XSIM_SYSTEM, "cannot reach the simulated device: %m");
}

static int receive_reply(xsim_context *context, struct call *call, int reply_socket) {
    /* Watch the connection too: a child forked just now may hold the reply's other end open. */
    struct pollfd watched[] = {{reply_socket, POLLIN, 0}, {context->connection, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(watched, 2, -1)) < 0)
        return xsim_fail(XSIM_SYSTEM, "cannot wait for the simulated device: %m");

    struct reply_header reply;
    char text[MAX_MESSAGE];
    struct iovec parts[] = {{&reply, sizeof reply}, {text, sizeof text}};
    union file_message file;
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &file, .msg_controllen = sizeof file};
    ssize_t size = recvmsg(reply_socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < (ssize_t)sizeof reply) return lost(context);
    size_t length = (size_t)size - sizeof reply;
    if (reply.status) return xsim_fail((int)reply.status, "%.*s", (int)length, text);

    if (call->file && CMSG_FIRSTHDR(&message))
        memcpy(call->file, CMSG_DATA(&file.header), sizeof(int));
    if (call->data && length > call->data_size)
        return xsim_fail(XSIM_LIMIT, "the reply has %zu bytes, and there is room for %zu", length,
                         call->data_size);
    if (call->data) memcpy(call->data, text, length);
    call->data_size = length;
    call->value = reply.value;
    return XSIM_OK;
}

static int ask(xsim_context *context, struct call *call) {
    if (!context) return xsim_fail(XSIM_INVALID, "the context is NULL");
    if (call->payload_size > XSIM_MAX_PAYLOAD)
        return xsim_fail(XSIM_LIMIT, "a message of %zu bytes is over the limit of %d",
                         call->payload_size, XSIM_MAX_PAYLOAD);
    int ends[2], saved = errno; /* a retried wait leaves EINTR there */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return xsim_fail(XSIM_SYSTEM, "cannot make a socket: %m");
    int status = send_request(context, call, ends[1]);
    close(ends[1]);
    if (!status) status = receive_reply(context, call, ends[0]);
    close(ends[0]);
    errno = saved;
    return status;
}

static int tell(xsim_context *context, enum operation operation, uint32_t target, uint64_t value) {
    struct call call = {.request = {.operation = operation, .target = target, .value = value}};
    return ask(context, &call);
}

static int greet(xsim_context *context, const char *model, const char *name) {
    int status;
    bool started;
    int attempts = 5; /* a device that we only joined may have been on its way out */
    do {
        status = xsim_connect(&context->address, model, name, &context->connection, &started);
        if (status) return status;
        struct call hello = {.request.operation = HELLO};
        status = ask(context, &hello);
        context->device_pid = (int)hello.value;
        if (status) close(context->connection);
    } while (status == XSIM_LOST && !started && --attempts);
    if (status != XSIM_LOST) return status;
    return xsim_fail(XSIM_LOST,
                     "device %s did not start: see %s.log, or set XSCHED_SIM_PYTHON to the Python "
                     "that has xsched",
                     name, context->address.sun_path);
}

int xsim_open(const char *model, const char *name, xsim_context **context) {
    *context = NULL;
    xsim_context *opened = calloc(1, sizeof *opened);
    if (!opened) return xsim_fail(XSIM_SYSTEM, "out of memory");
    int status = xsim_find_address(name, &opened->address);
    if (!status) status = greet(opened, model, name);
    if (status)
        free(opened);
    else
        *context = opened;
    return status;
}

void xsim_close(xsim_context *context) {
    if (!context) return;
    close(context->connection);
    free(context);
}

int xsim_device_pid(const xsim_context *context) { return context->device_pid; }

const char *xsim_device_key(const xsim_context *context) { return context->address.sun_path; }

int xsim_buffer_create(xsim_context *context, size_t size, xsim_buffer *buffer) {
    int file = -1;
    struct call call = {.request = {.operation = BUFFER_CREATE, .value = size}, .file = &file};
    int status = ask(context, &call);
    if (status) return status;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    int error = file < 0 ? EMFILE : errno;
    if (file >= 0) close(file);
    if (data == MAP_FAILED) {
        tell(context, BUFFER_DESTROY, (uint32_t)call.value, 0);
        return xsim_fail(XSIM_SYSTEM, "cannot map %zu bytes: %s", size, strerror(error));
    }
    *buffer = (xsim_buffer){.id = (uint32_t)call.value, .data = data, .size = size};
    return XSIM_OK;
}

int xsim_buffer_destroy(xsim_context *context, xsim_buffer *buffer) {
    uint32_t id = buffer->id;
    if (buffer->data) munmap(buffer->data, buffer->size);
    *buffer = (xsim_buffer){0};
    return tell(context, BUFFER_DESTROY, id, 0);
}

int xsim_memory_info(xsim_context *context, uint64_t *total_bytes, uint64_t *free_bytes) {
    uint64_t sizes[2];
    struct call call = {.request.operation = MEMORY_INFO, .data = sizes, .data_size = sizeof sizes};
    int status = ask(context, &call);
    if (status) return status;
    *total_bytes = sizes[0];
    *free_bytes = sizes[1];
    return XSIM_OK;
}

int xsim_move_out(xsim_context *context) { return tell(context, MOVE_OUT, 0, 0); }

int xsim_move_in(xsim_context *context) { return tell(context, MOVE_IN, 0, 0); }

int xsim_queue_create(xsim_context *context, uint32_t *queue) {
    struct call call = {.request.operation = QUEUE_CREATE};
    int status = ask(context, &call);
    *queue = (uint32_t)call.value;
    return status;
}

int xsim_queue_destroy(xsim_context *context, uint32_t queue) {
    return tell(context, QUEUE_DESTROY, queue, 0);
}

int xsim_submit(xsim_context *context, uint32_t queue, const void *payload, size_t size,
                const uint32_t *buffers, size_t buffer_count, uint64_t *ticket) {
    if (buffer_count > XSIM_MAX_COMMAND_BUFFERS)
        return xsim_fail(XSIM_LIMIT, "a command with %zu buffers is over the limit of %d",
                         buffer_count, XSIM_MAX_COMMAND_BUFFERS);
    struct call call = {
        .request = {.operation = SUBMIT, .target = queue, .buffer_count = (uint32_t)buffer_count},
        .buffers = buffers,
        .payload = payload,
        .payload_size = size,
    };
    int status = ask(context, &call);
    if (ticket) *ticket = call.value;
    return status;
}

int xsim_wait(xsim_context *context, uint32_t queue, uint64_t ticket, int timeout_ms) {
    struct call call = {
        .request = {.operation = WAIT, .target = queue, .timeout_ms = timeout_ms, .value = ticket}};
    return ask(context, &call);
}

int xsim_preempt(xsim_context *context, uint32_t queue, xsim_preemption action) {
    return tell(context, PREEMPT, queue, action);
}

int xsim_get_stats(xsim_context *context, uint32_t queue, xsim_stats *stats) {
    struct call call = {.request = {.operation = STATS, .target = queue},
                        .data = stats,
                        .data_size = sizeof *stats};
    return ask(context, &call);
}

int xsim_control(xsim_context *context, const void *request, size_t size, void *reply,
                 size_t *reply_size) {
    struct call call = {.request.operation = CONTROL,
                        .payload = request,
                        .payload_size = size,
                        .data = reply,
                        .data_size = reply_size ? *reply_size : 0};
    int status = ask(context, &call);
    if (reply_size) *reply_size = status ? 0 : call.data_size;
    return status;
}

int xsim_step(xsim_context *context, uint64_t cycles) { return tell(context, STEP, 0, cycles); }
