#include "connection.h"

#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* The longest that a stopped server delays a program. */
enum { PATIENCE_MS = 500 };

static bool is_ours(XsConnection *connection) {
    struct stat status;
    return connection->fd >= 0 && fstat(connection->fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_ino == connection->inode;
}

bool xs_is_connected(XsConnection *connection) {
    struct pollfd hangup = {.fd = connection->fd, .events = POLLRDHUP};
    return is_ours(connection) && poll(&hangup, 1, 0) <= 0;
}

void xs_disconnect(XsConnection *connection) {
    if (is_ours(connection)) close(connection->fd);
    if (connection->table) munmap(connection->table, sizeof *connection->table);
    *connection = (XsConnection){.fd = -1};
}

/* A table that could shrink would kill the program with SIGBUS. */
static void map_table(XsConnection *connection, int fd) {
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (!connection->table && seals > 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
        status.st_size == sizeof(XsTable)) {
        void *table = mmap(NULL, sizeof(XsTable), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (table != MAP_FAILED) connection->table = table;
    }
    close(fd);
}

bool xs_request(XsConnection *connection, const char *line, XsReply *reply) {
    ssize_t length = strlen(line);
    reply->text[0] = 0;
    if (!is_ours(connection) || send(connection->fd, line, length, MSG_NOSIGNAL) != length)
        return false;
    uint64_t deadline = xs_now_ns() + PATIENCE_MS * XS_MS;
    for (size_t filled = 0; !strchr(reply->text, '\n');) {
        uint64_t now = xs_now_ns();
        struct pollfd answer = {.fd = connection->fd, .events = POLLIN};
        if (now >= deadline) return false;
        if (poll(&answer, 1, (deadline - now) / XS_MS + 1) <= 0) continue;

        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
        struct iovec room = {reply->text + filled, sizeof reply->text - 1 - filled};
        struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1, .msg_control = control};
        message.msg_controllen = sizeof control;
        ssize_t got = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);
        if (got <= 0) return false;
        reply->text[filled += got] = 0;
        struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
        if (passed && passed->cmsg_type == SCM_RIGHTS)
            map_table(connection, *(int *)CMSG_DATA(passed));
    }
    return true;
}

static char *find_field(const XsReply *reply, const char *field) {
    char label[32];
    int length = snprintf(label, sizeof label, "\"%s\": ", field);
    char *found = strstr(reply->text, label);
    return found ? found + length : NULL;
}

int64_t xs_reply_number(const XsReply *reply, const char *field) {
    const char *value = find_field(reply, field);
    return value ? strtoll(value, NULL, 10) : -1;
}

const char *xs_reply_text(XsReply *reply, const char *field) {
    char *value = find_field(reply, field);
    if (!value || *value++ != '"') return NULL;
    value[strcspn(value, "\"")] = 0;
    return value;
}

void xs_write_json_string(FILE *stream, const char *text, size_t length) {
    fputc('"', stream);
    for (const unsigned char *at = (const unsigned char *)text; length--; at++)
        fprintf(stream, *at < ' ' || *at > '~' || strchr("\"\\", *at) ? "\\u%04x" : "%c", *at);
    fputc('"', stream);
}

/* The server reads our variables, so that one parser checks them for every kind of client. */
static bool say_hello(XsConnection *connection, const char *scope, XsReply *reply) {
    char *line;
    size_t size;
    FILE *stream = open_memstream(&line, &size);
    if (!stream) return false;
    fprintf(stream, "{\"op\":\"hello\",\"protocol\":%d,%s\"environment\":{", XS_PROTOCOL, scope);
    const char *separator = "";
    for (char **variable = environ; variable && *variable; variable++) {
        const char *value = strchr(*variable, '=');
        if (!value || strncmp(*variable, "XSCHED_", 7) != 0) continue;
        fputs(separator, stream);
        xs_write_json_string(stream, *variable, value++ - *variable);
        fputc(':', stream);
        xs_write_json_string(stream, value, strnlen(value, 200));
        separator = ",";
    }
    fputs("}}\n", stream);
    bool answered = fclose(stream) == 0 && xs_request(connection, line, reply);
    free(line);
    return answered;
}

static const char *open_socket(XsConnection *connection, const char *path, bool *absent) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) return "its path is too long";
    strcpy(address.sun_path, path);
    int first = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (first < 0) return strerror(errno);
    /* In a program whose stdout is closed, we must not become its stdout. */
    connection->fd = fcntl(first, F_DUPFD_CLOEXEC, 3);
    close(first);
    struct stat status;
    if (fstat(connection->fd, &status) != 0) return strerror(errno);
    connection->inode = status.st_ino;
    if (connect(connection->fd, (struct sockaddr *)&address, sizeof address) == 0) return NULL;
    *absent = errno == ENOENT || errno == ECONNREFUSED;
    return errno == EAGAIN ? "the server does not answer" : strerror(errno);
}

static bool is_our_users(XsConnection *connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
}

/* Agrees with _paths.py. */
XsOutcome xs_connect(XsConnection *connection, const char *path, const char *scope,
                     XsReply *reply) {
    char usual[64];
    snprintf(usual, sizeof usual, "/tmp/xsched-%u/socket", geteuid());
    if (!path) path = getenv("XSCHED_SOCKET");
    if (!path || !*path) path = access("/run/xsched/", X_OK) == 0 ? "/run/xsched/socket" : usual;

    XsReply answer;
    bool absent = false, refused = false;
    *connection = (XsConnection){.fd = -1};
    const char *why = open_socket(connection, path, &absent);
    if (!why && path == usual && !is_our_users(connection)) why = "it belongs to another user";
    if (!why && !say_hello(connection, scope, &answer)) why = "the server does not answer";
    if (!why) {
        why = xs_reply_text(&answer, "error");
        if (!why && !connection->table) why = "the server is of another version";
        refused = why;
    }
    if (!why) {
        *reply = answer;
        return XS_CONNECTED;
    }
    snprintf(reply->text, sizeof reply->text, "cannot use %.200s: %.280s", path, why);
    xs_disconnect(connection);
    return absent ? XS_ABSENT : refused ? XS_REFUSED : XS_UNREACHABLE;
}

static int spawn_and_wait(void *unused) {
    (void)unused;
    char *python = getenv("XSCHED_PYTHON");
    char *arguments[] = {python, "-P", "-m", "xsched", "server", "--detach", NULL};
    char **command = python ? arguments : arguments + 3;
    posix_spawn_file_actions_t streams;
    pid_t child;
    int status;
    signal(SIGCHLD, SIG_DFL);
    posix_spawn_file_actions_init(&streams);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_addopen(&streams, fd, "/dev/null", O_RDWR, 0);
    bool ran = posix_spawnp(&child, *command, &streams, NULL, command, environ) == 0;
    posix_spawn_file_actions_destroy(&streams);
    if (!ran) return XS_NO_COMMAND;
    return waitpid(child, &status, 0) == child && status == 0 ? XS_STARTED : XS_START_FAILED;
}

/* The go-between has no exit signal, so the program's SIGCHLD handler and wait() never see it. */
XsStart xs_spawn_server(void) {
    enum { STACK_BYTES = 256 << 10 };
    char *stack = malloc(STACK_BYTES);
    if (!stack) return XS_START_FAILED;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = W_EXITCODE(XS_START_FAILED, 0);
    pid_t child = clone(spawn_and_wait, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, NULL);
    if (child > 0) waitpid(child, &status, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
    return WIFEXITED(status) ? (XsStart)WEXITSTATUS(status) : XS_START_FAILED;
}
