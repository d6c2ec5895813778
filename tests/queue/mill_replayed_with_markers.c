/* The mill with a shim built in, which holds by replay and finishes by marker. No description can
 * ask for that pair, and Vulkan's layer uses it in this way. */
#define millRun start
#define millStreamOpen open_stream
#define millStreamWait wait_for_stream
#include "mill.c"
#undef millRun
#undef millStreamOpen
#undef millStreamWait

#include <xsched/shim.h>

#define EVENT_IN(marker) (*(MillEvent **)(marker))

static bool create(XsNative native, uint64_t *marker) {
    return (*marker = (uintptr_t)calloc(1, sizeof(MillEvent *)));
}

static bool record(XsNative native, uint64_t marker) {
    if (EVENT_IN(marker)) millEventRelease(EVENT_IN(marker));
    return (EVENT_IN(marker) = millMark((MillStream *)native.queue));
}

static XsMarkerState await(XsNative native, uint64_t marker) {
    millEventWait(EVENT_IN(marker));
    return XS_MARKER_PASSED;
}

static const XsMarkerCalls MARKERS = {.create = create, .record = record, .wait = await};
static const XsPort PORT = {
    .platform = "mill",
    .max_level = 1,
    .driver = {.finish = XS_FINISH_BY_MARKER, .markers = &MARKERS},
};

static XsNative native_of(MillStream *stream) { return (XsNative){.queue = (uintptr_t)stream}; }

int millStreamOpen(MillStream **stream) {
    if (open_stream(stream)) return 1;
    xs_port_add_queue(&PORT, native_of(*stream), &(XsDeviceKey){"mill:0"});
    return 0;
}

int millStreamWait(MillStream *stream) {
    XsWait wait = {&PORT, native_of(stream), .serial = XS_ALL, .timeout_us = XS_FOREVER};
    if (xs_wait_begin(&wait) != XS_ASK_DRIVER) return wait.late;
    return xs_wait_end(&wait, wait_for_stream(stream));
}

typedef struct {
    MillStream *stream;
    int number;
    unsigned us, count;
    MillLog *log;
    MillEvent *const *after;
} Run;

static XsOutcome launch(void *arguments) {
    Run *run = arguments;
    return (XsOutcome){
        .status = start(run->stream, run->number, run->us, run->log, run->count, run->after, NULL)};
}

int millRun(MillStream *stream, int number, unsigned us, MillLog *log, unsigned count,
            MillEvent *const *after, MillEvent **done) {
    XsQueue *queue = xs_port_find(&PORT, native_of(stream));
    XsCommand command = {.key = 1, .units = us + 1};
    Run run = {stream, number, us, count, log, after};
    XsOutcome outcome = {0};
    if (xs_queue_try_turn(queue, command, true))
        xs_queue_end_turn(queue, outcome = launch(&run));
    else
        outcome.status = !xs_queue_hold(queue, command, xs_call_create(launch, sizeof run), &run);
    xs_queue_release(queue);
    return outcome.status;
}
