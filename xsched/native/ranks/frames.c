#include "frames.h"

/* A little over 15 frames a second. */
#define PERIOD_NS (60 * XS_MS)
/* After a frame that needed no help. The rest of the period is for drawing the next. */
#define PATIENCE_NS (40 * XS_MS)
/* A frame that takes longer is drawn in several goes. After so many, it is no frame at all. */
#define LONGEST_GO_NS (100 * XS_MS)
enum { MOST_FRUITLESS = 8, PARTS_OF_DEVICE = 5 };

/* Atomic. A program that draws through several queues still has one fifth. */
static uint64_t earned_at_ns;

uint64_t xs_frames_due_ns(const XsFrames *frames) {
    return XS_MAX(frames->due_ns, XS_LOAD(earned_at_ns));
}

void xs_frames_go_ahead(XsFrames *frames, XsSlot *overtaken, uint64_t now) {
    frames->began_ns = now;
    frames->used_ns = 0;
    frames->overtaken = overtaken;
    frames->overtaken_busy_ns = xs_stopwatch_ns(XS_LOAD(overtaken->report.busy), now);
}

uint64_t xs_frames_charge(XsFrames *frames, uint64_t used_ns, bool has_completed, uint64_t now) {
    frames->used_ns += used_ns;
    if (has_completed && frames->overtaken) {
        /* The first command had to wait for what the other queue had in flight. */
        uint64_t theirs_ns = xs_stopwatch_ns(XS_LOAD(frames->overtaken->report.busy), now);
        frames->used_ns -= XS_MIN(theirs_ns - frames->overtaken_busy_ns, frames->used_ns);
        frames->overtaken = NULL;
    }
    return LONGEST_GO_NS - XS_MIN(frames->used_ns, LONGEST_GO_NS);
}

bool xs_frames_fall_back(XsFrames *frames, bool has_shown_frame, uint64_t now) {
    if (frames->began_ns) {
        uint64_t from_ns = XS_MAX(XS_LOAD(earned_at_ns), frames->began_ns);
        XS_STORE(earned_at_ns, from_ns + frames->used_ns * PARTS_OF_DEVICE);
    }
    frames->due_ns = frames->began_ns ? frames->began_ns + PERIOD_NS : now + PATIENCE_NS;
    frames->began_ns = 0;
    frames->fruitless = has_shown_frame ? 0 : frames->fruitless + 1;
    return frames->fruitless < MOST_FRUITLESS;
}
