/* Runs under a shim for the flow driver. The C API suspends a queue, so that it surely holds. */
#include "check.h"
#include "flow.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <xsched.h>

#define AWAIT(condition)                                                                           \
    while (!(condition)) usleep(200)

static flow_context *context;
static int flag;

static void set_flag(void) { __atomic_store_n(&flag, 1, __ATOMIC_RELEASE); }
static int log_is(const char *text) { return strcmp(flow_look().log, text) == 0; }
static int log_stays(const char *text) { return usleep(30000), log_is(text); }
static int no_wait(void *native) { return native != NULL; }

static XQueueHandle suspend(flow_stream *stream) {
    HwQueueHandle hw;
    XQueueHandle queue;
    CHECK(HwQueueCreateNative(&hw, "flow", "flow:7", stream, no_wait) == kXSchedSuccess);
    CHECK(XQueueCreate(&queue, hw, 1, 0) == kXSchedSuccess);
    CHECK(XQueueSuspend(queue, 0) == kXSchedSuccess);
    return queue;
}

static pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static void *launch_each(void *tags) {
    flow_use(context);
    for (char *tag = tags; *tag; tag++) CHECK(flow_launch(NULL, *tag, &flag) == FLOW_OK);
    return NULL;
}

static void *launch_on_own(void *unused) {
    flow_use(context);
    CHECK(flow_launch_own(NULL, 'o', &flag) == FLOW_OK);
    return unused;
}

static void the_default_queue_is_scheduled(void) {
    set_flag();
    launch_each("a");
    XQueueHandle queue = suspend(FLOW_SHARED);
    pthread_t thread = start(launch_each, "b");
    CHECK(log_stays("a"));
    CHECK(flow_sync(NULL) == FLOW_OK); /* which does not wait for the other thread's launch */
    XQueueResume(queue, 0);
    pthread_join(thread, NULL);
    CHECK(log_is("ab"));
}

static void a_fence_lets_the_next_launch_go(void) {
    setenv("XSCHED_AUTO_XQUEUE_THRESHOLD", "2", 1);
    pthread_t thread = start(launch_each, "abcd");
    AWAIT(log_is("ab"));
    CHECK(log_stays("ab"));
    set_flag();
    pthread_join(thread, NULL);
    CHECK(log_is("abcd") && flow_look().records == 4);
}

static void a_refused_launch_gets_its_error_and_no_fence(void) {
    for (int i = 0; i < 10; i++) CHECK(flow_launch(NULL, 0, NULL) == FLOW_BAD);
    flow_use(NULL);
    CHECK(flow_launch(NULL, 'a', NULL) == FLOW_BAD && flow_look().records == 0);
}

static void some_launches_pass_straight_through(void) {
    CHECK(flow_run(NULL, 'a', NULL) == FLOW_OK);
    suspend(FLOW_SHARED);
    CHECK(flow_launch(NULL, '!', NULL) == FLOW_OK);
    flow_tape(NULL, 1);
    CHECK(flow_launch(NULL, 't', NULL) == FLOW_OK && flow_sync(NULL) == FLOW_OK);
    CHECK(log_is("a!t") && flow_look().records == 0);
}

/* On one queue, the third launch would wait for the first. */
static void each_thread_has_a_queue_that_ends_after_it(void) {
    for (int i = 0; i < 5; i++) pthread_join(start(launch_on_own, NULL), NULL);
    CHECK(log_stays("ooooo") && flow_look().events == 5);
    set_flag();
    AWAIT(flow_look().events == 0);
}

static void destroying_a_queue_does_not_wait(void) {
    flow_stream *stream;
    CHECK(flow_stream_new(&stream) == FLOW_OK && flow_launch(stream, 'a', &flag) == FLOW_OK);
    CHECK(flow_stream_free(stream) == FLOW_OK && flow_look().events == 1);
    set_flag();
    AWAIT(flow_look().events == 0);
}

static void fences_are_reused_and_go_before_their_context(void) {
    for (int i = 0; i < 200; i++)
        CHECK(flow_launch(NULL, 'a', NULL) == FLOW_OK && flow_sync(NULL) == FLOW_OK);
    CHECK(flow_look().events <= 2 && flow_look().records >= 1);
    CHECK(flow_close(context) == FLOW_OK && flow_look().events == 0);
}

static void *churn(void *unused) {
    flow_use(context);
    for (int i = 0; i < 100; i++) {
        flow_stream *stream;
        CHECK(!flow_launch(NULL, 'a', NULL) && !flow_launch_own(NULL, 'b', NULL));
        if (i % 10) continue;
        CHECK(!flow_stream_new(&stream) && !flow_launch(stream, 'c', NULL));
        CHECK(!flow_stream_free(stream) && !flow_run(NULL, 'd', NULL));
    }
    return unused;
}

static void many_threads_lose_nothing(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start(churn, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    CHECK(flow_close(context) == FLOW_OK);
    CHECK(flow_look().launches == 4 * 220 && flow_look().events == 0);
}

/* Blocked for good behind the first launches, it would never set their flag. */
static void launches_go_on_behind_work_that_waits_for_them(void) {
    launch_each("abcdefghijklmnopqrstuvwxyz");
    set_flag();
    CHECK(flow_sync(NULL) == FLOW_OK);
}

static void leaves_work_running(void) {
    launch_each("a");
    puts("launched"), fflush(stdout), getchar();
}

static void runs_one_command(void) { CHECK(flow_run(NULL, 'a', NULL) == FLOW_OK); }

static void *get(const char *name, int version, int own, int hidden) {
    void *address;
    CHECK(flow_get(name, version, own, hidden, &address) == FLOW_OK);
    return address;
}

static void a_look_up_gives_the_variant_that_was_asked_for(void) {
    for (int hidden = 0; hidden < 2; hidden++) {
        CHECK(get("flow_launch", 19, 0, hidden) == flow_launch);
        CHECK(get("flow_launch", 19, 1, hidden) == flow_launch_own);
        CHECK(get("flow_launch", 20, 0, hidden) == flow_launch_v2);
        CHECK(get("flow_launch", 29, 1, hidden) == flow_launch_v2_own);
    }
    CHECK(get("flow_launch", 30, 0, 1) == flow_launch_v3);
    CHECK(get("flow_launch", 30, 0, 0) == flow_launch_v2); /* the address knows better */
    /* Of a later version, only the driver knows the signature. */
    CHECK(((__typeof__(&flow_launch))get("flow_launch", 31, 0, 1))(NULL, 'a', NULL) == FLOW_OK);
    CHECK(log_is("c") && flow_look().records == 0);
    CHECK(get("flow_unit", 20, 0, 0) != flow_unit); /* which is not described */
}

static void *resume_later(void *queue) {
    CHECK(log_stays("a"));
    XQueueResume(*(XQueueHandle *)queue, 0);
    return NULL;
}

static void the_default_queue_does_not_overtake(void) {
    flow_stream *stream;
    CHECK(!flow_stream_new(&stream) && !flow_launch(stream, 'a', NULL));
    XQueueHandle queue = suspend(stream);
    CHECK(flow_launch(stream, 'b', NULL) == FLOW_OK);
    start(resume_later, &queue);
    CHECK(!flow_launch(NULL, 'c', NULL) && !flow_sync(NULL) && log_is("abc"));
}

static void the_default_queue_is_not_overtaken(void) {
    flow_stream *stream;
    CHECK(!flow_stream_new(&stream) && !flow_launch(NULL, 'a', NULL));
    XQueueHandle queue = suspend(FLOW_SHARED);
    CHECK(flow_launch(NULL, 'b', NULL) == FLOW_OK);
    start(resume_later, &queue);
    CHECK(!flow_launch(stream, 'c', NULL) && !flow_sync(stream) && log_is("abc"));
}

static void *run_until_flag(void *unused) {
    flow_use(context);
    CHECK(flow_run(NULL, 'r', &flag) == FLOW_OK);
    return unused;
}

static void a_busy_queue_leaves_the_refusing_to_its_driver(void) {
    pthread_t thread = start(run_until_flag, NULL);
    AWAIT(log_is("r"));
    launch_each("a");
    set_flag();
    pthread_join(thread, NULL);
    __atomic_store_n(&flag, 0, __ATOMIC_RELEASE);
    launch_each("bcde");
    set_flag();
}

static int run(int argc, char **argv) {
    SCENARIO(the_default_queue_is_scheduled);
    SCENARIO(a_fence_lets_the_next_launch_go);
    SCENARIO(a_refused_launch_gets_its_error_and_no_fence);
    SCENARIO(some_launches_pass_straight_through);
    SCENARIO(each_thread_has_a_queue_that_ends_after_it);
    SCENARIO(destroying_a_queue_does_not_wait);
    SCENARIO(fences_are_reused_and_go_before_their_context);
    SCENARIO(many_threads_lose_nothing);
    SCENARIO(launches_go_on_behind_work_that_waits_for_them);
    SCENARIO(leaves_work_running);
    SCENARIO(runs_one_command);
    SCENARIO(a_look_up_gives_the_variant_that_was_asked_for);
    SCENARIO(the_default_queue_does_not_overtake);
    SCENARIO(the_default_queue_is_not_overtaken);
    SCENARIO(a_busy_queue_leaves_the_refusing_to_its_driver);
    return 2;
}

int main(int argc, char **argv) {
    flow_open(7, &context);
    flow_use(context);
    CHECK(run(argc, argv) == 0);
    CHECK(flow_look().misuses == 0);
}
