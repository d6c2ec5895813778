/* What a queue learns from measured times, on a clock of the test's own. */
#include "check.h"
#include "engine/backlog.h"
#include "ranks/member.h"

#include <string.h>

static XsMember member;
static uint64_t now = 1000 * XS_MS;

/* Whether the queue kept the device through the pause. */
static bool pause_for(uint64_t ns) {
    xs_member_set_ready(&member, false, now += 50 * XS_US);
    return xs_member_set_ready(&member, true, now += ns);
}

/* How many of the pauses within the last of twenty requests left no opening for others. */
static int serve(int pauses, uint64_t pause_ns) {
    int kept = 0;
    for (int request = 0; request < 20; request++) {
        kept = 0;
        for (int i = 0; i < pauses; i++) kept += pause_for(pause_ns + i % 3 * pause_ns / 10);
        CHECK(!pause_for(20 * XS_MS));
    }
    return kept;
}

static void pauses_within_a_request_keep_the_device(void) {
    CHECK(serve(1, 200 * XS_US) == 1 && member.linger_ns < 500 * XS_US);
    CHECK(serve(8, 200 * XS_US) == 8 && member.linger_ns < 500 * XS_US);
    CHECK(serve(8, 600 * XS_US) == 8);
}

static void long_pauses_leave_it_to_others(void) {
    serve(8, 600 * XS_US);
    CHECK(serve(8, 3 * XS_MS) == 0 && member.linger_ns < 100 * XS_US);
}

static void a_queue_that_takes_turns_keeps_it_for_less(void) {
    member.own.flags = XS_IN_TURNS;
    CHECK(serve(8, 90 * XS_US) == 8);
    CHECK(serve(8, 600 * XS_US) == 0);
}

static XsTable table = {.slots_used = 2, .active = {3}};

/* The verdict on the worse queue, so long from now. */
static XsVerdict judge(uint64_t length_ns, uint64_t after_ns) {
    return xs_table_judge(&table, &table.slots[1], &(XsSurvey){.follows_habits = true},
                          now + after_ns, length_ns);
}

/* Works and pauses so many times, and is then idle. */
static void repeat(int times, uint64_t work_ns, uint64_t pause_ns) {
    table.slots[0].domain = table.slots[1].domain = 1;
    table.slots[1].rank = 1;
    member.slot = &table.slots[0];
    xs_member_set_ready(&member, false, now += work_ns);
    for (int i = 0; i < times; i++) {
        xs_member_set_ready(&member, true, now += pause_ns);
        xs_member_set_ready(&member, false, now += work_ns);
    }
}

/* Whether a worse queue may launch a command of this length, so long into the pause. */
static bool lets_in(uint64_t length_ns, uint64_t after_ns) {
    XsVerdict verdict = judge(length_ns, after_ns);
    CHECK(verdict.may_launch || verdict.recheck_ns < now + 30 * XS_MS);
    return verdict.may_launch;
}

static void a_queue_that_soon_comes_back_keeps_long_commands_out(void) {
    repeat(1, 20 * XS_MS, 1100 * XS_US);
    CHECK(!lets_in(20 * XS_MS, 500 * XS_US) && !lets_in(20 * XS_MS, 2 * XS_MS));
    CHECK(lets_in(20 * XS_MS, 4 * XS_MS));
    CHECK(lets_in(400 * XS_US, 500 * XS_US) && lets_in(0, 500 * XS_US));
    table.slots[0].flags = table.slots[1].flags = XS_IN_TURNS;
    CHECK(lets_in(20 * XS_MS, 500 * XS_US));
}

static void the_device_is_not_kept_idle_for_long(void) {
    repeat(8, 20 * XS_MS, 4 * XS_MS);
    CHECK(!lets_in(80 * XS_MS, 500 * XS_US));
    repeat(8, 4 * XS_MS, 4 * XS_MS);
    CHECK(lets_in(80 * XS_MS, 500 * XS_US));
    repeat(8, 20 * XS_MS, 1100 * XS_US);
    repeat(1, 20 * XS_MS, 100 * XS_MS);
    CHECK(!lets_in(80 * XS_MS, 500 * XS_US));
    repeat(4, 20 * XS_MS, 100 * XS_MS);
    CHECK(lets_in(80 * XS_MS, 500 * XS_US));
}

static uint64_t window_us(uint64_t after_ns) { return judge(0, after_ns).window_ns / XS_US; }

static void windows_are_long_while_a_regular_queue_rests_and_short_when_it_is_due(void) {
    repeat(4, 2 * XS_MS, 16 * XS_MS);
    CHECK(window_us(XS_MS) == 400);
    repeat(4, 2 * XS_MS, 20 * XS_MS);
    CHECK(window_us(XS_MS) == 1600 && window_us(16 * XS_MS) == 160 && window_us(40 * XS_MS) == 400);
    table.slots[0].flags = table.slots[1].flags = XS_IN_TURNS;
    CHECK(window_us(XS_MS) == 400);
    table.slots[0].flags = table.slots[1].flags = 0;
    repeat(1, 2 * XS_MS, 5 * XS_MS);
    CHECK(window_us(XS_MS) == 400 && window_us(6 * XS_MS) == 400);
}

static void preparing_work_keeps_others_out_once_in_a_pause(void) {
    repeat(8, 2 * XS_MS, 20 * XS_MS);
    xs_member_expect_work(&member, now + 10 * XS_US); /* it is lingering anyway */
    CHECK(lets_in(0, 5 * XS_MS));
    xs_member_expect_work(&member, now + 5 * XS_MS);
    CHECK(!lets_in(0, 5 * XS_MS + 30 * XS_US) && lets_in(0, 6 * XS_MS));
    CHECK(window_us(6 * XS_MS) == 400);
    xs_member_expect_work(&member, now + 7 * XS_MS);
    CHECK(lets_in(0, 7 * XS_MS + 30 * XS_US));
}

static void a_shallow_backlog_has_one_window_in_flight(void) {
    static XsBacklog backlog = {
        .contested = true, .depth = 2, .short_window_ns = XS_SHORT_WINDOW_NS};
    for (int i = 0; i < 30; i++) xs_backlog_add(&backlog, (XsCommand){1, 1, false, NULL}, 0);
    for (int round = 0; round < 10; round++) {
        backlog.shallow = round % 2;
        CHECK(xs_backlog_can_launch(&backlog));
        xs_backlog_launch(&backlog);
        uint64_t in_flight = backlog.launched - backlog.completed;
        CHECK(round < 2 || in_flight == (backlog.shallow ? 1 : 2));
        xs_backlog_complete(&backlog, backlog.launched, in_flight * XS_SHORT_WINDOW_NS);
    }
}

int main(int argc, char **argv) {
    xs_member_init(&member, "test", "test", 1);
    xs_member_set_ready(&member, true, now);
    SCENARIO(pauses_within_a_request_keep_the_device);
    SCENARIO(long_pauses_leave_it_to_others);
    SCENARIO(a_queue_that_takes_turns_keeps_it_for_less);
    SCENARIO(a_queue_that_soon_comes_back_keeps_long_commands_out);
    SCENARIO(the_device_is_not_kept_idle_for_long);
    SCENARIO(windows_are_long_while_a_regular_queue_rests_and_short_when_it_is_due);
    SCENARIO(preparing_work_keeps_others_out_once_in_a_pause);
    SCENARIO(a_shallow_backlog_has_one_window_in_flight);
    return 2;
}
