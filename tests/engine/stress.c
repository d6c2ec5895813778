/* Drives engines from many threads at once, as shims do, for the sanitizers to watch.
 * It goes on until its input ends. A lost wake-up shows as a hang, since no wait times out. */
#include "client/scope.h"
#include "engine/engine.h"

#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TENANTS = 4, COMMANDS = 300 };

typedef struct {
    XsEngine *engine;
    pthread_mutex_t acting;
    atomic_ulong launched, completed;
} Queue;

static atomic_bool is_over;

static void act(Queue *queue) {
    pthread_mutex_lock(&queue->acting);
    for (XsAction action; (action = xs_engine_next_action(queue->engine)).kind != XS_DO_NOTHING;) {
        if (action.kind != XS_DO_LAUNCH) continue;
        assert(action.through > queue->launched && action.through <= COMMANDS);
        queue->launched = action.through;
    }
    pthread_mutex_unlock(&queue->acting);
}

static void *follow_ranks(void *argument) {
    Queue *queue = argument;
    while (queue->completed < COMMANDS) {
        act(queue);
        xs_engine_wait(queue->engine, XS_FOREVER);
    }
    return NULL;
}

static void *be_the_device(void *argument) {
    Queue *queue = argument;
    while (queue->completed < COMMANDS) {
        unsigned long through = queue->launched;
        usleep(50);
        if (through == queue->completed) continue;
        xs_engine_completed(queue->engine, through, true);
        queue->completed = through;
        act(queue);
    }
    xs_engine_rouse(queue->engine);
    return NULL;
}

static void meddle(Queue *queue, unsigned *seed) {
    XsEngine *engine = queue->engine;
    switch (rand_r(seed) % 60) {
    case 0: xs_engine_hint(engine, XS_HINT_PRIORITY, rand_r(seed) % 3); break;
    case 1: xs_engine_hint(engine, XS_HINT_UTILIZATION, 10 + rand_r(seed) % 80); break;
    case 2: xs_engine_set_level(engine, 1 + rand_r(seed) % 3); break;
    case 3: xs_engine_set_limits(engine, rand_r(seed) % 4, 0); break;
    case 4: xs_engine_outlook(engine); break;
    case 5: xs_engine_count_launch(engine, "a reason"); break;
    case 6: xs_engine_estimate_ns(engine, (XsCommand){1, 1, false, NULL}); break;
    case 7: xs_engine_offer(engine, (XsCommand){1, 1, false, NULL}, true); break;
    case 8:
        xs_engine_suspend(engine, true);
        xs_engine_suspend(engine, false);
        break;
    case 9:
        if (rand_r(seed) % 40 == 0) xs_set_scheduler(rand_r(seed) % 3, "UP");
        if (xs_scheduler() != XS_SCHEDULER_GLB) xs_set_scheduler(XS_SCHEDULER_GLB, NULL);
        break;
    case 10: usleep(200);
    }
}

static void *be_a_tenant(void *argument) {
    unsigned seed = (uintptr_t)argument;
    while (!is_over) {
        XsEngineConfig config = {.platform = "stress", .device = "one", .max_level = 3};
        Queue queue = {.engine = xs_engine_create(&config), .acting = PTHREAD_MUTEX_INITIALIZER};
        pthread_t follower, device;
        pthread_create(&follower, NULL, follow_ranks, &queue);
        pthread_create(&device, NULL, be_the_device, &queue);
        for (uint64_t number = 1; number <= COMMANDS; number++) {
            XsCommand command = {rand_r(&seed) % 3, 1, false, NULL};
            int priority = number / 50 % 2 ? XS_NO_PRIORITY : 2;
            assert(xs_engine_submit(queue.engine, command, priority) == number);
            act(&queue);
            meddle(&queue, &seed);
        }
        pthread_join(device, NULL);
        pthread_join(follower, NULL);
        xs_engine_destroy(queue.engine);
    }
    return NULL;
}

int main(void) {
    pthread_t tenants[TENANTS];
    for (uintptr_t i = 0; i < TENANTS; i++)
        pthread_create(&tenants[i], NULL, be_a_tenant, (void *)i);
    poll(&(struct pollfd){.events = POLLIN}, 1, -1);
    is_over = true;
    for (int i = 0; i < TENANTS; i++) pthread_join(tenants[i], NULL);
    puts("done");
    return 0;
}
