#include "start.h"

#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A start that takes longer goes on behind the program's back, and the keeper joins it later. */
enum { PATIENCE_MS = 5000, STEP_MS = 10 };

XsAddress xs_find_server(const char *chosen) {
    XsAddress address = {0};
    if (chosen) {
        snprintf(address.path, sizeof address.path, "%s", chosen);
        return address;
    }
    char shared[PATH_MAX];
    xs_shared_socket(shared);
    address.error = xs_socket_path(address.path);
    address.is_shared = strcmp(address.path, shared) == 0;
    bool is_default = !*(getenv("XSCHED_SOCKET") ?: "");
    address.is_shut_out = is_default && access(shared, F_OK) != 0 && errno == EACCES;
    return address;
}

static int spawn_and_wait(void *cure) {
    char *python = getenv("XSCHED_PYTHON");
    char *command[] = {python, "-EP", "-m", "xsched", "server", "--detach", NULL};
    char **words = python ? command : command + 3;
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

const char *xs_start_server(const XsAddress *address) {
    if (address->is_shared) return "; it is joined when it starts";
    const char *cure = "; no process can be made to start a server";
    xs_call_in_go_between(spawn_and_wait, &cure);
    return cure;
}

/* A server that was told to stop removes its socket, and a group's has one that the group may use.
 * The lock is the one that _server/client.py takes, so that a crowd starts one interpreter. */
void xs_revive_server(const XsAddress *address) {
    struct stat socket;
    if (lstat(address->path, &socket) != 0 || !S_ISSOCK(socket.st_mode) ||
        socket.st_uid != geteuid() || socket.st_mode & (S_IRWXG | S_IRWXO))
        return;
    char path[sizeof address->path + sizeof ".start"];
    snprintf(path, sizeof path, "%s.start", address->path);
    int lock = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (lock < 0) return;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0) {
        xs_start_server(address);
        flock(lock, LOCK_UN); /* a child that was forked meanwhile shares the descriptor */
    }
    close(lock);
}
