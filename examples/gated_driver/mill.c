/* Each stream has a worker thread, and one lock guards everything. */
#include "mill.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

struct MillEvent {
    unsigned references;
    MillState state;
};

typedef struct Command {
    struct Command *next;
    int number;
    unsigned us, count;
    MillLog *log;
    MillEvent *done, *after[];
} Command;

struct MillStream {
    pthread_t worker;
    Command *first, *last;
    bool closing;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

#define CHANGE(...)                                                                                \
    pthread_mutex_lock(&lock), (__VA_ARGS__), pthread_cond_broadcast(&changed),                    \
        pthread_mutex_unlock(&lock)
#define AWAIT(condition)                                                                           \
    for (pthread_mutex_lock(&lock); !(condition) || pthread_mutex_unlock(&lock);)                  \
    pthread_cond_wait(&changed, &lock)

MillEvent *millEventNew(void) {
    MillEvent *event = malloc(sizeof *event);
    if (event) *event = (MillEvent){1, MILL_PENDING};
    return event;
}

static void set_state(MillEvent *event, MillState state) {
    CHANGE(__atomic_store_n(&event->state, state, __ATOMIC_RELEASE));
}

void millEventSet(MillEvent *event) { set_state(event, MILL_DONE); }

MillState millEventState(MillEvent *event) {
    return __atomic_load_n(&event->state, __ATOMIC_ACQUIRE);
}

int millEventWait(MillEvent *event) {
    AWAIT(event->state == MILL_DONE);
    return 0;
}

void millEventRetain(MillEvent *event) {
    __atomic_add_fetch(&event->references, 1, __ATOMIC_RELAXED);
}

void millEventRelease(MillEvent *event) {
    if (!__atomic_sub_fetch(&event->references, 1, __ATOMIC_ACQ_REL)) free(event);
}

static void run(Command *command) {
    for (unsigned i = 0; i < command->count; i++) {
        millEventWait(command->after[i]);
        millEventRelease(command->after[i]);
    }
    set_state(command->done, MILL_RUNNING);
    if (command->us) usleep(command->us);
    MillLog *log = command->log;
    if (log) {
        log->numbers[log->count] = command->number;
        __atomic_store_n(&log->count, log->count + 1, __ATOMIC_RELEASE);
    }
    set_state(command->done, MILL_DONE);
    millEventRelease(command->done);
}

static void *work(void *argument) {
    for (MillStream *stream = argument;;) {
        Command *command;
        AWAIT((command = stream->first) || stream->closing);
        if (!command) return NULL;
        run(command);
        CHANGE(stream->first = command->next);
        free(command);
    }
}

int millStreamOpen(MillStream **stream) {
    *stream = calloc(1, sizeof **stream);
    return !*stream || pthread_create(&(*stream)->worker, NULL, work, *stream);
}

int millStreamWait(MillStream *stream) {
    AWAIT(!stream->first);
    return 0;
}

int millStreamClose(MillStream *stream) {
    CHANGE(stream->closing = true);
    pthread_join(stream->worker, NULL);
    free(stream);
    return 0;
}

int millRun(MillStream *stream, int number, unsigned us, MillLog *log, unsigned count,
            MillEvent *const *after, MillEvent **done) {
    Command *command = number >= 0 ? malloc(sizeof *command + count * sizeof *after) : NULL;
    MillEvent *event = command ? millEventNew() : NULL;
    if (!event) return free(command), 1;
    *command = (Command){NULL, number, us, count, log, event};
    for (unsigned i = 0; i < count; i++) millEventRetain(command->after[i] = after[i]);
    if (done) millEventRetain(*done = event);
    CHANGE(*(stream->first ? &stream->last->next : &stream->first) = command,
           stream->last = command);
    return 0;
}

MillEvent *millMark(MillStream *stream) {
    MillEvent *event;
    return millRun(stream, 0, 0, NULL, 0, NULL, &event) ? NULL : event;
}
