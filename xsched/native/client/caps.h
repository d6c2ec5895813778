/* What counting allocations needs of the server. No lock that a launch takes is held meanwhile. */
#pragma once
#include "ranks/accounts.h"

/* Brings the caps up to date. It waits only if this is the process's first contact. */
void xs_caps_catch_up(void);
/* False if a cap has no room. It waits for the server the first time for each device, and before it
 * refuses for the sake of other processes. */
bool xs_caps_reserve(XsOwnAccount *account, uint64_t bytes);
/* Waits until the server, if there is one, has said where the account's copy goes. */
void xs_caps_await_place(XsOwnAccount *account);
/* Does not wait. */
void xs_caps_tell_accounts(void);
