/* Feeds mangled replies to the code with which a shim reads the server's, for the sanitizers to
 * watch. It runs inside other people's programs, and may meet a server of any version. */
#include "client/connection.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROUNDS = 5000 };

typedef union {
    XsReply reply;
    char bytes[2 * sizeof(XsReply)];
} Sent;

/* Returns whether it was taken for a reply of our version. */
static bool read_as_reply(const Sent *sent, size_t length) {
    int ends[2];
    struct stat status;
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fstat(ends[0], &status) == 0);
    assert(write(ends[1], sent, length) == (ssize_t)length && shutdown(ends[1], SHUT_WR) == 0);
    XsConnection connection = {.fd = ends[0], .inode = status.st_ino};
    XsReply reply;
    XsReceipt receipt;
    while ((receipt = xs_receive(&connection, &reply)) == XS_NOTHING_YET) continue;
    bool is_other = length >= sizeof reply.protocol && sent->reply.protocol != XS_PROTOCOL;
    bool is_ours = length >= sizeof reply && !is_other;
    assert(receipt == (is_ours ? XS_RECEIVED : is_other ? XS_OTHER_VERSION : XS_CLOSED));
    if (is_ours) {
        assert(strlen(reply.note) < sizeof reply.note);
        assert(memcmp(&reply, sent, sizeof reply - 1) == 0);
    }
    xs_disconnect(&connection);
    close(ends[1]);
    return is_ours;
}

int main(void) {
    unsigned seed = 1, taken = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Sent sent;
        for (size_t at = 0; at < sizeof sent; at++) sent.bytes[at] = 1 + rand_r(&seed) % 255;
        if (rand_r(&seed) % 2) sent.reply.protocol = XS_PROTOCOL;
        taken += read_as_reply(&sent, rand_r(&seed) % sizeof sent);
        assert(strlen(xs_quote(sent.reply.note, SIZE_MAX).text) == sizeof(XsQuoted) - 1);
    }
    return taken == 0 || taken == ROUNDS;
}
