/* A small process that waits beside a job, and says why if the job ends with nothing scheduled. It
 * leaves as soon as the job has a queue.
 *
 * No shim can say this, since the commonest cause is that the job never reaches one. Looking from
 * outside puts nothing into the program, and works however that ends. The cause comes from the
 * libraries that the job is seen to load: xsched/_launch/clues.py has the words for each. */
#include "plan.h"

#include <xsched/shim/watcher.h>

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

enum { LONGEST_PAUSE_MS = 2000, STRAGGLERS_MS = 100 };

static struct {
    pid_t pid;
    int pidfd, fifo;
    char fifo_path[PATH_MAX], **argv;
    Step *steps, *end;
    bool has_shim;
} job;

static long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static bool is_clue(const Step *step) { return is(step->kind, "clue") || is(step->kind, "bypass"); }

/* Gives each record of a process's file to `found`, until that returns true. */
static bool search(pid_t pid, const char *name, char separator, bool (*found)(const char *)) {
    static char *record;
    static size_t room;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "r");
    bool is_found = false;
    for (ssize_t size;
         file && !is_found && (size = getdelim(&record, &room, separator, file)) > 0;) {
        record[size - 1] = 0;
        is_found = found(record);
    }
    if (file) fclose(file);
    return is_found;
}

static bool names_our_fifo(const char *variable) { return strstr(variable, job.fifo_path); }

static bool is_our_library(const char *line) { return strstr(line, "/libxsched.so"); }

/* A clue that has been seen loses its glob. */
static bool note_mapping(const char *line) {
    const char *file = strstr(line, " r-xp ") ? strrchr(line, '/') : NULL;
    for (Step *step = job.steps; file && step < job.end; step++)
        if (is_clue(step) && fnmatch(step->name, file + 1, 0) == 0) *step->name = 0;
    return false;
}

/* Notes the libraries of the job's processes from this pid on, and returns whether there are any.
 */
static bool look_at_processes(pid_t lowest) {
    bool is_any = false;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = atoi(entry->d_name);
        bool is_member = pid >= lowest && search(pid, "environ", 0, names_our_fifo);
        /* The first process may have cleared our variable, and so cannot tell us of its shim. */
        if (is_member || pid == job.pid) search(pid, "maps", '\n', note_mapping);
        if (!is_member && pid == job.pid && search(pid, "maps", '\n', is_our_library))
            unlink(job.fifo_path);
        is_any |= is_member;
    }
    if (processes) closedir(processes);
    return is_any;
}

/* Whoever reads the job's stderr may be waiting for its end, which we must not put off. */
static bool has_closed_its_pipe(void) {
    struct stat ours, theirs;
    char path[64];
    fstat(STDERR_FILENO, &ours);
    if (!S_ISFIFO(ours.st_mode) && !S_ISSOCK(ours.st_mode)) return false;
    snprintf(path, sizeof path, "/proc/%d/fd", job.pid);
    DIR *files = opendir(path);
    bool has_any = false, has_ours = false; /* a process that is ending has none */
    for (struct dirent *entry; files && !has_ours && (entry = readdir(files));) {
        if (*entry->d_name == '.' || fstatat(dirfd(files), entry->d_name, &theirs, 0)) continue;
        has_any = true;
        has_ours = theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
    }
    if (files) closedir(files);
    return has_any && !has_ours;
}

static bool has_nothing_to_say(void) {
    for (char news; read(job.fifo, &news, 1) == 1; job.has_shim = true)
        if (news == XS_NOTHING_TO_SAY) return true;
    return access(job.fifo_path, F_OK) != 0; /* then the job could not have told us */
}

/* Returns whether the job ended with nothing scheduled. Libraries come early, so looks get rarer.
 */
static bool await_end(void) {
    struct pollfd events[] = {{job.pidfd, POLLIN, 0}, {job.fifo, POLLIN, 0}};
    long began = now_us(), pause_ms = 1;
    for (int closed = 0; poll(events, 2, pause_ms) >= 0 && !events[0].revents;) {
        closed = has_closed_its_pipe() ? closed + 1 : 0;
        /* One sighting may be of a process that is closing its files in order to end. */
        if (has_nothing_to_say() || (closed > 1 && now_us() - began > 1000000)) return false;
        long before = now_us();
        look_at_processes(job.pid);
        long after = now_us();
        pause_ms = MIN(1 + ((after - began) / 16 + 4 * (after - before)) / 1000, LONGEST_PAUSE_MS);
    }
    /* What the job has left running in the background may yet be scheduled. */
    for (long ended = now_us(); !has_nothing_to_say(); usleep(10000)) {
        if (!look_at_processes(1)) return !has_nothing_to_say();
        if (now_us() - ended > STRAGGLERS_MS * 1000) break;
    }
    return false;
}

static void say_why(void) {
    for (Step *step = job.steps; step < job.end; step++) {
        if (!is_clue(step) || *step->name || (is(step->kind, "bypass") && job.has_shim)) continue;
        dprintf(STDERR_FILENO, "xsched: %s\n", step->value);
        return;
    }
}

/* Keeps nothing of the job's but stderr, not even the command line, by which pgrep would find us.
 */
static void leave_job(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    (void)!chdir("/");
    for (char **word = job.argv + 1; *word; word++) memset(*word, 0, strlen(*word));
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *entry; files && (entry = readdir(files));) {
        int fd = atoi(entry->d_name);
        if (fd != STDERR_FILENO && fd != job.pidfd && fd != job.fifo && fd != dirfd(files))
            close(fd);
    }
}

/* Runs in a go-between that has no exit signal, so the program gets neither a child nor SIGCHLD. */
static int fork_watcher(void *unused) {
    (void)unused;
    if (fork() != 0) return 0;
    leave_job();
    bool is_unscheduled = await_end();
    unlink(job.fifo_path);
    if (is_unscheduled) say_why();
    _exit(0);
}

static bool adopts_orphans(void) {
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return getpid() == 1 || is_subreaper;
}

void start_watcher(Step *steps, Step *end, char **argv) {
    static _Alignas(16) char stack[256 << 10];
    xs_tell_watcher(XS_NOTHING_TO_SAY); /* to that of a job around this one */
    while (steps < end && !is(steps->kind, "watch")) steps++;
    if (steps == end || adopts_orphans() || fcntl(STDERR_FILENO, F_GETFD) < 0) return;
    job.pid = getpid(), job.argv = argv, job.steps = steps, job.end = end;
    snprintf(job.fifo_path, sizeof job.fifo_path, "%s/%d-%ld", steps->name, job.pid, now_us());
    job.pidfd = syscall(SYS_pidfd_open, job.pid, 0);
    if (job.pidfd < 0 || mkfifo(job.fifo_path, 0600) != 0) return;
    job.fifo = open(job.fifo_path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    pid_t go_between = clone(fork_watcher, stack + sizeof stack, CLONE_VM | CLONE_VFORK, NULL);
    if (go_between > 0) waitpid(go_between, NULL, __WCLONE);
    setenv(XS_WATCHER_VARIABLE, job.fifo_path, true);
}
