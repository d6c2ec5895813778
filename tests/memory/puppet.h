/* A program that allocates as its stdin tells it to. Sizes are in MiB. It never makes a queue
 * unless a scenario needs one. */
#include "check.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, THREADS = 8, MOST = 256 };

static void start(void);
static uint64_t device_size(void);
/* NULL if the API says that the device is out of memory. Any other error is fatal. */
static void *allocate(uint64_t bytes);
static void release(void *memory);
static void run_scenario(const char *name);

static int fill(void **taken) {
    int count = 0;
    while ((taken[count] = allocate(MIB))) CHECK(++count < MOST);
    return count;
}

/* What can still be allocated, found by doing so. */
static int room(void) {
    void *taken[MOST];
    int count = fill(taken);
    for (int i = 0; i < count; i++) release(taken[i]);
    return count;
}

static pthread_barrier_t together;
static int crowd_got;

static void *jostle(void *unused) {
    void *taken[MOST];
    for (int round = 0; round < 200; round++)
        if ((*taken = allocate((1 + round % 3) * MIB))) release(*taken);
    pthread_barrier_wait(&together);
    int count = fill(taken);
    __atomic_add_fetch(&crowd_got, count, __ATOMIC_RELAXED);
    pthread_barrier_wait(&together);
    while (count--) release(taken[count]);
    return unused;
}

static int crowd(void) {
    pthread_t threads[THREADS];
    crowd_got = 0;
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, jostle, NULL));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&together);
    return crowd_got;
}

int main(void) {
    void *taken[MOST];
    char word[64];
    int count = 0;
    start();
    for (long mib; scanf("%63s", word) == 1; fflush(stdout)) {
        if (!strcmp(word, "take") && scanf("%ld", &mib) == 1) {
            puts((taken[count] = allocate(mib * MIB)) ? count++, "ok" : "full");
        } else if (!strcmp(word, "give")) {
            release(taken[--count]), puts("ok");
        } else if (!strcmp(word, "bytes")) {
            printf("%llu\n", (unsigned long long)device_size());
        } else if (!strcmp(word, "room")) {
            printf("%d\n", room());
        } else if (!strcmp(word, "crowd")) {
            printf("%d\n", crowd());
        } else if (!strcmp(word, "fork")) { /* and the child goes on */
            int status;
            if (fork()) return wait(&status), status != 0;
            printf("%d\n", getpid());
        } else {
            run_scenario(word), puts("ok");
        }
    }
}
