/* Stops work with the driver's own calls, which are taken at their word. */
#include "preempt.h"

static void control(XsQueue *queue, XsControl control) {
    IN_DRIVER(queue, queue->driver->control(queue->setup.native, control));
}

static bool follow(XsQueue *queue) { return queue->stop != XS_NOT_STOPPED; }

const XsPreempt xs_preempt_by_driver = {.control = control, .follow = follow};
