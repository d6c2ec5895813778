/* A shim's end of the server's socket: one line of JSON each way for each request. */
#ifndef XSCHED_CONNECTION_H
#define XSCHED_CONNECTION_H
#include "table.h"

#include <stdio.h>
#include <sys/types.h>

typedef struct {
    int fd; /* -1 when closed */
    ino_t inode;
    XsTable *table;
} XsConnection;

typedef struct {
    char text[512];
} XsReply;

typedef enum { XS_CONNECTED, XS_ABSENT, XS_UNREACHABLE, XS_REFUSED } XsOutcome;

/* `path` is NULL for the user's own server. `scope` is more fields for the greeting, each with a
 * comma after it. `reply` gets the server's answer, or else a sentence that says what failed. */
XsOutcome xs_connect(XsConnection *connection, const char *path, const char *scope, XsReply *reply);
void xs_disconnect(XsConnection *connection);
/* False once the server has gone, or the program has closed our descriptor. */
bool xs_is_connected(XsConnection *connection);
/* False if no answer came in time, after which the connection is of no use. */
bool xs_request(XsConnection *connection, const char *line, XsReply *reply);

/* -1 if the reply has no such field. */
int64_t xs_reply_number(const XsReply *reply, const char *field);
/* NULL if it has none. Cuts the reply short, so read numbers first. */
const char *xs_reply_text(XsReply *reply, const char *field);
void xs_write_json_string(FILE *stream, const char *text, size_t length);

typedef enum { XS_STARTED, XS_NO_COMMAND, XS_START_FAILED } XsStart;

/* Runs `xsched server --detach`, unseen by the program. */
XsStart xs_spawn_server(void);

#endif
