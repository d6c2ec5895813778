/* Keeps a window moving while its queue is outranked. Now and then the queue goes ahead of all
 * others for one frame, and it then waits for long enough to have had a fifth of the device. */
#pragma once
#include "host/host.h"
#include "stopwatch.h"

typedef struct {
    uint64_t due_ns;    /* when it may next go ahead */
    uint64_t began_ns;  /* when it did; 0 while it keeps its place */
    uint64_t used_ns;   /* since then */
    unsigned fruitless; /* times in a row that it went ahead, and showed no frame */
    XsSlot *overtaken;  /* until the first of its commands has ended */
    uint64_t overtaken_busy_ns;
} XsFrames;

/* What a better queue keeps in flight beside a window, whose frame must wait for that. */
#define XS_WINDOW_BESIDE_FRAMES_NS (2 * XS_MS)

uint64_t xs_frames_due_ns(const XsFrames *frames);
void xs_frames_go_ahead(XsFrames *frames, XsSlot *overtaken, uint64_t now);
/* Returns for how much longer it may stay ahead. `has_completed` says that a command has ended. */
uint64_t xs_frames_charge(XsFrames *frames, uint64_t used_ns, bool has_completed, uint64_t now);
/* Returns whether it still counts as a window. */
bool xs_frames_fall_back(XsFrames *frames, bool has_shown_frame, uint64_t now);
