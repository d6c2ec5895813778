#include "caps.h"

#include "state.h"

void xs_caps_catch_up(void) {
    XS_LOCKED(&xs_sessions_lock);
    bool has_server = xs_find_session(NULL) || xs_present_scheduler() != XS_SCHEDULER_APP;
    XsSession *session = has_server ? xs_open_session(NULL) : NULL;
    if (session && session->channel) {
        /* The server sends a notice before it counts it, so what is counted can be read now. */
        uint32_t notices = __atomic_load_n(&session->table->notices, __ATOMIC_ACQUIRE);
        xs_channel_take_replies(session);
        xs_accounts_saw_notices(notices);
    } else {
        xs_accounts_settle_cap();
    }
}

void xs_caps_tell_accounts(void) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = xs_find_session(NULL);
    if (session) xs_enrol_accounts(session);
}

/* The job's other processes see a claim only once it has a place in the table. */
void xs_caps_await_place(XsOwnAccount *account) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = xs_find_session(NULL);
    while (session && xs_account_needs_place(account)) {
        xs_enrol_accounts(session);
        xs_await_progress(session, XS_FOREVER);
    }
}

/* Once it has answered, it has closed the accounts of the processes that had ended by then. */
static void let_server_catch_up(void) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = xs_find_session(NULL);
    if (session) xs_ask(session, &(XsReply){0}, "{\"op\":\"refresh\"}\n");
}

bool xs_caps_reserve(XsOwnAccount *account, uint64_t bytes) {
    if (xs_account_needs_place(account)) xs_caps_await_place(account);
    XsReservation outcome = xs_account_reserve(account, bytes);
    if (outcome != XS_TAKEN_BY_OTHERS) return outcome == XS_RESERVED;
    let_server_catch_up();
    return xs_account_reserve(account, bytes) == XS_RESERVED;
}
