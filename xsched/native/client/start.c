#include "connection.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A start that takes longer goes on behind the program's back, and the keeper joins it later. */
enum { PATIENCE_MS = 5000, STEP_MS = 10, STACK_BYTES = 256 << 10 };

static int spawn_and_wait(void *cure) {
    char *python = getenv("XSCHED_PYTHON");
    char *command[] = {python, "-EP", "-m", "xsched", "server", "--detach", NULL};
    char **words = python ? command : command + 3;
    signal(SIGCHLD, SIG_DFL);
    for (int fd = 0, null = open("/dev/null", O_RDWR); fd < 3; fd++) dup2(null, fd);
    /* PYTHONHOME and PYTHONPATH are the program's, unless xsched cannot be found without them. */
    for (int status = 1, ms = 0, tries = python ? 2 : 1; status && tries--; command[1] = "-P") {
        pid_t child;
        *(const char **)cure = "; there is no xsched command here to start a server with";
        if (posix_spawnp(&child, *words, NULL, NULL, words, environ) != 0) break;
        *(const char **)cure = "; a server is slow to start, and is joined when it has";
        for (; waitpid(child, &status, WNOHANG) == 0; usleep(STEP_MS * 1000))
            if ((ms += STEP_MS) > PATIENCE_MS) return 0;
        *(const char **)cure = "; a server failed to start: run `xsched server` to see why";
    }
    return 0;
}

/* The go-between has no exit signal, so the program's SIGCHLD handler and wait() never see it. */
const char *xs_start_server(void) {
    const char *cure = "; no process can be made to start a server";
    char *stack = malloc(STACK_BYTES);
    if (!stack) return cure;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = clone(spawn_and_wait, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, &cure);
    if (child > 0) waitpid(child, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
    return cure;
}
