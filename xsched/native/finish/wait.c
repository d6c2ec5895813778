/* Learns of an end from the driver's own wait, for all that was launched or for one ticket. */
#include "finish.h"

static void await_serial(XsQueue *queue, uint64_t serial) {
    const XsDriver *driver = queue->driver;
    if (!driver->waits_by_ticket) serial = xs_oldest_held(queue) - 1;
    XsTicketRun run = xs_tickets_find(&queue->outcomes, serial, driver->ok);
    if (run.accepted || !driver->waits_by_ticket) {
        int64_t status;
        IN_DRIVER(queue, status = driver->wait(queue->setup.native, run.outcome.ticket));
        if (driver->wait_clears_error) xs_late_keep(&queue->outcomes.failure, driver, status, 0);
    }
    xs_note_serial_ended(queue, serial);
}

static bool await(XsQueue *queue) {
    uint64_t first = xs_oldest_unfinished(queue), last = xs_oldest_held(queue) - 1;
    if (first > last) return false;
    /* For half, so that the device has the rest while we refill. */
    await_serial(queue, (first + last) / 2);
    return true;
}

const XsFinish xs_finish_by_wait = {.await = await, .await_serial = await_serial, .depth = 1};
