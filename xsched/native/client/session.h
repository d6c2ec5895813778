/* Keeps a process's queues registered with a server, through its death and return.
 * Call these without the member's lock. */
#pragma once
#include "ranks/member.h"

void xs_session_join(XsMember *member, const char *socket);
void xs_session_leave(XsMember *member);
bool xs_session_hint(XsMember *member, XsHint hint, int64_t value);
/* For the process's present and future queues. `value` is positive. */
bool xs_session_hint_all(XsHint hint, int64_t value);

/* Brings the process's memory cap up to date. It joins the server, with or without a queue. */
void xs_session_ask_cap(void);
void xs_session_tell_accounts(void);
