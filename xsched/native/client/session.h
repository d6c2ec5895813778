/* Keeps a process's queues registered with a server, through its death and return.
 * Call these without the member's lock. None holds a lock while it waits. */
#pragma once
#include "ranks/member.h"

/* Only a process's first contact with a server waits for it, so these two may be called on the
 * launch path. Until its slot comes, the member has the verdict that it can expect there. */
void xs_session_join(XsMember *member, const char *socket);
void xs_session_leave(XsMember *member);

/* These wait for the server's answer, or until it has been given up for lost. */
void xs_session_await(XsMember *member);
bool xs_session_hint(XsMember *member, XsHint hint, int64_t value);
/* For the process's present and future queues. `value` is positive. */
bool xs_session_hint_all(XsHint hint, int64_t value);
