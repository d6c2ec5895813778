#include "tick.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QUEUES = 64, TEXT_BYTES = 1 << 16, TICKET_STEP = 1000 };

struct tick_context {
    int queue_count;
    char text[QUEUES][TEXT_BYTES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_ticket;
static _Atomic int is_stuck; /* from a job named "stuck" until the next separator */
static _Thread_local const char *error = "";

static uint64_t append(tick_context *context, int queue, const void *data, size_t size) {
    pthread_mutex_lock(&lock);
    strncat(context->text[queue], data, size);
    uint64_t ticket = last_ticket += TICKET_STEP;
    pthread_mutex_unlock(&lock);
    if (getenv("TICK_ECHO")) fwrite(data, 1, size, stdout);
    return ticket;
}

tick_context *tick_open(const char *card, int unit) {
    return *card && unit >= 0 ? calloc(1, sizeof(tick_context)) : NULL;
}

void tick_close(tick_context *context) { free(context); }

tick_status tick_queue_new(tick_context *context, int *queue) {
    *queue = __atomic_fetch_add(&context->queue_count, 1, __ATOMIC_RELAXED) % QUEUES;
    return TICK_OK;
}

tick_status tick_queue_free(tick_context *context, int queue) {
    context->text[queue][0] = '\0';
    return TICK_OK;
}

tick_status tick_submit(tick_context *context, int queue, const tick_job *job, uint64_t *ticket) {
    if (!job || strcmp(job->name, "bad") == 0) {
        error = "a bad job";
        return TICK_REFUSED;
    }
    if (strcmp(job->name, "stuck") == 0) is_stuck = 1;
    *ticket = append(context, queue, job->name, strlen(job->name));
    for (int i = 0; i < job->part_count; i++)
        append(context, queue, job->parts[i].data, job->parts[i].size);
    return TICK_OK;
}

int64_t tick_mark(tick_context *context, int queue, const tick_code code) {
    return append(context, queue, code, sizeof(tick_code));
}

tick_status tick_wait(tick_context *context, int queue, uint64_t ticket, int timeout_ms) {
    if (is_stuck && timeout_ms >= 0) return append(context, queue, "slept", 5), TICK_TIMEOUT;
    while (is_stuck) usleep(1000);
    pthread_mutex_lock(&lock);
    int known = ticket % TICKET_STEP == 0 && ticket <= last_ticket;
    pthread_mutex_unlock(&lock);
    return known ? TICK_OK : TICK_FAILED;
}

tick_status tick_flush(void) { return TICK_OK; }
void tick_separate(tick_context *context, int queue) {
    append(context, queue, "|", 1);
    is_stuck = 0;
}
const char *tick_text(tick_context *context, int queue) { return context->text[queue]; }
const char *tick_error(void) { return error; }
