/* Asks nvidia-smi how much of a GPU is free. A process that is checkpointed can't ask the driver,
 * and a checkpoint takes in the process's NVML too. */
#include "checkpoints.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 10000 };

extern char **environ;

typedef struct {
    char option[64], answer[64];
} Question;

/* Without our preloaded library, which would have NVML count what others could move out as free. */
static int spawn_and_read(void *data) {
    Question *question = data;
    char *words[] = {"env",
                     "-uLD_PRELOAD",
                     "nvidia-smi",
                     question->option,
                     "--query-gpu=memory.free",
                     "--format=csv,noheader,nounits",
                     NULL};
    int ends[2];
    pid_t child;
    if (pipe(ends) || dup2(ends[1], STDOUT_FILENO) < 0 ||
        posix_spawn(&child, "/usr/bin/env", NULL, NULL, words, environ))
        return 0;
    close(ends[1]), close(STDOUT_FILENO);
    char *at = question->answer, *end = at + sizeof question->answer - 1;
    for (ssize_t count = 1; count > 0; at += XS_MAX(count, 0)) {
        bool is_ready = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PATIENCE_MS) > 0;
        count = is_ready ? read(ends[0], at, end - at) : -1;
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}

bool find_free_bytes(const char *device, uint64_t *bytes) {
    XS_KEEP_ERRNO;
    Question question = {0};
    char hex[33];
    if (sscanf(device, "uuid:%32[0-9a-f]", hex) != 1 || strlen(hex) != 32) return false;
    snprintf(question.option, sizeof question.option, "--id=GPU-%.8s-%.4s-%.4s-%.4s-%.12s", hex,
             hex + 8, hex + 12, hex + 16, hex + 20);
    xs_call_in_go_between(spawn_and_read, &question);
    uint64_t mib;
    char after;
    if (sscanf(question.answer, "%" SCNu64 "%c", &mib, &after) != 2 || after != '\n') return false;
    return *bytes = mib << 20, true;
}
