/* News for the watcher that `xsched run` leaves beside a job (tools/launcher/watcher.c), which
 * says so if the job ends with nothing scheduled. It needs nothing but libc. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* It holds the path of the watcher's FIFO, which goes when the watcher does. */
#define XS_WATCHER_VARIABLE "XSCHED_WATCHER"

typedef enum {
    XS_SHIM_LOADED = 'l',
    XS_NOTHING_TO_SAY =
        'n' /* there is a queue or memory to count, or the user has been told why not */
} XsNews;

static inline void xs_tell_watcher(XsNews news) {
    int saved = errno;
    const char *path = secure_getenv(XS_WATCHER_VARIABLE);
    /* As a reader too, we can neither wait for one nor get SIGPIPE. */
    int fifo = path ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fifo >= 0) {
        (void)!write(fifo, &(char){news}, 1);
        close(fifo);
    }
    errno = saved;
}
