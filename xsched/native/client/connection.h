/* A shim's end of the server's socket. A request is a line of JSON, and its answer an XsReply. */
#pragma once
#include "table.h"

#include <sys/socket.h>

typedef struct {
    int fd; /* -1 when closed */
    ino_t inode;
    struct ucred server;
    bool waits_for_ever;
    XsTable *table;
} XsConnection;

/* `path` is NULL for the user's own server. `scope` is more fields for the greeting, each with a
 * comma after it. Returns XS_NO_FALLBACK, or else leaves the cause in the reply's note. */
XsFallback xs_connect(XsConnection *connection, const char *path, const char *scope,
                      XsReply *reply);
void xs_disconnect(XsConnection *connection);
/* False once the server has gone, or the program has closed our descriptor. */
bool xs_is_connected(XsConnection *connection);
/* False if no answer came in time, after which the connection is of no use. */
bool xs_request(XsConnection *connection, const char *line, XsReply *reply);

/* The first 200 bytes of a text, as a JSON string. */
typedef struct {
    char text[6 * 200 + 3];
} XsQuoted;
XsQuoted xs_quote(const char *text, size_t length);

/* Runs `xsched server --detach`, unseen by the program. Returns what to tell the user if there is
 * still no server. */
const char *xs_start_server(void);
