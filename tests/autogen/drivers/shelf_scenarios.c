/* It is built with a newer header than the shim was. */
#define SHELF_NEWER
#include "check.h"
#include "shelf.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const shelf_api *api;
static int inside;

static int nothing(void *unused) { return unused != NULL; }

static void tables_are_caught_however_they_are_given(void) {
    const shelf_api *pointed;
    shelf_api filled;
    CHECK(shelf_open()->api(3) == api && !shelf_open()->api(4));
    CHECK(!shelf_point(&pointed) && !shelf_fill(&filled));
    CHECK(api->add(1, 2) == 3 && pointed->add(3, 4) == 7 && filled.run(5, nothing, NULL) == 5);
    CHECK(api->newer() == 99 && api->edition == 3 && !api->missing && api->print("%d", 42) == 2);
}

static int say_and_listen(void *unused) {
    puts("running"), fflush(stdout);
    errno = EDOM;
    return getchar() == EOF && unused;
}

static void runs_until_a_line(void) {
    CHECK(api->run(0, say_and_listen, NULL) == 0 && errno == EDOM);
    puts("ran"), fflush(stdout), getchar();
}

static void runs_on_another_device(void) { CHECK(api->run(1, nothing, NULL) == 1); }
static void passes_through(void) { CHECK(api->run(-1, nothing, NULL) == -1); }

static int nest(void *unused) { return api->run(0, nothing, unused); }

enum { CALLERS = 80 }; /* more than a device has queues for */

/* Each call waits for all the others, so they must overlap, and none can borrow a used queue. */
static int overlap(void *unused) {
    __atomic_add_fetch(&inside, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&inside, __ATOMIC_SEQ_CST) < CALLERS) usleep(1000);
    return nest(unused);
}

static void *call(void *unused) {
    CHECK(api->run(0, overlap, NULL) == 0);
    return unused;
}

static void calls_overlap_nest_and_go_on_after_a_fork(void) {
    pthread_t threads[CALLERS];
    int status;
    for (int i = 0; i < CALLERS; i++) CHECK(pthread_create(&threads[i], NULL, call, NULL) == 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    if (fork() == 0) exit(api->run(0, nothing, NULL));
    CHECK(wait(&status) > 0 && status == 0);
    puts("ran"), fflush(stdout), getchar();
}

static int end_thread(void *unused) { pthread_exit(unused); }

static void *call_and_end(void *unused) {
    api->run(0, end_thread, NULL);
    return unused;
}

static void a_thread_ends_inside_its_call(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call_and_end, NULL) == 0 && !pthread_join(thread, NULL));
    getchar();
}

int main(int argc, char **argv) {
    api = shelf_open()->api(1);
    SCENARIO(tables_are_caught_however_they_are_given);
    SCENARIO(runs_until_a_line);
    SCENARIO(runs_on_another_device);
    SCENARIO(passes_through);
    SCENARIO(calls_overlap_nest_and_go_on_after_a_fork);
    SCENARIO(a_thread_ends_inside_its_call);
    return 2;
}
