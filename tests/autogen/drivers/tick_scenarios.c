/* Runs under the tick shim. The C API suspends the queue, so that launches are surely held. */
#include "check.h"
#include "tick.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xsched.h>

static tick_context *context;
static int queue;
static XQueueHandle xqueue;

static int no_wait(void *native) { return native != NULL; }
static int has_text(const char *text) { return strcmp(tick_text(context, queue), text) == 0; }
static void suspend(void) { CHECK(XQueueSuspend(xqueue, 0) == kXSchedSuccess); }
static void resume(void) { CHECK(XQueueResume(xqueue, 0) == kXSchedSuccess); }

static void *resume_later(void *unused) {
    usleep(30000);
    resume();
    return unused;
}

static char state_in(const char *path) {
    char state = 'S';
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%*[^)]) %c", &state) != 1) state = 'S';
    if (file) fclose(file);
    return state;
}

static void *resume_when_asleep(void *unused) {
    for (int looks = 0; looks < 10; usleep(1000))
        looks = state_in("/proc/self/stat") == 'S' ? looks + 1 : 0;
    resume();
    return unused;
}

static uint64_t submit_to(int target, const char *name) {
    char own_name[8], data[] = "xyz";
    tick_part parts[] = {{data, 1}, {data + 1, 2}};
    tick_job job = {strcpy(own_name, name), parts, 2};
    uint64_t ticket = 0;
    errno = EDOM;
    CHECK(tick_submit(context, target, &job, &ticket) == TICK_OK && errno == EDOM);
    explicit_bzero(own_name, sizeof own_name);
    explicit_bzero(data, sizeof data);
    explicit_bzero(parts, sizeof parts);
    explicit_bzero(&job, sizeof job);
    return ticket;
}

static uint64_t submit(const char *name) { return submit_to(queue, name); }

static void held_launches_keep_their_arguments(void) {
    submit("a");
    suspend();
    uint64_t second = submit("b");
    tick_code code = {'o', 'k'};
    int64_t third = tick_mark(context, queue, code);
    explicit_bzero(code, sizeof code);
    CHECK(tick_wait(context, queue, second, 0) == TICK_TIMEOUT);
    CHECK(tick_wait(context, queue, third, 20) == TICK_TIMEOUT);
    CHECK(has_text("axyz"));
    XQueueState state;
    CHECK(XQueueQuery(xqueue, &state) == kXSchedSuccess && state == kQueueStateReady);
    resume();
    CHECK(tick_wait(context, queue, third, -1) == TICK_OK);
    CHECK(tick_wait(context, queue, second, -1) == TICK_OK);
    CHECK(tick_wait(context, queue, third + 1, -1) == TICK_FAILED);
    CHECK(has_text("axyzbxyzok"));
}

/* Part of the time goes by while the launch is held, so the driver must not be given all of it. */
static void a_timed_wait_does_not_start_its_clock_twice(void) {
    pthread_t thread;
    suspend();
    uint64_t ticket = submit("stuck");
    pthread_create(&thread, NULL, resume_when_asleep, NULL);
    CHECK(tick_wait(context, queue, ticket, 300) == TICK_TIMEOUT);
    pthread_join(thread, NULL);
    tick_separate(context, queue);
    CHECK(tick_wait(context, queue, ticket, -1) == TICK_OK && has_text("stuckxyz|"));
}

static void a_refusal_comes_at_once_or_at_the_next_wait(void) {
    uint64_t ticket;
    CHECK(tick_submit(context, queue, NULL, &ticket) == TICK_REFUSED);
    suspend();
    uint64_t before = submit("a"), bad = submit("bad"), after = submit("c");
    resume();
    CHECK(tick_wait(context, queue, before, -1) == TICK_OK);
    CHECK(tick_wait(context, queue, after, -1) == TICK_REFUSED);
    CHECK(tick_wait(context, queue, after, -1) == TICK_OK);
    CHECK(tick_wait(context, queue, bad, -1) == TICK_REFUSED);
    CHECK(has_text("axyzcxyz"));
}

static void a_late_error_brings_its_text(void) {
    suspend();
    submit("bad");
    resume();
    CHECK(tick_flush() == TICK_REFUSED);
    CHECK(strcmp(tick_error(), "a bad job") == 0);
    CHECK(tick_flush() == TICK_OK);
}

static void other_calls_do_not_overtake(void) {
    pthread_t thread;
    for (int round = 0; round < 2; round++) {
        suspend();
        submit("a");
        pthread_create(&thread, NULL, resume_later, NULL);
        round ? (void)tick_flush() : tick_separate(context, queue);
        CHECK(has_text(round ? "axyz|axyz" : "axyz|"));
        pthread_join(thread, NULL);
    }
}

static void equal_numbers_in_two_contexts_are_two_queues(void) {
    suspend();
    context = tick_open("other", 1);
    CHECK(tick_queue_new(context, &queue) == TICK_OK && queue == 0);
    CHECK(tick_wait(context, queue, submit("a"), -1) == TICK_OK);
}

__attribute__((unused)) static int running_threads(void) {
    glob_t found;
    CHECK(glob("/proc/self/task/*/stat", 0, NULL, &found) == 0);
    int running = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) running += state_in(found.gl_pathv[i]) != 'S';
    globfree(&found);
    return running;
}

static void a_child_runs_unscheduled_and_repeats_nothing(void) {
    suspend();
    uint64_t ticket = submit("parent");
#ifdef __SANITIZE_ADDRESS__
    /* GCC 12's sanitizer leaves its allocator locked in a child, if a starting thread was in it. */
    while (running_threads() > 1) usleep(1000);
#endif
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        CHECK(tick_wait(context, queue, submit("child"), -1) == TICK_OK && has_text("childxyz"));
        CHECK(XQueueResume(xqueue, 0) == kXSchedErrorNotFound);
        CHECK(tick_queue_new(context, &queue) == TICK_OK);
        CHECK(tick_wait(context, queue, submit("new"), -1) == TICK_OK);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    resume();
    CHECK(tick_wait(context, queue, ticket, -1) == TICK_OK && has_text("parentxyz"));
}

static void exits_with_work_held(void) {
    suspend();
    submit("a");
    submit("b");
}

enum { THREADS = 32, LAUNCHES = 100 };

static void *launch_many(void *unused) {
    int own;
    CHECK(tick_queue_new(context, &own) == TICK_OK);
    uint64_t shared = 0, ticket = 0;
    for (int i = 0; i < LAUNCHES; i++) shared = submit("s"), ticket = submit_to(own, "o");
    CHECK(tick_wait(context, queue, shared, -1) == TICK_OK);
    CHECK(tick_wait(context, own, ticket, -1) == TICK_OK);
    CHECK(strlen(tick_text(context, own)) == 4 * LAUNCHES);
    CHECK(tick_queue_free(context, own) == TICK_OK);
    return unused;
}

static void many_threads_lose_nothing(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, launch_many, NULL);
    for (int i = 0; i < 50; i++) suspend(), usleep(100), resume();
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(strlen(tick_text(context, queue)) == 4 * THREADS * LAUNCHES);
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static void closing_a_context_ends_its_queues(void) {
    int before = count_threads();
    for (int i = 0; i < 50; i++) {
        context = tick_open("card", 7);
        CHECK(tick_queue_new(context, &queue) == TICK_OK);
        submit("a");
        tick_close(context);
    }
    for (int tries = 0; count_threads() > before; tries++, usleep(1000)) CHECK(tries < 30000);
}

static void waits_for_a_line(void) {
    uint64_t ticket = submit("a");
    puts("submitted");
    fflush(stdout);
    CHECK(tick_wait(context, queue, ticket, -1) == TICK_OK);
    getchar();
}

static void takes_a_hint(void) {
    CHECK(XHintPriority(xqueue, 9) == kXSchedSuccess);
    waits_for_a_line();
}

int main(int argc, char **argv) {
    context = tick_open("card", 7);
    CHECK(tick_queue_new(context, &queue) == TICK_OK);
    HwQueueHandle hw;
    CHECK(HwQueueCreateNative(&hw, "tick", "card/7", (void *)(intptr_t)queue, no_wait) == 0);
    CHECK(XQueueCreate(&xqueue, hw, kPreemptLevelDefault, 0) == kXSchedSuccess);
    SCENARIO(held_launches_keep_their_arguments);
    SCENARIO(a_timed_wait_does_not_start_its_clock_twice);
    SCENARIO(a_refusal_comes_at_once_or_at_the_next_wait);
    SCENARIO(a_late_error_brings_its_text);
    SCENARIO(other_calls_do_not_overtake);
    SCENARIO(equal_numbers_in_two_contexts_are_two_queues);
    SCENARIO(a_child_runs_unscheduled_and_repeats_nothing);
    SCENARIO(exits_with_work_held);
    SCENARIO(many_threads_lose_nothing);
    SCENARIO(closing_a_context_ends_its_queues);
    SCENARIO(waits_for_a_line);
    SCENARIO(takes_a_hint);
    return 2;
}
