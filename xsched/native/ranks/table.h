/* The rank table: memory shared by a server and its clients, with a slot for each queue.
 *
 * Any client can write anywhere in it, so no reader trusts it: indices are checked, and a claim to
 * be ready lasts only as long as a lease. Python reads this file as a cffi cdef.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <xsched/shim/fallback.h>
#include <xsched/shim/hints.h>

enum {
    XS_PROTOCOL = 7, /* changes with this layout, or with the messages of a shim */
    XS_MAX_QUEUES = 4096,
    XS_MAX_ACCOUNTS = 4096,
    XS_MAX_LIMITS = 8192,
    XS_MAX_NESTING = 8, /* of jobs, one inside another */
    XS_MAX_ROOMS = 8,   /* devices on which one process can be moving memory at once */
    XS_STAYING_PLACES = 4,
    XS_TRACE_EVENTS = 65536,
    XS_LEASE_MS = 200,
    XS_NO_HINT = -2147483647
};

enum {
    XS_RANK_NEVER = 1,
    XS_RANK_FROM_READY = 2, /* add ready_since_ns to the rank */
    XS_RANK_VARIES = 4,     /* it may soon outrank others, even if it does not now */
    XS_SUSPENDED = 8,       /* by an operator */
    XS_RING_WHEN_READY = 16,
    XS_IN_TURNS = 32,     /* it may soon outrank others that have this flag */
    XS_BACKGROUND = 64,   /* the programs that nobody schedules outrank it */
    XS_KEEPS_FRAMES = 128 /* it may go ahead of better queues, to draw a frame: see frames.h */
};

enum { XS_AWAITS_NOTHING, XS_AWAITS_TURN, XS_AWAITS_RIVAL };
enum { XS_NO_FRAMES, XS_SHOWS_FRAMES, XS_FRAME_GOES_AHEAD };

/* Where a queue's memory is. Unless it is resident, the queue launches nothing, and holds nobody
 * back. */
typedef enum {
    XS_RESIDENT,
    XS_DRAINING, /* it will move once the work in flight has ended, so that is not stopped */
    XS_MOVING_OUT,
    XS_OUT,
    XS_MOVING_IN
} XsWhereabouts;

/* A stopwatch is one word, so that it can't be read torn. Stopped, it is twice the total. Running,
 * it is odd, and half of it plus the present time is the total. */
typedef int64_t XsStopwatch;

typedef struct {
    XsStopwatch busy, waited;
    uint64_t commands_completed, preemptions, sliced, whole;
    uint32_t device_hash;
    int16_t thread_priority; /* the highest that an unfinished command carries */
    uint16_t rest_steps;     /* if its pauses are regular, for how long they last at least */
    uint8_t level, self_suspended, frames, whereabouts;
    uint8_t is_resting; /* for its limit, or for an outsider. It holds nobody back meanwhile. */
    char why_whole[99];
} XsReport;

typedef struct {
    /* Scans read only these 64 bytes. The server writes the first group. */
    int64_t rank; /* lower is better */
    uint64_t expires_ns;
    uint32_t domain; /* 0 in a free slot */
    uint32_t job;    /* the same for the queues of one job, and never 0 */
    uint32_t id;
    uint16_t width;
    uint8_t flags;
    uint8_t wanted_level; /* an order, which the client takes by clearing it */

    uint64_t ready_since_ns, ready_until_ns;
    uint64_t wakes_at_ns; /* when its sleeper wakes by itself; 0 if unknown */
    uint32_t wake;        /* the futex that it sleeps on */
    uint16_t waits_for;   /* 1 + the slot that borrows this one's rank */
    uint8_t awaits;
    uint8_t lingering; /* 0 while it has work; else 1 + the steps for which it keeps the device */

    XsReport report;
    int64_t hints[XS_HINT_COUNT]; /* the server's, for the client to take to its successor */
    uint64_t busy_until_ns;       /* when its work last ended */
    uint32_t limit;               /* the server's: 1 + the place of its innermost limit, or 0 */
    uint8_t padding[12];          /* so that each slot starts a cache line */
} XsSlot;

/* The part of a device's time that some queues may have between them: see limits.h. */
typedef struct {
    uint32_t percent; /* the server's */
    uint32_t outer;   /* likewise: 1 + the place of a limit that binds them too, or 0 */
    uint64_t charged_to_ns;
    uint64_t earned_at_ns; /* when what they have used will have become that part of the time */
} XsLimit;

typedef struct {
    uint64_t bytes;
    char why[32];
} XsStaying;

/* What of an account can be swapped. */
typedef struct {
    uint64_t movable_bytes; /* wherever they are now */
    uint64_t out_bytes;
    uint64_t moves_whole; /* then those two follow the account's bytes */
    XsStaying staying[XS_STAYING_PLACES];
    char why_rest_stays[32];
} XsResidence;

/* What one process has allocated on one device. */
typedef struct {
    /* The server writes the first group. */
    uint64_t id;                   /* 0 in a free account */
    uint32_t jobs[XS_MAX_NESTING]; /* that the process is in, and then zeros */

    uint64_t bytes;
    uint64_t peak_bytes; /* the client only raises it, so the server may clear it */
    uint64_t device_hash;
    uint64_t claim;   /* `bytes` and what it is allocating now, with a check: see accounts.c */
    uint64_t used_ns; /* when it last allocated, or made a call that needs its memory */
    XsResidence residence;
} XsAccount;

/* What a queue is doing, for a trace. */
enum {
    XS_IDLE,
    XS_RUNNING,
    XS_ABOUT_TO_RUN,
    XS_OUTRANKED,
    XS_HELD_BY_POLICY,
    XS_HELD_BY_OPERATOR,
    XS_HELD_BY_ITSELF,
    XS_SWAPPING_OUT,
    XS_SWAPPED_OUT,
    XS_SWAPPING_IN
};

typedef struct {
    uint64_t time_ns;
    uint32_t queue, state;
    uint32_t behind; /* the queue that outranks it */
    char kernel[40]; /* what it runs; may lack its NUL */
    uint32_t number; /* counts from 1, and is written last */
} XsEvent;

typedef struct {
    uint32_t slots_used; /* none past this is in use */
    uint32_t bell;       /* a futex that clients ring for the server */
    uint64_t traced_until_ns;
    uint64_t swapper_left_ns; /* when a process last ended with movable memory on a device */
    uint32_t notices;         /* changes once the server has sent some client new terms */
    uint32_t accounts_used;   /* none past this is in use */
    uint32_t rank_changes; /* counts them, so that a client knows when to survey its rivals again */
    uint8_t padding[28];
    /* A bit for each slot whose queue has had work of late. The launch path scans only those. */
    uint64_t active[XS_MAX_QUEUES / 64];
    XsSlot slots[XS_MAX_QUEUES];
    XsLimit limits[XS_MAX_LIMITS];
    XsAccount accounts[XS_MAX_ACCOUNTS];
    uint64_t fallbacks[XS_MAX_FALLBACKS];
    uint32_t events_written;
    XsEvent events[XS_TRACE_EVENTS]; /* a ring, whose pages stay untouched until someone traces */
} XsTable;

/* The bytes that a job's processes may have on each device, between them. */
typedef struct {
    uint64_t job, bytes;
} XsCap;

enum {
    XS_ROOM_TRY = 1, /* there should be room now */
    XS_ROOM_NOT_NOW, /* those who could make it do not respond */
    XS_ROOM_NEVER
};

/* For one account: the latest order to move memory out, and the latest answer about room. */
typedef struct {
    uint64_t account;
    uint64_t bytes;
    uint32_t order;  /* a number that is new for each, or 0 */
    uint32_t ticket; /* of the request */
    uint8_t answer;
} XsRoomTerms;

/* What the server holds a process to. It is not in the table, which anyone may write. */
typedef struct {
    XsCap caps[XS_MAX_NESTING]; /* those that it has, and then zeros */
    uint8_t is_barred;          /* a new queue of its would launch nothing */
    uint8_t is_background;
    uint8_t may_swap;
    XsRoomTerms rooms[XS_MAX_ROOMS];
} XsTerms;

/* What the server sends a shim whose version it knows: an answer to each request, in order, and a
 * notice whenever its terms change. */
typedef struct {
    uint32_t protocol, slot;
    uint64_t id, now_ns;
    XsTerms terms;
    uint8_t is_notice, refused;
    char note[502]; /* the cause of a refusal, or else a warning, or empty */
} XsReply;

/* Call after changing ranks. Wakes the domain's queues whose verdict may have changed. */
void xs_table_announce(XsTable *table, uint32_t domain);
/* A hint in a slot carries a check, since a scribbled one would outlast the table. */
void xs_table_write_hint(XsSlot *slot, XsHint hint, int64_t value);
void xs_table_ring(XsTable *table);
/* Sleeps until the bell differs from `seen`, and returns its value. */
uint32_t xs_table_await_bell(XsTable *table, uint32_t seen);
