/* The ways in which a program gets less than it asked for. Python reads this file as a cffi cdef,
 * and `xsched metrics` has a counter for each constant, under its name. */
#pragma once

typedef enum {
    XS_NO_FALLBACK,
    XS_FALLBACK_NO_SERVER,
    XS_FALLBACK_SLOW_SERVER,
    XS_FALLBACK_UNUSABLE_SERVER,
    XS_FALLBACK_SHUT_OUT,
    XS_FALLBACK_QUEUE_REFUSED,
    XS_FALLBACK_NO_SHIM,
    XS_FALLBACK_UNSEEN_QUEUE,
    XS_FALLBACK_NO_RESOURCES,
    XS_FALLBACK_LOWER_LEVEL,
    XS_FALLBACK_BAD_SETTING,
    XS_FALLBACK_FAILED_PASS,
    XS_FALLBACK_NO_SWAP,
    XS_MAX_FALLBACKS = 32 /* new kinds go before this, and need no new XS_PROTOCOL */
} XsFallback;

/* Prints one line on stderr, starting "xsched: ". */
void xs_warn(const char *format, ...);
/* Counts the event, and the first time for its kind prints a line as xs_warn does. With a NULL
 * format it only counts. It never waits, so any lock may be held. */
void xs_fall_back(XsFallback kind, const char *format, ...);
