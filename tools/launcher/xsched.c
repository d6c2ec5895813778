/* The `xsched` command. It hands everything to `xsched-python`, beside it, except the last step of
 * `xsched run`: Python would change the program's signals, and takes 100 ms to start.
 *
 * So Python only writes a plan: the variables to set, and the inputs that it went by. While
 * those stay the same, later starts follow the plan without Python. xsched/_launch/plan.py gives
 * its format.
 */
#include "plan.h"

#include <xsched/shim/settings.h>
#include <xsched/shim/watcher.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PLAN_LIFE_S = 86400, PATIENCE_MS = 250, LONGEST_OUTER_JOBS = 320 };

static char python[PATH_MAX], plan_path[PATH_MAX + 32];
static Step steps[16384], *steps_end;
static bool server_is_slow;

static bool starts(const char *text, const char *head) {
    return !strncmp(text, head, strlen(head));
}

static void warn(const char *what, const char *name, const char *why) {
    char line[PATH_MAX + 256];
    snprintf(line, sizeof line, "xsched: %s %s: %s", what, name, why);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ') *at = '?';
    sighandler_t before = signal(SIGPIPE, SIG_IGN);
    fprintf(stderr, "%s\n", line);
    signal(SIGPIPE, before);
}

/* Where the program's words start. Python judges the options; this only counts them. */
static int count_options(int argc, char **argv) {
    int at = 2;
    for (; at < argc && *argv[at] == '-'; at++) {
        if (is(argv[at], "--")) return at + 1;
        bool has_value = strchr(argv[at], '=') || (starts(argv[at], "-p") && argv[at][2]);
        bool is_switch = is(argv[at], "--verbose") || is(argv[at], "--trace-calls") ||
                         is(argv[at], "--swap") || is(argv[at], "--no-swap");
        at += !has_value && !is_switch;
    }
    return at < argc ? at : argc;
}

static uint64_t mix(uint64_t hash, const char *text) {
    do hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    while (*text++);
    return hash;
}

/* A plan is for one installation, options, program, and set of the variables that steer us. */
static void name_plan(char **words, int count) {
    uint64_t hash = mix(0xcbf29ce484222325, python);
    for (int at = 1; at < count && words[at]; at++) hash = mix(hash, words[at]);
    for (char **variable = environ; *variable; variable++)
        if (starts(*variable, "XSCHED_") || starts(*variable, "PYTHON"))
            if (!starts(*variable, XS_WATCHER_VARIABLE) && !starts(*variable, "XSCHED_JOB="))
                hash = mix(hash, *variable);
    char cache[PATH_MAX];
    if (xs_cache_folder(cache) == 0)
        snprintf(plan_path, sizeof plan_path, "%s/plans/%016jx", cache, (uintmax_t)hash);
}

/* Closes the file. A plan sets LD_PRELOAD, so it must be our own. */
static bool read_plan(int fd) {
    struct stat file;
    char *text = NULL;
    bool usable = fstat(fd, &file) == 0 && file.st_uid == geteuid() &&
                  llabs(time(NULL) - file.st_mtime) < PLAN_LIFE_S &&
                  (text = calloc(file.st_size + 3, 1)) &&
                  pread(fd, text, file.st_size, 0) == file.st_size;
    close(fd);
    steps_end = steps;
    for (char *at = text; usable && at < text + file.st_size; at = strchr(at, 0) + 1) {
        if (steps_end == steps + sizeof steps / sizeof *steps) return false;
        steps_end->kind = at;
        steps_end->name = at = strchr(at, 0) + 1;
        steps_end++->value = at = strchr(at, 0) + 1;
    }
    return steps_end > steps && is(steps_end[-1].kind, "end") && is(steps_end[-1].value, "2");
}

static bool file_is_as(const char *path, const char *expected) {
    struct stat file;
    char now[160] = "missing";
    if (stat(path, &file) == 0)
        snprintf(now, sizeof now, "%ju %ju %jd%09ld %d", (uintmax_t)file.st_dev,
                 (uintmax_t)file.st_ino, (intmax_t)file.st_ctim.tv_sec, file.st_ctim.tv_nsec,
                 access(path, X_OK) == 0);
    return is(now, expected);
}

/* Whether it runs, and has no remark on the request. One that is slow is left to the shim. */
static bool server_agrees(const char *path, const char *request) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool agrees = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    if (agrees && *request) {
        char answer[8] = "";
        send(fd, request, strlen(request), MSG_NOSIGNAL);
        server_is_slow = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS) <= 0;
        agrees = server_is_slow || (read(fd, answer, sizeof answer - 1) > 0 && is(answer, "{}\n"));
    }
    close(fd);
    return agrees;
}

static bool holds(Step step) {
    char folder[PATH_MAX];
    if (is(step.kind, "file")) return file_is_as(step.name, step.value);
    if (is(step.kind, "present")) return getenv(step.name) && is(getenv(step.name), step.value);
    if (is(step.kind, "absent")) return !getenv(step.name);
    if (is(step.kind, "folder")) return getcwd(folder, sizeof folder) && is(folder, step.name);
    return !is(step.kind, "server") || server_agrees(step.name, step.value);
}

static bool recall_plan(void) {
    if (!read_plan(open(plan_path, O_RDONLY | O_NONBLOCK))) return false;
    for (Step *step = steps; step < steps_end; step++)
        if (!holds(*step)) return false;
    return true;
}

/* Its stderr is silent until our own code takes it back, so a start that fails prints nothing. */
static void become_planner(char **argv, int output, int program, bool hide) {
    char *text;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int errors = output == STDERR_FILENO ? -1 : fcntl(STDERR_FILENO, F_DUPFD, 3);
    output = fcntl(output, F_DUPFD, 3);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    if (asprintf(&text, "XSCHED_PLANNING=%d %d %d %s", output, errors, program, plan_path) > 0)
        putenv(text);
    for (char **variable = environ; hide && *variable; variable++)
        if (starts(*variable, "PYTHON") && asprintf(&text, "XSCHED_HIDDEN_%s", *variable) > 0)
            *variable = text;
    execv(python, argv);
    _exit(127);
}

/* With `hide`, Python does not see the PYTHON variables, which are meant for the program. */
static bool make_plan(char **argv, int program, bool hide) {
    int output = memfd_create("xsched-plan", MFD_CLOEXEC);
    sighandler_t before = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) become_planner(argv, output, program, hide);
    if (child > 0) waitpid(child, NULL, 0);
    signal(SIGCHLD, SIG_IGN); /* which discards the signal, should it be blocked */
    signal(SIGCHLD, before);
    server_is_slow = false;
    return read_plan(output);
}

/* As with_new_job does in xsched/_queues/job.py. */
static void start_job(const char *variable, const char *values) {
    const char *outer = getenv(variable) ?: "";
    struct timespec now;
    char *words;
    clock_gettime(CLOCK_REALTIME, &now);
    if (strlen(outer) <= LONGEST_OUTER_JOBS &&
        asprintf(&words, "%s%s%d.%jx%s", outer, *outer ? "/" : "", getpid(),
                 (uintmax_t)now.tv_sec * 1000000000 + now.tv_nsec, values) > 0)
        setenv(variable, words, true);
}

int main(int argc, char **argv) {
    ssize_t length = readlink("/proc/self/exe", python, sizeof python - sizeof "-python");
    strcpy(python + (length > 0 ? length : 0), "-python");
    if (argc < 2 || !is(argv[1], "run")) {
        execv(python, argv);
        warn("cannot run", length > 0 ? python : "without /proc", strerror(errno));
        return 126;
    }

    int program = count_options(argc, argv);
    name_plan(argv, program + 1);
    /* The last try is for an xsched that Python finds only through those variables. */
    if (!recall_plan() && !make_plan(argv, program, true) && !make_plan(argv, program, false)) {
        warn("running unscheduled:", python, "it fails to start here: see `xsched doctor`");
        steps_end = steps;
    }
    for (Step *step = steps; step < steps_end; step++) {
        if (is(step->kind, "exit")) return atoi(step->value);
        if (is(step->kind, "job")) start_job(step->name, step->value);
        if (is(step->kind, "unset")) unsetenv(step->name);
        if (is(step->kind, "set") || (is(step->kind, "answered") && !server_is_slow))
            setenv(step->name, step->value, true);
    }
    if (program == argc) return 2;
    start_watcher(steps, steps_end, argv);
    execvp(argv[program], argv + program);
    xs_tell_watcher(XS_NOTHING_TO_SAY);
    int status = errno == ENOENT ? 127 : 126;
    warn("cannot run", argv[program], strerror(errno));
    return status;
}
