/* Calls that run to completion, and name no queue. The caller's own thread asks the engine for its
 * turn and reports the end, so there is no worker. Calls that overlap each need an engine, a lane.
 */
#include "runner.h"
#include "scope.h"

enum { MAX_LANES = 64 }; /* for one device; further callers wait for one */
#define LOOK_US 1000000

struct XsLane {
    XsLane *next;
    const XsPort *port;
    XsDeviceKey device;
    unsigned forks;
    bool taken;
    XsEngine *engine;
    uint64_t number;
};

/* Under xs_tables_lock. The oldest comes first, so that calls in a row share what it has learnt. */
static XsLane *lanes;
static uint32_t freed, awaiting_one;

/* NULL if memory runs out, or if `is_full` is set. */
static XsLane *try_take(const XsPort *port, const char *device, bool *is_full) {
    XsLane **link = &lanes;
    int count = 0;
    for (XsLane *lane; (lane = *link); link = &lane->next) {
        if (lane->port != port || lane->forks != xs_forks() || strcmp(lane->device.text, device))
            continue;
        if (!lane->taken) return lane->taken = true, lane;
        count++;
    }
    if ((*is_full = count == MAX_LANES) || !(*link = malloc(sizeof **link))) return NULL;
    **link = (XsLane){.port = port, .forks = xs_forks(), .taken = true};
    xs_device_text(&(*link)->device, device);
    return *link;
}

static XsLane *take(const XsPort *port, const char *device) {
    XS_LOCKED(&xs_tables_lock);
    for (;;) {
        bool is_full = false;
        XsLane *lane = try_take(port, device, &is_full);
        if (!is_full) return lane;
        uint32_t seen = XS_LOAD(freed);
        awaiting_one++;
        pthread_mutex_unlock(&xs_tables_lock);
        xs_futex_wait(&freed, seen, XS_FOREVER);
        pthread_mutex_lock(&xs_tables_lock);
        awaiting_one--;
    }
}

static void give_back(XsLane *lane) {
    XS_LOCKED(&xs_tables_lock);
    lane->taken = false;
    if (awaiting_one) xs_futex_bump(&freed);
}

/* A thread that is cancelled inside its call would otherwise keep the device for good. */
static pthread_key_t own_lane;
static void leave_at_thread_end(void *lane) { xs_lane_leave(lane); }
static void watch_threads(void) { pthread_key_create(&own_lane, leave_at_thread_end); }

XsLane *xs_lane_enter(const XsPort *port, const XsDeviceKey *device, XsCommand command) {
    if (!xs_port_takes_queues()) return NULL;
    XS_KEEP_ERRNO;
    XsLane *lane = take(port, *device->text ? device->text : port->platform);
    if (lane && !lane->engine)
        lane->engine = xs_engine_create(&(XsEngineConfig){
            .platform = port->platform, .device = lane->device.text, .max_level = 1});
    if (!lane || !lane->engine || !(lane->number = xs_engine_submit(lane->engine, command))) {
        if (lane) give_back(lane);
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a call runs unscheduled");
        return NULL;
    }
    while (xs_engine_next_action(lane->engine).kind != XS_LAUNCH)
        xs_engine_wait(lane->engine, LOOK_US);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    pthread_setspecific(own_lane, lane);
    xs_driver_depth++;
    return lane;
}

void xs_lane_leave(XsLane *lane) {
    if (!lane) return;
    xs_driver_depth--;
    pthread_setspecific(own_lane, NULL);
    xs_engine_completed(lane->engine, lane->number);
    give_back(lane);
}
