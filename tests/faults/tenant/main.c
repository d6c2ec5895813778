/* A program that knows no scheduler. It says "ready", then does what each line of its input names
 * (see ACTS), and answers each with "right" or with what went wrong.
 *
 * usage: tenant [DEVICE_VARIANT] */
#define _GNU_SOURCE
#include "device.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BATCH = 20, THREADS = 64, DESCRIPTORS = 20 };
#define RIGHT "right"

static Queue *main_queue, *second_queue;
static char **arguments;

static void submit(Queue *queue, int steps) {
    while (steps--) queue_step(queue);
}

static const char *verdict(Queue *queue) { return queue_is_right(queue) ? RIGHT : "wrong result"; }

static bool has_input(void) { return poll(&(struct pollfd){.events = POLLIN}, 1, 0) != 0; }

static const char *batch(void) {
    submit(main_queue, BATCH);
    return verdict(main_queue);
}

static const char *one_step(void) {
    submit(main_queue, 1);
    return verdict(main_queue);
}

/* These two go on until the next line comes. */
static const char *busy(void) {
    do submit(main_queue, 10 * BATCH);
    while (queue_is_right(main_queue) && !has_input());
    return verdict(main_queue);
}

static const char *paced(void) {
    do {
        usleep(20000);
        submit(main_queue, 5);
    } while (queue_is_right(main_queue) && !has_input());
    return verdict(main_queue);
}

/* Leaves the queue ready without a pause, for longer than any test. */
static void *keep_hogging(void *unused) {
    for (int i = 0; i < 2000; i++) queue_long_step(main_queue);
    return unused;
}

/* Most of it from another thread, since a deep backlog blocks its caller. */
static const char *hog(void) {
    for (int i = 0; i < 4; i++) queue_long_step(main_queue);
    pthread_t thread;
    pthread_create(&thread, NULL, keep_hogging, NULL);
    pthread_detach(thread);
    return RIGHT;
}

static const char *long_step(void) {
    queue_long_step(main_queue);
    return batch();
}

static const char *open_second(void) {
    second_queue = queue_open();
    submit(second_queue, 1);
    return verdict(second_queue);
}

static const char *follow_second(void) {
    submit(second_queue, BATCH);
    queue_follow(main_queue, second_queue);
    return batch();
}

static const char *leave_work(void) {
    submit(main_queue, BATCH);
    return RIGHT;
}

static const char *leave(void) { exit(0); }

/* One child leaves at once, by way of the exit handlers. The other outlives us. */
static const char *fork_twice(void) {
    submit(main_queue, BATCH);
    int status;
    pid_t child = fork();
    if (child == 0) exit(0);
    if (waitpid(child, &status, 0) != child || status != 0) return "the child failed";
    if (fork() == 0) {
        while (poll(&(struct pollfd){0}, 1, -1) == 0) continue; /* until our input is closed */
        _exit(0);
    }
    return batch();
}

static const char *exec_again(void) {
    submit(main_queue, BATCH);
    execv(arguments[0], arguments);
    return strerror(errno);
}

/* The daemon has none of the driver's threads, so it starts afresh. */
static const char *daemonize(void) {
    submit(main_queue, BATCH);
    if (daemon(1, 1) == 0) execv(arguments[0], arguments);
    return strerror(errno);
}

static int pairs[DESCRIPTORS][2];

/* Sockets take the numbers that were in use, so anything written to an old one would show. */
static const char *close_all(void) {
    closefrom(3);
    for (int i = 0; i < DESCRIPTORS; i++)
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]) != 0) return strerror(errno);
    return RIGHT;
}

static const char *check_descriptors(void) {
    for (int i = 0; i < 2 * DESCRIPTORS; i++)
        if (poll(&(struct pollfd){.fd = pairs[i / 2][i % 2], .events = POLLIN}, 1, 0) != 0)
            return "a descriptor was written to, or closed";
    return RIGHT;
}

static volatile sig_atomic_t alarms;

static void count_alarm(int signal) { alarms += signal == SIGALRM; }

static void describe_signals(char *text, size_t size) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    FILE *stream = fmemopen(text, size, "w");
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action = {0};
        sigaction(signal, NULL, &action);
        const char *kind = action.sa_handler == count_alarm ? "mine" : "handled";
        if (action.sa_handler != SIG_DFL)
            fprintf(stream, "%d=%s ", signal, action.sa_handler == SIG_IGN ? "ignored" : kind);
        if (sigismember(&mask, signal)) fprintf(stream, "%d=blocked ", signal);
    }
    fclose(stream);
}

/* Works under a fast timer with no SA_RESTART. The answer lists what a test must compare with a
 * run that had no scheduler, since drivers install handlers too. */
static const char *signals(void) {
    static char text[2048];
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    Queue *queue = queue_open();
    bool right = true, kept_errno = true;
    for (int round = 0; round < 10 || !alarms; round++) {
        errno = EDOM;
        submit(queue, BATCH);
        kept_errno &= errno == EDOM;
        right &= queue_is_right(queue);
    }
    queue_close(queue);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    if (!right) return "wrong result";
    int length = sprintf(text, "errno %s, ", kept_errno ? "kept" : "changed");
    describe_signals(text + length, sizeof text - length);
    return text;
}

static void *use_own_queue(void *unused) {
    (void)unused;
    Queue *queue = queue_open();
    submit(queue, 3);
    bool right = queue_is_right(queue);
    queue_close(queue);
    return right ? NULL : "wrong result";
}

static const char *threads(void) {
    pthread_t crowd[THREADS];
    const char *answer = RIGHT;
    for (int i = 0; i < THREADS; i++) pthread_create(&crowd[i], NULL, use_own_queue, NULL);
    for (int i = 0; i < THREADS; i++) {
        void *failure;
        pthread_join(crowd[i], &failure);
        if (failure) answer = failure;
    }
    return answer;
}

static const char *churn(void) {
    for (int i = 0; i < 100; i++)
        if (use_own_queue(NULL)) return "wrong result";
    return RIGHT;
}

static int count_entries(const char *path) {
    int count = -2;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static const char *holdings(void) {
    static char text[100];
    struct mallinfo2 heap = mallinfo2();
    sprintf(text, "%d %d %zu", count_entries("/proc/self/task"), count_entries("/proc/self/fd"),
            heap.uordblks + heap.hblkhd);
    return text;
}

static const char *pid(void) {
    static char text[20];
    sprintf(text, "%d", getpid());
    return text;
}

/* A child with a queue of its own takes over the conversation. */
static const char *become_worker(void) {
    if (fork() != 0) _exit(wait(NULL) < 0);
    device_open(0);
    main_queue = queue_open();
    return strcmp(one_step(), RIGHT) == 0 ? pid() : "wrong result";
}

static const struct {
    const char *name;
    const char *(*act)(void);
} ACTS[] = {
    {"batch", batch},
    {"step", one_step},
    {"busy", busy},
    {"paced", paced},
    {"hog", hog},
    {"long", long_step},
    {"open-second", open_second},
    {"follow-second", follow_second},
    {"leave-work", leave_work},
    {"exit", leave},
    {"fork", fork_twice},
    {"exec", exec_again},
    {"daemonize", daemonize},
    {"close-all", close_all},
    {"check-descriptors", check_descriptors},
    {"signals", signals},
    {"threads", threads},
    {"churn", churn},
    {"holdings", holdings},
    {"pid", pid},
    {"become-worker", become_worker},
};

int main(int count, char **words) {
    arguments = words;
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    device_open(count > 1 ? atoi(words[1]) : 0);
    main_queue = queue_open();
    puts(strcmp(one_step(), RIGHT) == 0 ? "ready" : "wrong result");
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        const char *answer = "no such act";
        line[strcspn(line, "\n")] = 0;
        for (size_t i = 0; i < sizeof ACTS / sizeof *ACTS; i++)
            if (strcmp(line, ACTS[i].name) == 0) answer = ACTS[i].act();
        puts(answer);
    }
    return 0;
}
