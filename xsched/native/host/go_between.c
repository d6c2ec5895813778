#include "host.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10 };

typedef struct {
    int (*function)(void *);
    void *argument;
} Call;

static int run(void *data) {
    Call *call = data;
    signal(SIGCHLD, SIG_DFL);
    for (int fd = 0, null = open("/dev/null", O_RDWR); fd < 3; fd++) dup2(null, fd);
    return call->function(call->argument);
}

/* It has no exit signal, so the program's SIGCHLD handler and wait() never see it. */
void xs_call_in_go_between(int (*function)(void *), void *argument) {
    char *stack = malloc(STACK_BYTES);
    if (!stack) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    Call call = {function, argument};
    pid_t child = clone(run, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, &call);
    if (child > 0) waitpid(child, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
}
