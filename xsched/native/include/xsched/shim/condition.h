#pragma once
#include <pthread.h>
#include <stdint.h>

/* A condition variable, of which all zeros is a new one. Unlike the C library's, its wait is no
 * point at which the program can cancel the thread, which would leave our lock taken. Call both
 * functions with the mutex held. */
typedef struct {
    uint32_t word, sleepers;
} XsCondition;
/* It may return early. */
void xs_condition_wait(XsCondition *condition, pthread_mutex_t *mutex, uint64_t until_ns);
void xs_condition_wake(XsCondition *condition);
