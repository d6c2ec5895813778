/* Limits, frames and the background, on a clock of the test's own. The device has one engine, which
 * runs each command to its end. */
#include "check.h"
#include "ranks/member.h"

#include <string.h>

#define STEP_NS (10 * XS_US)
#define SECOND_NS (1000 * XS_MS)
enum { QUEUES = 3 };

typedef struct {
    XsMember member;
    bool is_used, is_in_flight;
    uint64_t command_ns; /* 0 for as long as its window */
    uint64_t frame_ns;   /* the work that it presents after; 0 if it never does */
    uint64_t left_ns, expected_ns, launched_ns, drawn_ns;
    uint64_t served_ns, launches, frames, last_served_ns, longest_rest_ns;
} Queue;

static XsTable table = {.slots_used = QUEUES};
static Queue queues[QUEUES], *running;
static uint64_t now = 100 * SECOND_NS;

/* A program that nobody schedules. Each request is some submits, with a short gap after each. */
static struct {
    uint64_t period_ns, submits, submit_ns;
    uint64_t began_ns, due_ns, left_ns, done, requests, total_ns;
} outsider;

static Queue *add(int64_t rank, uint8_t flags, uint32_t limit) {
    Queue *queue = queues;
    while (queue->is_used) queue++;
    uint32_t place = queue - queues;
    table.slots[place] = (XsSlot){rank,           .domain = 1,   .job = 1 + place, .id = 1 + place,
                                  .flags = flags, .limit = limit};
    xs_member_init(&queue->member, "test", "test", 1);
    xs_member_attach(&queue->member, &table, place, 1 + place);
    xs_member_set_ready(&queue->member, true, now);
    queue->is_used = true;
    queue->last_served_ns = now;
    return queue;
}

static void set_busy(Queue *queue, bool is_busy) {
    XsMember *member = &queue->member;
    queue->is_in_flight = is_busy;
    XS_REPORT(member, busy, xs_stopwatch_set(member->own.report.busy, is_busy, now));
    xs_member_charge(member, !is_busy, now);
}

static void launch_if_allowed(Queue *queue) {
    xs_member_renew(&queue->member, now);
    XsVerdict verdict = xs_member_judge(&queue->member, now, 0);
    if (!verdict.may_launch) return;
    queue->left_ns = queue->expected_ns = queue->command_ns ?: XS_MIN(verdict.window_ns, 5 * XS_MS);
    queue->launched_ns = now;
    queue->launches++;
    set_busy(queue, true);
}

static void complete(Queue *queue) {
    xs_member_discount_delay(&queue->member, now - queue->launched_ns, queue->expected_ns, now);
    set_busy(queue, false);
    if (!queue->frame_ns || (queue->drawn_ns += queue->expected_ns) < queue->frame_ns) return;
    queue->drawn_ns = 0;
    queue->frames++;
    xs_member_end_frame(&queue->member, true, now);
}

static bool serve_outsider(void) {
    if (!outsider.period_ns || running || now < outsider.due_ns) return false;
    if (!outsider.left_ns) outsider.left_ns = outsider.submit_ns;
    if (outsider.left_ns -= STEP_NS) return true;
    outsider.due_ns = now + 100 * XS_US;
    if (++outsider.done % outsider.submits) return true;
    outsider.requests++;
    outsider.total_ns += now - outsider.began_ns;
    outsider.due_ns = outsider.began_ns = XS_MAX(now, outsider.began_ns + outsider.period_ns);
    return true;
}

static void serve_queues(void) {
    Queue *next = running;
    for (Queue *queue = queues; !running && queue < queues + QUEUES; queue++)
        if (queue->is_in_flight && (!next || queue->launched_ns < next->launched_ns)) next = queue;
    if (!(running = next)) return;
    next->longest_rest_ns = XS_MAX(next->longest_rest_ns, now - next->last_served_ns);
    next->last_served_ns = now;
    next->served_ns += STEP_NS;
    if ((next->left_ns -= XS_MIN(next->left_ns, STEP_NS))) return;
    running = NULL;
    complete(next);
}

static void run_for(uint64_t ns) {
    for (Queue *queue = queues; queue < queues + QUEUES; queue++)
        queue->served_ns = queue->launches = queue->frames = 0;
    for (uint64_t end_ns = now + ns; now < end_ns; now += STEP_NS) {
        for (Queue *queue = queues; queue < queues + QUEUES; queue++)
            if (queue->is_used && !queue->is_in_flight) launch_if_allowed(queue);
        if (!serve_outsider()) serve_queues();
    }
}

/* For a run of two seconds. */
static bool got(uint64_t served_ns, double percent, double within) {
    double found = served_ns * 100.0 / (2 * SECOND_NS);
    if (found >= percent - within && found <= percent + within) return true;
    return fprintf(stderr, "it got %.1f%%\n", found), false;
}

/* ---- Limits ---- */

static void a_limit_holds_on_an_idle_device_with_short_rests(void) {
    Queue *queue = add(0, 0, 1);
    for (int percent = 90; percent >= 10; percent -= 20) {
        table.limits[0].percent = percent;
        run_for(SECOND_NS / 2);
        run_for(2 * SECOND_NS);
        CHECK(got(queue->served_ns, percent, 0.5) && queue->longest_rest_ns < 16 * XS_MS);
    }
}

static void a_long_command_is_paid_for_afterwards(void) {
    table.limits[0].percent = 25;
    Queue *queue = add(0, 0, 1);
    queue->command_ns = 50 * XS_MS;
    run_for(2 * SECOND_NS);
    CHECK(got(queue->served_ns, 25, 2.6));
}

static void queues_share_a_limit_and_keep_their_own(void) {
    table.limits[0].percent = 40;
    table.limits[1] = (XsLimit){10, .outer = 1};
    Queue *inner = add(0, 0, 2), *outer = add(1, 0, 1);
    run_for(2 * SECOND_NS);
    CHECK(got(inner->served_ns + outer->served_ns, 40, 1.5) && got(inner->served_ns, 9, 1.5));
}

static void a_resting_queue_holds_nobody_back(void) {
    table.limits[0].percent = 30;
    Queue *limited = add(0, 0, 1), *worse = add(1, 0, 0);
    run_for(2 * SECOND_NS);
    CHECK(got(limited->served_ns, 29, 2.5) && got(limited->served_ns + worse->served_ns, 100, 1));
}

static void a_scribbled_limit_hangs_nothing(void) {
    table.limits[0] = (XsLimit){0, .outer = 1, UINT64_MAX, UINT64_MAX};
    Queue *queue = add(0, 0, 1), *other = add(0, 0, UINT32_MAX);
    run_for(SECOND_NS);
    CHECK(queue->served_ns && other->served_ns);
}

/* ---- Frames ---- */

static Queue *add_window(uint8_t flags, uint64_t frame_ns) {
    add(0, flags, 0);
    Queue *window = add(1, flags, 0);
    window->frame_ns = frame_ns;
    window->command_ns = XS_MS;
    xs_member_end_frame(&window->member, true, now);
    return window;
}

static void a_window_keeps_15_frames_a_second(void) {
    Queue *window = add_window(XS_KEEPS_FRAMES, 10 * XS_MS);
    run_for(2 * SECOND_NS);
    CHECK(window->frames >= 30 && window->frames <= 34 && got(window->served_ns, 17, 1));
}

static void heavy_frames_get_a_fifth(void) {
    Queue *window = add_window(XS_KEEPS_FRAMES, 40 * XS_MS);
    run_for(2 * SECOND_NS);
    CHECK(window->frames >= 9 && got(window->served_ns, 20, 1));
}

static void a_strict_policy_gives_a_window_nothing(void) {
    Queue *window = add_window(0, XS_MS);
    run_for(SECOND_NS);
    CHECK(!window->served_ns);
}

static void a_window_that_only_computes_loses_its_turns(void) {
    Queue *window = add_window(XS_KEEPS_FRAMES, 0);
    run_for(2 * SECOND_NS);
    CHECK(got(window->served_ns, 20, 1));
    run_for(2 * SECOND_NS);
    run_for(SECOND_NS);
    CHECK(!window->served_ns);
}

/* ---- The background ---- */

/* Returns the outsider's mean latency, over what it would be alone. */
static double beside_outsider(uint64_t submits, uint64_t submit_ns, uint64_t period_ns) {
    outsider = (typeof(outsider)){period_ns, submits, submit_ns, now, now};
    run_for(2 * SECOND_NS);
    uint64_t alone_ns = submits * (submit_ns + 100 * XS_US) - 100 * XS_US;
    double ratio = (double)outsider.total_ns / outsider.requests / alone_ns;
    return fprintf(stderr, "latency %.2f\n", ratio), ratio;
}

static void the_background_has_an_idle_device_to_itself(void) {
    Queue *queue = add(0, XS_BACKGROUND, 0);
    run_for(2 * SECOND_NS);
    CHECK(got(queue->served_ns, 100, 0.1) && queue->expected_ns >= XS_MS);
}

static void the_background_keeps_its_work_short_beside_an_outsider(void) {
    Queue *queue = add(0, XS_BACKGROUND, 0);
    CHECK(beside_outsider(1, 4 * XS_MS, 19900 * XS_US) < 1.15 && got(queue->served_ns, 78, 3));
}

static void the_background_works_longer_until_an_outsider_is_due(void) {
    Queue *queue = add(0, XS_BACKGROUND, 0);
    CHECK(beside_outsider(1, 2 * XS_MS, 19900 * XS_US) < 1.2);
    CHECK(queue->served_ns / queue->launches > 500 * XS_US);
}

static void hiccups_of_the_machine_do_not_shorten_the_background_s_work(void) {
    XsOutsiders seen = {0};
    for (int command = 1; command < 1000; command++, now += XS_MS) {
        xs_outsiders_note(&seen, command % 200 < 2 ? XS_MS : 0, XS_MS, now);
        CHECK(xs_outsiders_window_ns(&seen, now) >= XS_MS);
    }
}

static void the_background_backs_off_from_a_run_of_submits(void) {
    Queue *queue = add(0, XS_BACKGROUND, 0);
    CHECK(beside_outsider(20, XS_MS, 100 * XS_MS) < 1.2 && got(queue->served_ns, 74, 5));
    CHECK(beside_outsider(20, XS_MS, 1) < 1.1 && got(queue->served_ns, 4, 3));
}

static void background_jobs_do_not_back_off_from_each_other(void) {
    Queue *one = add(0, XS_BACKGROUND, 0), *other = add(0, XS_BACKGROUND, 0);
    run_for(2 * SECOND_NS);
    CHECK(got(one->served_ns + other->served_ns, 100, 0.1) && got(one->served_ns, 50, 5));
}

int main(int argc, char **argv) {
    SCENARIO(a_limit_holds_on_an_idle_device_with_short_rests);
    SCENARIO(a_long_command_is_paid_for_afterwards);
    SCENARIO(queues_share_a_limit_and_keep_their_own);
    SCENARIO(a_resting_queue_holds_nobody_back);
    SCENARIO(a_scribbled_limit_hangs_nothing);
    SCENARIO(a_window_keeps_15_frames_a_second);
    SCENARIO(heavy_frames_get_a_fifth);
    SCENARIO(a_strict_policy_gives_a_window_nothing);
    SCENARIO(a_window_that_only_computes_loses_its_turns);
    SCENARIO(the_background_has_an_idle_device_to_itself);
    SCENARIO(the_background_keeps_its_work_short_beside_an_outsider);
    SCENARIO(the_background_works_longer_until_an_outsider_is_due);
    SCENARIO(hiccups_of_the_machine_do_not_shorten_the_background_s_work);
    SCENARIO(the_background_backs_off_from_a_run_of_submits);
    SCENARIO(background_jobs_do_not_back_off_from_each_other);
    return 2;
}
