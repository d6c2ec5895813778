/* Finds a device's socket, and starts the device when nobody listens there. */
#define _GNU_SOURCE
#include "xsim_launch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LISTENER_FD 3 /* agrees with __main__.py */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* Agrees with _devices.py. */
int xsim_find_address(const char *name, struct sockaddr_un *address) {
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return xsim_fail(XSIM_INVALID, "a device's name has only letters, digits, '-', '_', '.'");
    char usual[64], resolved[PATH_MAX];
    snprintf(usual, sizeof usual, "/tmp/xsched-sim-%u", (unsigned)geteuid());
    const char *folder = getenv("XSCHED_SIM_DIR");
    if (!folder || !*folder) folder = usual;

    struct stat link, target;
    if ((mkdir(folder, 0700) && errno != EEXIST) || lstat(folder, &link) || stat(folder, &target) ||
        !realpath(folder, resolved))
        return xsim_fail(XSIM_SYSTEM, "cannot use %s for simulated devices: %m", folder);
    if (link.st_uid != geteuid() || target.st_uid != geteuid() || (target.st_mode & 022))
        return xsim_fail(XSIM_SYSTEM,
                         "another user could write in %s: set XSCHED_SIM_DIR to a private folder",
                         folder);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path, sizeof address->sun_path, "%s/%s.sock", resolved, name);
    if (length >= (int)sizeof address->sun_path)
        return xsim_fail(XSIM_LIMIT, "%s is too long for a socket: set a shorter XSCHED_SIM_DIR",
                         resolved);
    return XSIM_OK;
}

/* The interpreter of the environment that this library is installed in. */
static const char *find_python(char *path, size_t size) {
    const char *chosen = getenv("XSCHED_SIM_PYTHON");
    if (chosen && *chosen) return chosen;
    Dl_info self;
    char library[PATH_MAX];
    if (!dladdr((void *)find_python, &self) || !realpath(self.dli_fname, library)) return "python3";
    static const struct {
        const char *inside, *python;
    } layouts[] = {
        {"/lib/python3.", "/bin/python3"},
        {"/lib64/python3.", "/bin/python3"},
        {"/backends/", "/.venv/bin/python3"}, /* a checkout */
    };
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        const char *end = NULL;
        for (const char *at = library; (at = strstr(at, layouts[i].inside)); at++) end = at;
        if (!end) continue;
        snprintf(path, size, "%.*s%s", (int)(end - library), library, layouts[i].python);
        if (access(path, X_OK) == 0) return path;
    }
    return "python3";
}

/* The shell leaves the device in the background, so it is no child of the program. */
static int spawn_device(int listener, const char *log, const char *model, const char *name) {
    char path[PATH_MAX];
    const char *arguments[] = {"sh",
                               "-c",
                               "unset LD_PRELOAD; \"$0\" -P -m xsched_sim_transport \"$@\" &",
                               find_python(path, sizeof path),
                               model,
                               name,
                               NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, listener, LISTENER_FD);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&files, 1, 2);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t shell;
    int error = posix_spawn(&shell, "/bin/sh", &files, &attributes, (char **)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error) return xsim_fail(XSIM_SYSTEM, "cannot start device %s: %s", name, strerror(error));
    TEMP_FAILURE_RETRY(waitpid(shell, NULL, 0));
    return XSIM_OK;
}

static int new_socket(void) { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0); }

static bool try_connect(int connection, const struct sockaddr_un *address) {
    return !TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)address, sizeof *address));
}

/* We listen on the device's behalf and connect at once, so nobody polls for it to come up, and if
 * it dies on the way the connection breaks. */
static int start_and_connect(int connection, const struct sockaddr_un *address, const char *model,
                             const char *name) {
    char log[sizeof address->sun_path + 8];
    snprintf(log, sizeof log, "%s.log", address->sun_path);
    unlink(address->sun_path);
    int status, listener = new_socket();
    if (listener < 0 || bind(listener, (struct sockaddr *)address, sizeof *address) ||
        listen(listener, SOMAXCONN) || !try_connect(connection, address))
        status = xsim_fail(XSIM_SYSTEM, "cannot listen at %s: %m", address->sun_path);
    else
        status = spawn_device(listener, log, model, name);
    if (listener >= 0) close(listener);
    return status;
}

static int connect_under_lock(int connection, const struct sockaddr_un *address, const char *model,
                              const char *name, bool *started) {
    char path[sizeof address->sun_path + 8];
    snprintf(path, sizeof path, "%s.lock", address->sun_path);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0) return xsim_fail(XSIM_SYSTEM, "cannot open %s: %m", path);
    int status = XSIM_OK;
    if (TEMP_FAILURE_RETRY(flock(lock, LOCK_EX))) {
        status = xsim_fail(XSIM_SYSTEM, "cannot lock %s: %m", path);
    } else if (!try_connect(connection, address)) {
        *started = true;
        status = start_and_connect(connection, address, model, name);
    }
    flock(lock, LOCK_UN); /* closing is not enough if another thread has forked */
    close(lock);
    return status;
}

int xsim_connect(const struct sockaddr_un *address, const char *model, const char *name,
                 int *connection, bool *started) {
    *started = false;
    *connection = new_socket();
    if (*connection < 0) return xsim_fail(XSIM_SYSTEM, "cannot make a socket: %m");
    if (try_connect(*connection, address)) return XSIM_OK;
    int status = connect_under_lock(*connection, address, model, name, started);
    if (status) close(*connection);
    return status;
}
