#include "state.h"

bool xs_is_background(void) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&xs_sessions_lock);
    bool is_global = xs_auto_queues() && xs_present_scheduler() == XS_SCHEDULER_GLB;
    XsSession *session = is_global ? xs_open_session(NULL) : NULL;
    if (session) xs_channel_take_replies(session);
    return session && session->channel && session->is_background;
}
