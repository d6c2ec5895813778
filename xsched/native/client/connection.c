#include "connection.h"

#include "host/host.h"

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

bool xs_is_ours(XsConnection *connection) {
    struct stat status;
    return fstat(connection->fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_ino == connection->inode;
}

void xs_hang_up(XsConnection *connection) {
    if (xs_is_ours(connection)) shutdown(connection->fd, SHUT_RDWR);
    if (connection->table) munmap(connection->table, sizeof *connection->table);
    connection->table = NULL;
}

void xs_disconnect(XsConnection *connection) {
    if (xs_is_ours(connection)) close(connection->fd);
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

/* As in proc_pid_stat(5), or 0 if the process is out of sight. */
static char state_of(pid_t pid) {
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (file && fscanf(file, "%*d (%*[^)]) %c", &state) != 1) state = 0;
    if (file) fclose(file);
    return state;
}

XsPatience xs_patience(void) {
    uint64_t now = xs_now_ns();
    return (XsPatience){now, now};
}

bool xs_is_overdue(XsConnection *connection, XsPatience *patience) {
    uint64_t now = xs_now_ns();
    if (now - patience->since_ns < STEP_MS * XS_MS) return false;
    if (state_of(connection->server.pid) == 'R') patience->seen_busy_ns = now;
    return now - patience->seen_busy_ns >= PATIENCE_MS * XS_MS ||
           now - patience->since_ns >= PATIENCE_WHILE_BUSY_MS * XS_MS;
}

bool xs_send(XsConnection *connection, const char *line) {
    ssize_t length = strlen(line);
    return xs_is_ours(connection) &&
           send(connection->fd, line, length, MSG_NOSIGNAL | MSG_DONTWAIT) == length;
}

XsReceipt xs_receive(XsConnection *connection, XsReply *reply) {
    if (!xs_is_ours(connection)) return XS_CLOSED;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec room = {(char *)&connection->partial + connection->received,
                         sizeof *reply - connection->received};
    struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1, .msg_control = control};
    message.msg_controllen = sizeof control;
    ssize_t got = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (got <= 0) return got < 0 && errno == EAGAIN ? XS_NOTHING_YET : XS_CLOSED;
    struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
    if (passed && passed->cmsg_type == SCM_RIGHTS) map_table(connection, *(int *)CMSG_DATA(passed));
    connection->received += got;
    if (connection->received >= sizeof reply->protocol &&
        connection->partial.protocol != XS_PROTOCOL)
        return XS_OTHER_VERSION;
    if (connection->received < sizeof *reply) return XS_NOTHING_YET;
    connection->received = 0;
    *reply = connection->partial;
    reply->note[sizeof reply->note - 1] = 0;
    return XS_RECEIVED;
}

/* Nobody is kept waiting for a server that is known to be stopped. */
static XsReceipt await_welcome(XsConnection *connection, const bool *is_awaited, XsReply *reply) {
    XsPatience patience = xs_patience();
    for (;;) {
        poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1, STEP_MS);
        XsReceipt receipt = xs_receive(connection, reply);
        if (receipt != XS_NOTHING_YET) return receipt;
        if (!XS_LOAD(*is_awaited))
            patience = xs_patience();
        else if (state_of(connection->server.pid) == 'T' || xs_is_overdue(connection, &patience))
            return XS_NOTHING_YET;
    }
}

XsQuoted xs_quote(const char *text, size_t length) {
    XsQuoted quoted = {"\""};
    char *end = quoted.text + 1;
    for (size_t at = 0; at < XS_MIN(length, 400) && text[at]; at++)
        end += sprintf(end, "\\u%04x", (unsigned char)text[at]);
    *end = '"';
    return quoted;
}

/* The server reads our variables, so that one parser checks them for every kind of client.
 * The empty one spares the first from lacking a comma. */
static bool say_hello(XsConnection *connection, const char *fields) {
    char *line;
    size_t size;
    FILE *stream = open_memstream(&line, &size);
    if (!stream) return false;
    fprintf(stream, "{\"op\":\"hello\",\"protocol\":%d,%s\"environment\":{\"\":\"\"", XS_PROTOCOL,
            fields);
    for (char **variable = environ; variable && *variable; variable++) {
        const char *value = strchr(*variable, '=');
        if (value && strncmp(*variable, "XSCHED_", 7) == 0)
            fprintf(stream, ",%s:%s", xs_quote(*variable, value - *variable).text,
                    xs_quote(value + 1, SIZE_MAX).text);
    }
    fputs("}}\n", stream);
    bool is_sent = fclose(stream) == 0 && xs_send(connection, line);
    free(line);
    return is_sent;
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
    fcntl(fd, F_SETFL, 0); /* a channel's reader sleeps on it */
    socklen_t size = sizeof connection->server;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->server, &size) ? errno : 0;
}

XsFallback xs_connect(XsConnection *connection, const XsAddress *address, const char *fields,
                      const bool *is_awaited, XsReply *reply) {
    XsReply answer = {0};
    XsFallback kind = XS_FALLBACK_UNUSABLE_SERVER;
    XsReceipt receipt = XS_NOTHING_YET;
    uint64_t began = xs_now_ns();
    int error = address->error ?: open_socket(connection, address->path);
    if (!error && say_hello(connection, fields))
        receipt = await_welcome(connection, is_awaited, &answer);

    const char *why = NULL;
    if (error == ENOENT || error == ECONNREFUSED)
        kind = XS_FALLBACK_NO_SERVER, why = "no server is running there";
    else if (error && error != EAGAIN)
        why = error == EPERM ? "it belongs to another user" : strerror(error);
    else if (receipt == XS_OTHER_VERSION)
        why = "the server is of another version: run `xsched server --stop`";
    else if (receipt != XS_RECEIVED)
        kind = XS_FALLBACK_SLOW_SERVER, why = "the server does not answer";
    else if (answer.refused || !connection->table)
        why = answer.refused ? answer.note : "the server's table cannot be mapped";
    else if (answer.now_ns < began || answer.now_ns > xs_now_ns())
        why = "the server is in another time namespace, and /proc does not give the offset";
    *reply = answer;
    if (!why) return XS_NO_FALLBACK;
    snprintf(reply->note, sizeof reply->note, "cannot use %.200s: %.280s", address->path, why);
    xs_disconnect(connection);
    return kind;
}
