#include "rooms.h"

#include "state.h"

#include <inttypes.h>

static const char *truth(bool value) { return value ? "true" : "false"; }

void xs_room_ask(XsOwnAccount *account, XsRoomRequest request) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = xs_find_session(NULL);
    if (!session) return;
    xs_tell(session, NULL, NULL,
            "{\"op\":\"room\",\"device\":%s,\"ticket\":%" PRIu32 ",\"bytes\":%" PRIu64
            ",\"device_bytes\":%" PRIu64 ",\"has_failed\":%s,\"is_patient\":%s}\n",
            xs_quote(account->device, SIZE_MAX).text, request.ticket, request.bytes,
            XS_LOAD(account->device_bytes), truth(request.has_failed), truth(request.is_patient));
}

void xs_room_tell_moved(XsOwnAccount *account, uint32_t order, uint64_t bytes, uint64_t ns,
                        const char *failure) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = xs_find_session(NULL);
    if (!session) return;
    xs_tell(session, NULL, NULL,
            "{\"op\":\"moved\",\"device\":%s,\"order\":%" PRIu32 ",\"bytes\":%" PRIu64
            ",\"ns\":%" PRIu64 ",\"failure\":%s}\n",
            xs_quote(account->device, SIZE_MAX).text, order, bytes, ns,
            xs_quote(failure ?: "", SIZE_MAX).text);
}

void xs_room_check_server(void) {
    XS_LOCKED(&xs_sessions_lock);
    XsSession *session = xs_find_session(NULL);
    if (session && session->channel && xs_channel_state(session) == XS_QUIET)
        xs_tell(session, NULL, NULL, "{\"op\":\"ping\"}\n");
}
