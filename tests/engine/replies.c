/* Feeds mangled replies to the code with which a shim reads the server's, for the sanitizers to
 * watch. It runs inside other people's programs, and may meet a server of any version. */
#include "connection.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROUNDS = 20000, LONGEST = 4096 };

static const char *const PIECES[] = {"\"slot\": ",
                                     "\"error\": ",
                                     "\"error\": \"",
                                     "\"",
                                     "\\",
                                     "\n",
                                     "-",
                                     "%s%n",
                                     "\xff",
                                     "{",
                                     "}",
                                     "7",
                                     "99999999999999999999999"};

static size_t mangle(char *text, unsigned *seed) {
    size_t length = 0;
    for (int pieces = rand_r(seed) % 12; pieces--;) {
        const char *piece = PIECES[rand_r(seed) % (sizeof PIECES / sizeof *PIECES)];
        size_t padding = rand_r(seed) % 4 ? 0 : rand_r(seed) % 300;
        length = stpcpy(text + length, piece) - text;
        memset(text + length, rand_r(seed), padding);
        length += padding;
    }
    return length;
}

/* Returns whether it was taken for an answer. */
static bool read_as_reply(const char *text, size_t length) {
    int ends[2];
    struct stat status;
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fstat(ends[0], &status) == 0);
    assert(write(ends[1], text, length) == (ssize_t)length && shutdown(ends[1], SHUT_WR) == 0);
    XsConnection connection = {.fd = ends[0], .inode = status.st_ino};
    XsReply reply;
    bool answered = xs_request(&connection, "{}\n", &reply);
    assert(answered == (memchr(text, '\n', strnlen(text, sizeof reply.text - 1)) != NULL));
    xs_reply_number(&reply, "slot");
    const char *error = xs_reply_text(&reply, "error");
    assert(!error || error + strlen(error) < reply.text + sizeof reply.text);
    xs_disconnect(&connection);
    close(ends[1]);
    return answered;
}

int main(void) {
    unsigned seed = 1, answers = 0;
    for (int round = 0; round < ROUNDS; round++) {
        char text[LONGEST] = "";
        answers += read_as_reply(text, mangle(text, &seed));
    }
    return answers == 0 || answers == ROUNDS;
}
