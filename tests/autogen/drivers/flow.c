#include "flow.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 1 << 14 };
struct flow_stream {
    const int *flags[MOST];
    int launched, ended, taped;
};
struct flow_context {
    int unit, closed;
    flow_stream shared;
};
struct flow_event {
    flow_context *context;
    flow_stream *stream;
    int through;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&mutex); }
#define LOCKED int locked __attribute__((cleanup(unlock))) = pthread_mutex_lock(&mutex)

static flow_facts facts;
static _Thread_local flow_context *current;
static _Thread_local flow_stream *own;

/* Nothing is freed, so that a late use is counted and does not crash. */
int flow_open(int unit, flow_context **context) {
    (*context = calloc(1, sizeof **context))->unit = unit;
    return FLOW_OK;
}

int flow_close(flow_context *context) {
    LOCKED;
    context->closed = 1;
    return FLOW_OK;
}

void flow_use(flow_context *context) { current = context; }
flow_context *flow_current(void) { return current; }
int flow_unit(flow_context *context) { return context->unit; }

int flow_stream_new(flow_stream **stream) { return !(*stream = calloc(1, sizeof **stream)); }
int flow_stream_free(flow_stream *stream) { return stream ? FLOW_OK : FLOW_BAD; }

static flow_stream *find(flow_stream *stream) {
    if (stream == FLOW_OWN) return own ? own : (own = calloc(1, sizeof *own));
    return !stream || stream == FLOW_SHARED ? &current->shared : stream;
}

static int has_ended(flow_stream *stream, int through) {
    LOCKED;
    for (const int *flag; stream->ended < stream->launched; stream->ended++)
        if ((flag = stream->flags[stream->ended]) && !__atomic_load_n(flag, __ATOMIC_ACQUIRE))
            break;
    return stream->ended >= through;
}

static int count_of(flow_stream *stream) {
    LOCKED;
    return stream->launched;
}

int flow_sync(flow_stream *stream) {
    if (!current) return FLOW_BAD;
    for (int through = count_of(find(stream)); !has_ended(find(stream), through);) usleep(100);
    return FLOW_OK;
}

void flow_tape(flow_stream *stream, int on) { find(stream)->taped = on; }
int flow_is_taped(flow_stream *stream) { return find(stream)->taped; }

static int launch(flow_stream *stream, char tag, const int *flag) {
    LOCKED;
    if (!current || !tag || (stream = find(stream))->launched == MOST) return FLOW_BAD;
    stream->flags[stream->launched++] = flag;
    if (facts.launches < (int)sizeof facts.log - 1) facts.log[facts.launches] = tag;
    facts.launches++;
    return FLOW_OK;
}

static int shared_launch(flow_stream *stream, char tag, const int *flag) {
    return launch(stream, tag, flag);
}

static int own_launch(flow_stream *stream, char tag, const int *flag) {
    return launch(stream ? stream : FLOW_OWN, tag, flag);
}

/* Several exports have one address, as in a driver whose linker folds equal functions. */
#define VARIANT(name, of) int name(flow_stream *, char, const int *) __attribute__((alias(#of)))
VARIANT(flow_launch, shared_launch);
VARIANT(flow_launch_v2, shared_launch);
VARIANT(flow_launch_own, own_launch);
VARIANT(flow_launch_v2_own, own_launch);

int flow_launch_v3(flow_stream *stream, char tag, const int *flag) {
    return launch(stream, tag + 1, flag);
}

static int hidden_launch(flow_stream *stream, char tag, const int *flag) {
    return launch(stream, tag + 2, flag);
}

int flow_run(flow_stream *stream, char tag, const int *flag) {
    return launch(stream, tag, flag) ?: flow_sync(stream);
}

static int unit_of(flow_context *context) { return context->unit; }

int flow_get(const char *name, int version, int wants_own, int hidden, void **address) {
    (void)version;
    *address = hidden ? hidden_launch : wants_own ? own_launch : shared_launch;
    if (strcmp(name, "flow_unit") == 0) return *address = unit_of, FLOW_OK;
    return strcmp(name, "flow_launch") == 0 ? FLOW_OK : FLOW_BAD;
}

static void check(flow_event *event) {
    LOCKED;
    facts.misuses += event->context != current || current->closed;
}

int flow_event_new(flow_event **event) {
    LOCKED;
    (*event = calloc(1, sizeof **event))->context = current;
    facts.events++;
    return FLOW_OK;
}

int flow_event_record(flow_event *event, flow_stream *stream) {
    check(event);
    LOCKED;
    event->stream = find(stream);
    event->through = event->stream->launched;
    facts.records++;
    facts.misuses += event->stream->taped;
    return FLOW_OK;
}

int flow_event_query(flow_event *event) {
    check(event);
    return has_ended(event->stream, event->through) ? FLOW_OK : FLOW_BUSY;
}

int flow_event_wait(flow_event *event) {
    while (flow_event_query(event) == FLOW_BUSY) usleep(100);
    return FLOW_OK;
}

int flow_event_free(flow_event *event) {
    check(event);
    LOCKED;
    facts.events--;
    return FLOW_OK;
}

flow_facts flow_look(void) {
    LOCKED;
    return facts;
}
