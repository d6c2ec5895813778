/* Each queue has a worker thread. The device, which all programs share, is a lock on this
 * library's own file, held for one piece at a time. */
#define _GNU_SOURCE
#include "toy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { STEP_US = 1000, HAND_OVER_US = 50 };

typedef struct Command {
    struct Command *next;
    ToyEffort effort;
    ToyLog *log;
    size_t count;
    int values[];
} Command;

struct ToyQueue {
    pthread_t worker;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Command *first, *last;
    bool paused, frozen, closing;
    ToyStatus failure;
    int file;
};

static void wait_while(ToyQueue *queue, const bool *flag) {
    pthread_mutex_lock(&queue->lock);
    while (*flag) pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

static void run_piece(ToyQueue *queue, unsigned left_us) {
    wait_while(queue, &queue->paused);
    while (left_us) {
        wait_while(queue, &queue->frozen);
        flock(queue->file, LOCK_EX);
        while (left_us && !__atomic_load_n(&queue->frozen, __ATOMIC_RELAXED)) {
            unsigned step_us = left_us < STEP_US ? left_us : STEP_US;
            usleep(step_us);
            left_us -= step_us;
        }
        flock(queue->file, LOCK_UN);
        usleep(HAND_OVER_US); /* lets a waiting program take the lock */
    }
}

static ToyStatus run_command(ToyQueue *queue, const Command *command) {
    for (unsigned piece = 0; piece < command->effort.pieces; piece++)
        run_piece(queue, command->effort.piece_us);
    ToyLog *log = command->log;
    if (log->count == log->capacity) return TOY_LOG_FULL;
    long sum = 0;
    for (size_t i = 0; i < command->count; i++) sum += command->values[i];
    log->sums[log->count] = sum;
    __atomic_store_n(&log->count, log->count + 1, __ATOMIC_RELEASE);
    return TOY_OK;
}

static void *work(void *argument) {
    ToyQueue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (queue->first || !queue->closing) {
        Command *command = queue->first;
        if (!command) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        ToyStatus status = run_command(queue, command);
        pthread_mutex_lock(&queue->lock);
        if (queue->failure == TOY_OK) queue->failure = status;
        queue->first = command->next;
        free(command);
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static ToyStatus set(ToyQueue *queue, bool *flag, bool value) {
    pthread_mutex_lock(&queue->lock);
    __atomic_store_n(flag, value, __ATOMIC_RELAXED);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return TOY_OK;
}

ToyStatus toyQueueCreate(int device, ToyQueue **created) {
    Dl_info self;
    if (device != 0 || !created || !dladdr((void *)work, &self)) return TOY_BAD_ARGUMENT;
    ToyQueue *queue = malloc(sizeof *queue);
    if (!queue) return TOY_NO_MEMORY;
    *queue = (ToyQueue){.lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .file = open(self.dli_fname, O_RDONLY | O_CLOEXEC)};
    if (pthread_create(&queue->worker, NULL, work, queue) != 0) {
        close(queue->file);
        free(queue);
        return TOY_NO_MEMORY;
    }
    *created = queue;
    return TOY_OK;
}

ToyStatus toyQueueDestroy(ToyQueue *queue) {
    ToyStatus status = toyQueueWait(queue);
    set(queue, &queue->closing, true);
    pthread_join(queue->worker, NULL);
    close(queue->file);
    free(queue);
    return status;
}

ToyStatus toySum(ToyQueue *queue, const int *values, size_t count, ToyEffort effort, ToyLog *log) {
    if (!queue || !values || !count || !log) return TOY_BAD_ARGUMENT;
    Command *command = malloc(sizeof *command + count * sizeof *values);
    if (!command) return TOY_NO_MEMORY;
    *command = (Command){NULL, effort, log, count};
    memcpy(command->values, values, count * sizeof *values);
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = command;
    queue->last = command;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return TOY_OK;
}

ToyStatus toyQueueWait(ToyQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    while (queue->first) pthread_cond_wait(&queue->changed, &queue->lock);
    ToyStatus status = queue->failure;
    queue->failure = TOY_OK;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

ToyStatus toyQueueQuery(ToyQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    ToyStatus status = queue->first ? TOY_BUSY : TOY_OK;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

ToyStatus toyQueuePause(ToyQueue *queue) { return set(queue, &queue->paused, true); }
ToyStatus toyQueueContinue(ToyQueue *queue) { return set(queue, &queue->paused, false); }
ToyStatus toyQueueFreeze(ToyQueue *queue) { return set(queue, &queue->frozen, true); }
ToyStatus toyQueueThaw(ToyQueue *queue) { return set(queue, &queue->frozen, false); }
