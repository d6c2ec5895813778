/* Holds a call by copying its arguments. A worker makes it when its turn comes. */
#include "hold.h"

/* Past these, a contested queue blocks its caller until there is room, as a driver does whose ring
 * is full. */
#define MAX_HELD_BYTES ((size_t)256 << 20)
enum { MAX_HELD_CALLS = 1 << 16 };

typedef struct Copy {
    struct Copy *next;
    max_align_t data[];
} Copy;

typedef struct Predecessor {
    struct Predecessor *next;
    XsQueue *queue; /* retained */
    uint64_t serial;
} Predecessor;

struct XsCall {
    XsGroup group;
    XsCall *whole; /* itself, unless this is one of a call's earlier slices */
    XsOutcome (*run)(void *arguments);
    XsSlice (*cut)(void *arguments);
    void (*finish)(void *arguments);
    void *arguments;
    Copy *copies;
    Predecessor *predecessors;
    size_t size, bytes; /* of the arguments, and of everything */
    bool is_incomplete;
};

/* ---- The part ---- */

static void give_to_worker(XsQueue *queue, XsGroup *group) {
    xs_begin_launch(queue, group);
    queue->errand = group;
}

static void replay(XsQueue *queue, XsGroup *group) {
    XsCall *call = ((XsCall *)group)->whole;
    XsOutcome outcome;
    IN_DRIVER(queue, outcome = call->run(call->arguments));
    xs_late_keep(&queue->outcomes.refusal, queue->driver, outcome.status, group->first_serial);
    xs_end_launch(queue, outcome);
}

static void free_copies(XsCall *call) {
    for (Predecessor *other = call->predecessors; other; other = other->next)
        xs_queue_release(other->queue);
    for (Copy *copy; (copy = call->copies); free(copy)) call->copies = copy->next;
}

static void forget(XsQueue *queue, XsGroup *group) {
    XsCall *call = (XsCall *)group;
    queue->held_bytes -= call->bytes;
    if (call->finish) IN_DRIVER(queue, call->finish(call->arguments));
    free_copies(call);
}

static const XsHold BY_REPLAY = {.release = give_to_worker, .launch = replay, .forget = forget};

/* ---- Making a call ---- */

static void *allocate(XsCall *call, size_t bytes) {
    XS_KEEP_ERRNO;
    Copy *copy = bytes < MAX_HELD_BYTES - call->bytes ? malloc(sizeof *copy + bytes) : NULL;
    call->is_incomplete |= !copy;
    if (!copy) return NULL;
    copy->next = call->copies;
    call->copies = copy;
    call->bytes += bytes;
    return copy->data;
}

XsCall *xs_call_create(XsOutcome (*run)(void *arguments), size_t size) {
    XsCall *call = (XsCall *)xs_group_create(sizeof *call, &BY_REPLAY, (XsCommand){0});
    if (!call) return NULL;
    call->whole = call;
    call->run = run;
    call->size = size;
    call->bytes = sizeof *call;
    call->arguments = allocate(call, size);
    return call;
}

bool xs_call_copy(XsCall *call, const void *where, uint64_t count, size_t size) {
    const void *original;
    memcpy(&original, where, sizeof original);
    if (!call || call->is_incomplete || !original || !count) return false;
    size_t bytes;
    void *copy = allocate(call, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
    if (!copy) return false;
    memcpy(copy, original, bytes);
    memcpy((void *)where, &copy, sizeof copy);
    return true;
}

void xs_call_on_free(XsCall *call, void (*finish)(void *arguments)) {
    if (call) call->finish = finish;
}

void xs_call_cut_with(XsCall *call, XsSlice (*cut)(void *arguments)) {
    if (call) call->cut = cut;
}

void xs_call_after(XsCall *call, XsQueue *other, uint64_t serial) {
    Predecessor *predecessor = call ? allocate(call, sizeof *predecessor) : NULL;
    if (!predecessor) return;
    xs_queue_retain(other);
    *predecessor = (Predecessor){call->predecessors, other, serial};
    call->predecessors = predecessor;
}

/* ---- Admitting it ---- */

static bool have_predecessors_gone(XsQueue *queue, XsCall *call) {
    for (Predecessor *other; (other = call->predecessors); call->predecessors = other->next) {
        bool has_gone;
        xs_await_news(queue);
        IN_DRIVER(queue, has_gone = xs_queue_has_launched(other->queue, other->serial));
        if (has_gone) {
            xs_engine_waits_for(queue->engine, NULL);
            xs_queue_release(other->queue);
            continue;
        }
        xs_engine_waits_for(queue->engine, other->queue->engine);
        /* What the other queue has in flight may in turn be waiting for a part of this call. */
        if (XS_LOAD(other->queue->hurried) < other->serial) {
            xs_hurry(other->queue, other->serial);
            xs_engine_rouse(other->queue->engine);
        }
        return false;
    }
    return true;
}

static XsGroup *cut_next(XsQueue *queue, XsCall *call) {
    XsCall *slice = malloc(sizeof *slice);
    if (!slice) return look_again_by(queue, xs_now_ns() + XS_MS), NULL;
    IN_DRIVER(queue, call->group.work = call->cut(call->arguments));
    if (call->group.work.is_last) return free(slice), &call->group;
    *slice = (XsCall){.group = call->group, .whole = call};
    return &slice->group;
}

static XsGroup *admit(XsQueue *queue, XsGroup *group) {
    XsCall *call = (XsCall *)group;
    if (!have_predecessors_gone(queue, call)) return NULL;
    if (!call->cut) return group;
    return queue->held.first || queue->launching ? NULL : cut_next(queue, call);
}

/* ---- Holding it ---- */

static bool is_full(XsQueue *queue, XsCall *call) {
    return queue->serial + 1 - xs_oldest_held(queue) >= MAX_HELD_CALLS ||
           queue->held_bytes + call->bytes > MAX_HELD_BYTES;
}

static bool make_room(XsQueue *queue, XsCall *call) {
    /* A launch callback that submits cannot wait for its own queue to move. Nor can the program
     * make a launch that must stand apart. */
    if (xs_driver_depth || queue->driver->launches_apart) return is_scheduled(queue);
    while (is_scheduled(queue) && is_full(queue, call)) {
        if (!xs_engine_is_bounded(queue->engine)) return false;
        xs_sleep(queue, &queue->progress, XS_FOREVER);
    }
    return is_scheduled(queue);
}

uint64_t xs_queue_hold(XsQueue *queue, XsCommand command, XsCall *call, const void *arguments) {
    if (!call) return 0;
    XS_LOCKED(&queue->lock);
    if (call->is_incomplete || !make_room(queue, call)) {
        free_copies(call);
        free(call);
        return 0;
    }
    XsGroup *group = &call->group, *previous = queue->newest;
    memcpy(call->arguments, arguments, call->size);
    group->command = command;
    if (call->cut || call->predecessors || queue->waiting.first) group->admit = admit;
    queue->held_bytes += call->bytes;
    xs_group_add(queue, group);
    uint64_t serial = queue->serial;
    xs_seal_previous(queue, previous);
    xs_step(queue);
    return serial;
}

/* A thread that is blocked for its turn would lose its place, so then nothing is dropped. */
static bool holds_only_calls(XsQueue *queue) {
    for (XsGroup *group = queue->held.first; group; group = group->next)
        if (group->hold != &BY_REPLAY) return false;
    return !queue->waiting.first;
}

void xs_queue_drop(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    if (!is_scheduled(queue) || !holds_only_calls(queue)) return;
    xs_drop_held(queue);
    xs_step(queue);
}
