/* A shim's end of the server's socket. It sends lines of JSON, and receives XsReply. */
#pragma once
#include "ranks/table.h"
#include "start.h"

#include <sys/socket.h>

typedef struct {
    int fd; /* -1 when closed */
    ino_t inode;
    struct ucred server;
    XsTable *table;
    XsReply partial;
    size_t received; /* of `partial` */
} XsConnection;

/* Says hello, with more `fields`, each of which has a comma after it. While `*is_awaited` is false
 * it waits as long as the server takes, since asking again would only add to its load. Returns
 * XS_NO_FALLBACK, or else leaves the cause in the reply's note. */
XsFallback xs_connect(XsConnection *connection, const XsAddress *address, const char *fields,
                      const bool *is_awaited, XsReply *reply);
/* Ends the conversation, and wakes whoever sleeps on the socket. The descriptor stays open. */
void xs_hang_up(XsConnection *connection);
void xs_disconnect(XsConnection *connection);
/* False once the program has closed our descriptor, whose number it may since have used again. */
bool xs_is_ours(XsConnection *connection);

/* Neither of these waits. After a failure the connection is of no use. */
bool xs_send(XsConnection *connection, const char *line);
typedef enum { XS_RECEIVED, XS_NOTHING_YET, XS_CLOSED, XS_OTHER_VERSION } XsReceipt;
XsReceipt xs_receive(XsConnection *connection, XsReply *reply);

/* A wait for the server, which gets longer if that is only short of CPU. */
typedef struct {
    uint64_t since_ns, seen_busy_ns;
} XsPatience;
XsPatience xs_patience(void);
/* Call it several times a second. */
bool xs_is_overdue(XsConnection *connection, XsPatience *patience);

/* The first 400 bytes of a text, as a JSON string. */
typedef struct {
    char text[6 * 400 + 3];
} XsQuoted;
XsQuoted xs_quote(const char *text, size_t length);
