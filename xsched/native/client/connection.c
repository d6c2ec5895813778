#include "connection.h"

#include "host.h"
#include "settings.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* The longest that a server delays a program when it is stopped, and when it is short of CPU. */
enum { PATIENCE_MS = 500, PATIENCE_WHILE_BUSY_MS = 10000, STEP_MS = 50 };

static bool is_ours(XsConnection *connection) {
    struct stat status;
    return fstat(connection->fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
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

static bool is_runnable(pid_t pid) {
    char path[32], state;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    bool runnable = file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && state == 'R';
    if (file) fclose(file);
    return runnable;
}

static bool await_answer(XsConnection *connection) {
    struct pollfd answer = {.fd = connection->fd, .events = POLLIN};
    uint64_t began = xs_now_ns(), seen_busy = began;
    while (poll(&answer, 1, STEP_MS) <= 0 && is_ours(connection)) {
        if (connection->waits_for_ever) continue;
        uint64_t now = xs_now_ns();
        if (is_runnable(connection->server.pid)) seen_busy = now;
        if (now - seen_busy >= PATIENCE_MS * XS_MS || now - began >= PATIENCE_WHILE_BUSY_MS * XS_MS)
            return false;
    }
    return is_ours(connection);
}

bool xs_request(XsConnection *connection, const char *line, XsReply *reply) {
    ssize_t length = strlen(line);
    if (!is_ours(connection) || send(connection->fd, line, length, MSG_NOSIGNAL) != length ||
        !await_answer(connection))
        return false;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec room = {reply, sizeof *reply};
    struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1, .msg_control = control};
    message.msg_controllen = sizeof control;
    ssize_t got = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);
    struct cmsghdr *passed = got > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (passed && passed->cmsg_type == SCM_RIGHTS) map_table(connection, *(int *)CMSG_DATA(passed));
    if (got != sizeof *reply || reply->protocol != XS_PROTOCOL)
        *reply = (XsReply){.refused = true,
                           .note = "the server is of another version: run `xsched server --stop`"};
    reply->note[sizeof reply->note - 1] = 0;
    return got > 0;
}

XsQuoted xs_quote(const char *text, size_t length) {
    XsQuoted quoted = {"\""};
    char *end = quoted.text + 1;
    for (size_t at = 0; at < XS_MIN(length, 200) && text[at]; at++)
        end += sprintf(end, "\\u%04x", (unsigned char)text[at]);
    *end = '"';
    return quoted;
}

/* The server reads our variables, so that one parser checks them for every kind of client.
 * The empty one spares the first from lacking a comma. */
static bool say_hello(XsConnection *connection, const char *scope, XsReply *reply) {
    char *line;
    size_t size;
    FILE *stream = open_memstream(&line, &size);
    if (!stream) return false;
    fprintf(stream, "{\"op\":\"hello\",\"protocol\":%d,%s\"environment\":{\"\":\"\"", XS_PROTOCOL,
            scope);
    for (char **variable = environ; variable && *variable; variable++) {
        const char *value = strchr(*variable, '=');
        if (value && strncmp(*variable, "XSCHED_", 7) == 0)
            fprintf(stream, ",%s:%s", xs_quote(*variable, value - *variable).text,
                    xs_quote(value + 1, SIZE_MAX).text);
    }
    fputs("}}\n", stream);
    bool answered = fclose(stream) == 0 && xs_request(connection, line, reply);
    free(line);
    return answered;
}

/* Returns an errno, or 0. */
static int open_socket(XsConnection *connection, const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) return ENAMETOOLONG;
    strcpy(address.sun_path, path);
    int first = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (first < 0) return errno;
    /* In a program whose stdout is closed, we must not become its stdout. */
    int fd = connection->fd = fcntl(first, F_DUPFD_CLOEXEC, 3);
    close(first);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) return errno;
    connection->inode = status.st_ino;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0) return errno;
    socklen_t size = sizeof connection->server;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->server, &size) ? errno : 0;
}

XsFallback xs_connect(XsConnection *connection, const char *path, const char *scope,
                      XsReply *reply) {
    char usual[PATH_MAX];
    int error = path && *path ? 0 : xs_socket_path(usual);
    if (!path || !*path) path = usual;

    XsReply answer = {0};
    XsFallback kind = XS_FALLBACK_UNUSABLE_SERVER;
    uint64_t began = xs_now_ns();
    if (!error) error = open_socket(connection, path);
    const char *why = NULL;
    if (error == ENOENT || error == ECONNREFUSED)
        kind = XS_FALLBACK_NO_SERVER, why = "no server is running there";
    else if (error && error != EAGAIN)
        why = error == EPERM ? "it belongs to another user" : strerror(error);
    else if (error || !say_hello(connection, scope, &answer))
        kind = XS_FALLBACK_SLOW_SERVER, why = "the server does not answer";
    else if (answer.refused || !connection->table)
        why = answer.refused ? answer.note : "the server's table cannot be mapped";
    else if (answer.now_ns < began || answer.now_ns > xs_now_ns())
        why = "the server is in another time namespace, and /proc does not give the offset";
    *reply = answer;
    if (!why) return XS_NO_FALLBACK;
    snprintf(reply->note, sizeof reply->note, "cannot use %.200s: %.280s", path, why);
    xs_disconnect(connection);
    return kind;
}
