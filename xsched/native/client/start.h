/* Where a process's server is, and how to start one there. */
#pragma once
#include "host/host.h"

typedef struct {
    char path[PATH_MAX];
    int error; /* why that path will not do, or 0 */
    bool is_shared;
    bool is_shut_out; /* the machine has a shared server, which does not admit this user */
} XsAddress;

/* `chosen` is a private scheduler's socket, or NULL for the process's server. */
XsAddress xs_find_server(const char *chosen);
/* Runs `xsched server --detach`, unseen by the program, unless the socket is the shared server's.
 * Returns what to tell the user if there is still no server. */
const char *xs_start_server(const XsAddress *address);
/* The same, but only in place of a server of this user's own that has died. */
void xs_revive_server(const XsAddress *address);
