/* Two queues of the toy driver in one program. The urgent one is given its work last, and finishes
 * first. docs/c-api.md says how to build it. */
#include <stdio.h>
#include <stdlib.h>
#include <toy.h>
#include <xsched.h>

enum { BATCH_COMMANDS = 20, URGENT_COMMANDS = 3 };

static long sums[BATCH_COMMANDS + URGENT_COMMANDS];

typedef struct {
    ToyQueue *native;
    ToyLog log;
    HwQueueHandle hw;
    XQueueHandle queue;
} Tenant;

static void check(XResult result) {
    if (result == kXSchedSuccess) return;
    fprintf(stderr, "two_queues: %s\n", XResultString(result));
    exit(1);
}

static XResult from_toy(ToyStatus status) {
    return status == TOY_OK ? kXSchedSuccess : kXSchedErrorHardware;
}

static XResult synchronize(void *native) { return from_toy(toyQueueWait(native)); }
static XResult deactivate(void *native) { return from_toy(toyQueuePause(native)); }
static XResult reactivate(void *native) { return from_toy(toyQueueContinue(native)); }

static XResult launch(HwQueueHandle hw, void *data) {
    (void)hw;
    Tenant *tenant = data;
    ToyEffort effort = {.pieces = 10, .piece_us = 1000};
    return from_toy(toySum(tenant->native, (int[]){1, 2}, 2, effort, &tenant->log));
}

static void open_tenant(Tenant *tenant, int priority) {
    HwQueueCallbacks callbacks = {
        .size = sizeof callbacks,
        .platform = "toy",
        .device = "toy:0",
        .synchronize = synchronize,
        .deactivate = deactivate,
        .reactivate = reactivate,
    };
    check(from_toy(toyQueueCreate(0, &tenant->native)));
    check(HwQueueCreate(&tenant->hw, &callbacks, tenant->native));
    check(XQueueCreate(&tenant->queue, tenant->hw, kPreemptLevelDeactivate, kQueueCreateFlagNone));
    check(XHintPriority(tenant->queue, priority));
}

static void fill(Tenant *tenant) {
    for (size_t i = 0; i < tenant->log.capacity; i++) {
        HwCommandHandle command;
        check(HwCommandCreateCallback(&command, launch, tenant));
        check(XQueueSubmit(tenant->queue, command));
        check(HwCommandDestroy(command));
    }
}

static void close_tenant(Tenant *tenant) {
    check(XQueueDestroy(tenant->queue));
    check(HwQueueDestroy(tenant->hw));
    check(from_toy(toyQueueDestroy(tenant->native)));
}

int main(void) {
    Tenant batch = {.log = {sums, BATCH_COMMANDS, 0}};
    Tenant urgent = {.log = {sums + BATCH_COMMANDS, URGENT_COMMANDS, 0}};
    open_tenant(&batch, 0);
    open_tenant(&urgent, 1);

    fill(&batch);
    fill(&urgent);
    check(XQueueWaitAll(urgent.queue));
    size_t batch_done = __atomic_load_n(&batch.log.count, __ATOMIC_ACQUIRE);
    printf("urgent ran %zu commands while batch ran %zu\n", urgent.log.count, batch_done);

    close_tenant(&urgent);
    close_tenant(&batch);
    printf("batch then finished all %zu\n", batch.log.count);
}
