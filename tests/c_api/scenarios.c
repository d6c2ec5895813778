/* A HwQueue of callbacks that write what they are asked to do into one text. */
#include "check.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <xsched.h>

#define OK(call) CHECK((call) == kXSchedSuccess)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static char text[100000];
static bool stalled;
static XResult failure;
static HwQueueHandle hw;
static XQueueHandle queue;

static XResult note(const char *word) {
    pthread_mutex_lock(&lock);
    strcat(text, word);
    pthread_mutex_unlock(&lock);
    return kXSchedSuccess;
}

static bool noted(const char *expected) {
    pthread_mutex_lock(&lock);
    bool same = strcmp(text, expected) == 0;
    pthread_mutex_unlock(&lock);
    return same;
}

static void await(const char *expected) {
    for (int tries = 0; !noted(expected); tries++, usleep(1000)) CHECK(tries < 30000);
}

static void stall(bool value) {
    pthread_mutex_lock(&lock);
    stalled = value;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static XResult synchronize(void *data) {
    CHECK(data == text);
    pthread_mutex_lock(&lock);
    while (stalled) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return __atomic_exchange_n(&failure, kXSchedSuccess, __ATOMIC_RELAXED);
}

static XResult deactivate(void *data) { return (void)data, note("[deactivate]"); }
static XResult reactivate(void *data) { return (void)data, note("[reactivate]"); }
static XResult interrupt(void *data) { return (void)data, note("[interrupt]"); }
static XResult restore(void *data) { return (void)data, note("[restore]"); }

static XResult launch(HwQueueHandle own, void *word) {
    CHECK(own == hw);
    return word ? note(word) : kXSchedErrorHardware;
}

static HwCommandHandle submit_call(LaunchCallback callback, const char *word) {
    HwCommandHandle command;
    OK(HwCommandCreateCallback(&command, callback, (void *)word));
    OK(XQueueSubmit(queue, command));
    return command;
}

static HwCommandHandle submit(const char *word) { return submit_call(launch, word); }

static XQueueState state(void) {
    XQueueState state;
    OK(XQueueQuery(queue, &state));
    return state;
}

static void suspension_holds_commands_in_order(void) {
    OK(XQueueWait(queue, submit("a")));
    OK(XQueueSuspend(queue, kQueueSuspendFlagSyncHwQueue));
    submit("b");
    HwCommandHandle last = submit("c");
    usleep(20000);
    CHECK(noted("a") && state() == kQueueStateReady);
    OK(XQueueResume(queue, kQueueResumeFlagNone));
    OK(XQueueWait(queue, last));
    CHECK(noted("abc") && state() == kQueueStateIdle);
}

static void dropped_commands_never_run(void) {
    OK(XQueueSuspend(queue, 0));
    HwCommandHandle dropped = submit("a");
    OK(XQueueResume(queue, kQueueResumeFlagDropCommands));
    OK(XQueueWait(queue, submit("b")));
    OK(XQueueWait(queue, dropped));
    CHECK(noted("b"));
}

static void each_level_stops_work_in_its_own_way(void) {
    const char *stops[] = {"a", "a[deactivate]", "a[deactivate][interrupt]"};
    const char *ends[] = {"a", "a[deactivate][reactivate]",
                          "a[deactivate][interrupt][restore][reactivate]"};
    for (int level = 1; level <= 3; level++) {
        text[0] = '\0';
        OK(XQueueSetPreemptLevel(queue, level));
        stall(true);
        submit("a");
        OK(XQueueSuspend(queue, 0));
        CHECK(noted(stops[level - 1]));
        OK(XQueueResume(queue, 0));
        await(ends[level - 1]);
        stall(false);
        OK(XQueueWaitAll(queue));
    }
}

static void the_threshold_bounds_commands_in_flight(void) {
    OK(XQueueSetLaunchConfig(queue, 3, 1));
    stall(true);
    for (int i = 0; i < 5; i++) submit("a");
    usleep(20000);
    CHECK(noted("aaa"));
    stall(false);
    OK(XQueueWaitAll(queue));
    CHECK(noted("aaaaa"));
}

static void errors_are_returned_once(void) {
    HwCommandHandle bad = submit(NULL), good = submit("a");
    OK(XQueueWait(queue, good));
    CHECK(XQueueWait(queue, bad) == kXSchedErrorHardware);
    OK(XQueueWaitAll(queue));
    submit(NULL);
    CHECK(XQueueWaitAll(queue) == kXSchedErrorHardware);
    failure = kXSchedErrorUnknown;
    submit("b");
    CHECK(XQueueWaitAll(queue) == kXSchedErrorUnknown);
    OK(XQueueWaitAll(queue));
}

static XResult reenter(HwQueueHandle own, void *word) {
    CHECK(XQueueWaitAll(queue) == kXSchedErrorNotAllowed);
    CHECK(XQueueDestroy(queue) == kXSchedErrorNotAllowed);
    submit("inner");
    return launch(own, word);
}

static void a_callback_may_submit_but_not_wait(void) {
    submit_call(reenter, "outer");
    await("outerinner");
}

static int wait_native(void *native) { return native != text; }

static void misuse_is_an_error(void) {
    HwCommandHandle command = submit("a");
    XQueueHandle other;
    CHECK(XQueueSubmit(queue, command) == kXSchedErrorNotFound);
    CHECK(HwQueueDestroy(hw) == kXSchedErrorNotAllowed);
    CHECK(XQueueSubmit(command, queue) == kXSchedErrorNotFound);
    CHECK(XQueueWaitAll(0) == kXSchedErrorNotFound && XQueueWaitAll(-1) == kXSchedErrorNotFound);
    CHECK(XQueueQuery(queue, NULL) == kXSchedErrorInvalidValue);
    CHECK(XQueueSetPreemptLevel(queue, 4) == kXSchedErrorInvalidValue);
    CHECK(XQueueSetLaunchConfig(queue, 2, 3) == kXSchedErrorInvalidValue);
    CHECK(XHintUtilization(queue, 101) == kXSchedErrorInvalidValue);
    CHECK(HwQueueCreate(&hw, &(HwQueueCallbacks){0}, NULL) == kXSchedErrorInvalidValue);
    OK(XQueueGet(&other, hw));
    CHECK(other == queue);

    OK(XQueueDestroy(queue));
    CHECK(XQueueGet(&other, hw) == kXSchedErrorNotFound);
    OK(HwQueueDestroy(hw));
    OK(HwQueueCreateNative(&hw, "test", "text", text, wait_native));
    OK(XQueueCreate(&other, hw, kPreemptLevelBlock, 0));
    CHECK(XQueueSetPreemptLevel(other, kPreemptLevelDeactivate) == kXSchedErrorNotSupported);
    CHECK(XQueueWaitAll(queue) == kXSchedErrorNotFound);
    queue = other;
    OK(XQueueWait(queue, submit("b")));
}

static void *submit_many(void *unused) {
    for (int i = 0; i < 200; i++) {
        HwCommandHandle command = submit("a");
        if (i % 50 == 0) OK(XQueueWait(queue, command));
    }
    return unused;
}

static void many_threads_lose_nothing(void) {
    pthread_t threads[16];
    for (int i = 0; i < 16; i++) pthread_create(&threads[i], NULL, submit_many, NULL);
    for (int i = 0; i < 16; i++) pthread_join(threads[i], NULL);
    OK(XQueueWaitAll(queue));
    CHECK(strlen(text) == 16 * 200);
}

static void works_without_a_server(void) {
    CHECK(XHintPriority(queue, 1) == kXSchedErrorBadResponse);
    OK(XQueueWait(queue, submit("a")));
}

static void gives_hints(void) {
    OK(XHintPriority(queue, 7));
    OK(XHintUtilization(queue, 30));
    OK(XHintTimeslice(2000));
    OK(XHintDeadline(queue, 5000));
    OK(XHintKDeadline(2));
    OK(XHintLaxity(queue, 900, -1, 4));
    OK(XQueueWait(queue, submit("a")));
    getchar();
}

int main(int argc, char **argv) {
    HwQueueCallbacks callbacks = {sizeof callbacks, "test",     "text",    synchronize,
                                  deactivate,       reactivate, interrupt, restore};
    OK(HwQueueCreate(&hw, &callbacks, text));
    OK(XQueueCreate(&queue, hw, kPreemptLevelBlock, kQueueCreateFlagNone));
    SCENARIO(suspension_holds_commands_in_order);
    SCENARIO(dropped_commands_never_run);
    SCENARIO(each_level_stops_work_in_its_own_way);
    SCENARIO(the_threshold_bounds_commands_in_flight);
    SCENARIO(errors_are_returned_once);
    SCENARIO(a_callback_may_submit_but_not_wait);
    SCENARIO(misuse_is_an_error);
    SCENARIO(many_threads_lose_nothing);
    SCENARIO(works_without_a_server);
    SCENARIO(gives_hints);
    return 2;
}
