#include "member.h"

#include <stdio.h>
#include <string.h>

void xs_member_init(XsMember *member, const char *platform, const char *device, int max_level) {
    pthread_mutex_init(&member->lock, NULL);
    member->slot = &member->own;
    member->without_slot = XS_UNSCHEDULED_VERDICT;
    member->own.report.thread_priority = XS_NO_PRIORITY;
    for (int hint = 0; hint < XS_HINT_COUNT; hint++) member->own.hints[hint] = XS_NO_HINT;
    member->max_level = XS_MAX(max_level, 1);
    snprintf(member->platform, sizeof member->platform, "%s", platform);
    snprintf(member->device, sizeof member->device, "%s", device);
    member->own.report.device_hash = xs_key_text(0, member->device);
}

void xs_member_wake_others(XsMember *member, uint64_t effective_ns) {
    if (member->table) xs_table_wake(member->table, XS_LOAD(member->slot->domain), effective_ns);
}

static void set_active(XsMember *member, bool is_active) {
    member->is_active = is_active;
    if (member->table) xs_table_set_active(member->table, member->slot, is_active);
}

void xs_member_rest(XsMember *member) {
    if (!member->ready && !member->own.awaits && !member->own.waits_for) set_active(member, false);
}

static void announce_ready(XsMember *member) {
    xs_member_wake_others(member, 0);
    if (member->table && XS_LOAD(member->slot->flags) & XS_RING_WHEN_READY &&
        __atomic_fetch_and(&member->slot->flags, ~XS_RING_WHEN_READY, __ATOMIC_RELAXED))
        xs_table_ring(member->table);
}

static void move_to(XsMember *member, XsTable *table, XsSlot *slot, uint64_t id) {
    XsSlot *old = member->slot;
    member->table = table;
    member->slot = slot;
    member->id = id;
    member->own.waits_for = 0;
    member->traced.queue = 0;
    member->survey.until_ns = 0;
    member->frames.overtaken = NULL;
    xs_futex_bump(&old->wake);
}

void xs_member_attach(XsMember *member, XsTable *table, uint32_t slot, uint64_t id) {
    move_to(member, table, &table->slots[slot], id);
    xs_member_renew(member, xs_now_ns());
    if (member->own.report.thread_priority != XS_NO_PRIORITY) xs_table_ring(table);
}

void xs_member_detach(XsMember *member) { move_to(member, NULL, &member->own, 0); }

static void publish_lingering(XsMember *member) {
    uint64_t steps = XS_MIN(member->keep_ns / XS_KEEP_STEP_NS, UINT8_MAX - 1);
    XS_STORE(member->slot->lingering, member->ready ? 0 : 1 + steps);
}

void xs_report_copy(XsReport *shared, const XsReport *own) {
    typedef uint64_t __attribute__((may_alias)) Word;
    Word *from = (Word *)own, *to = (Word *)shared;
    for (size_t i = 0; i < sizeof(XsReport) / sizeof(Word); i++) XS_STORE(to[i], from[i]);
}

void xs_member_renew(XsMember *member, uint64_t now) {
    XsSlot *slot = member->slot;
    if (!member->table || XS_LOAD(slot->id) != member->id) return;
    for (int hint = 0; hint < XS_HINT_COUNT; hint++)
        xs_table_read_hint(slot, hint, &member->own.hints[hint]);
    xs_report_copy(&slot->report, &member->own.report);
    set_active(member, member->is_active);
    XS_STORE(slot->awaits, member->own.awaits);
    XS_STORE(slot->waits_for, member->own.waits_for);
    XS_STORE(slot->ready_since_ns, member->own.ready_since_ns);
    publish_lingering(member);
    if (member->ready) {
        bool lapsed = XS_LOAD(slot->ready_until_ns) <= now; /* a new slot, or we were stopped */
        XS_STORE(slot->ready_until_ns, now + XS_LEASE_MS * XS_MS);
        if (lapsed) announce_ready(member);
    }
    xs_member_trace(member, now);
}

uint64_t xs_member_set_ready(XsMember *member, bool ready, uint64_t now) {
    XsSlot *slot = member->slot;
    if (ready == member->ready) return 0;
    member->ready = ready;
    member->expects_work = false;
    publish_lingering(member);
    if (!ready) {
        member->idle_since_ns = now;
        uint64_t steps = xs_pauses_rest_ns(&member->pauses) / XS_KEEP_STEP_NS;
        XS_REPORT(member, rest_steps, XS_MIN(steps, UINT16_MAX));
        member->why_held = XS_ABOUT_TO_RUN;
        XS_STORE(slot->ready_until_ns, now + member->linger_ns);
        xs_member_wake_others(member, now + member->linger_ns);
        return 0;
    }
    set_active(member, true);
    xs_lease_take(&member->lease);
    uint64_t pause = now - member->idle_since_ns;
    bool lingered = pause < member->linger_ns;
    bool in_turns = XS_LOAD(slot->flags) & XS_IN_TURNS;
    member->linger_ns =
        member->fixed_linger_ns ?: xs_pauses_linger_ns(&member->pauses, pause, in_turns);
    if (!lingered && member->idle_since_ns && !member->fixed_linger_ns)
        member->keep_ns = xs_pauses_keep_ns(&member->pauses, pause,
                                            member->idle_since_ns - member->own.ready_since_ns);
    if (!lingered) member->own.ready_since_ns = now;
    XS_STORE(slot->ready_since_ns, member->own.ready_since_ns);
    XS_STORE(slot->ready_until_ns, now + XS_LEASE_MS * XS_MS);
    announce_ready(member);
    return lingered ? pause : 0;
}

/* Once in each pause, so that a program that prepares work and submits none holds nobody up. */
void xs_member_expect_work(XsMember *member, uint64_t now) {
    if (member->expects_work || now < XS_LOAD(member->slot->ready_until_ns)) return;
    member->expects_work = true;
    set_active(member, true);
    XS_REPORT(member, rest_steps, 0);
    XS_STORE(member->slot->ready_until_ns, now + member->linger_ns);
}

void xs_member_set_awaits(XsMember *member, uint8_t awaits) {
    member->own.awaits = awaits;
    if (awaits) {
        set_active(member, true);
        xs_lease_take(&member->lease);
    }
    XS_STORE(member->slot->awaits, awaits);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void xs_member_set_thread_priority(XsMember *member, int priority) {
    if (priority == member->own.report.thread_priority) return;
    XS_REPORT(member, thread_priority, priority);
    if (member->table) xs_table_ring(member->table);
}

void xs_member_set_waits_for(XsMember *member, uint16_t slot_plus_one) {
    uint16_t borrower = slot_plus_one ? slot_plus_one : member->own.waits_for;
    if (!member->table || slot_plus_one == member->own.waits_for) return;
    member->own.waits_for = slot_plus_one;
    set_active(member, true);
    XS_STORE(member->slot->waits_for, slot_plus_one);
    xs_table_wake(member->table, XS_LOAD(member->table->slots[borrower - 1].domain), 0);
}

static void set_kernel(XsEvent *event, const char *kernel) {
    memset(event->kernel, 0, sizeof event->kernel);
    if (kernel) memcpy(event->kernel, kernel, strnlen(kernel, sizeof event->kernel));
}

/* Of two events at one time, the reader takes the later. */
void xs_member_rename_run(XsMember *member, const char *kernel) {
    XsEvent *last = &member->traced;
    if (last->state == XS_RUNNING && kernel != member->kernel) {
        set_kernel(last, kernel);
        xs_table_trace(member->table, *last);
    }
    last->queue = 0;
}

void xs_member_trace(XsMember *member, uint64_t now) {
    static const uint32_t SWAP_STATES[] = {
        [XS_DRAINING] = XS_SWAPPING_OUT,
        [XS_MOVING_OUT] = XS_SWAPPING_OUT,
        [XS_OUT] = XS_SWAPPED_OUT,
        [XS_MOVING_IN] = XS_SWAPPING_IN,
    };
    XsEvent *last = &member->traced;
    if (!member->table || XS_LOAD(member->table->traced_until_ns) <= now) {
        last->queue = 0;
        return;
    }
    XsEvent event = {.time_ns = now, .queue = member->id, .state = XS_IDLE};
    if (member->own.report.busy & 1)
        event.state = XS_RUNNING;
    else if (member->own.report.whereabouts)
        event.state = SWAP_STATES[member->own.report.whereabouts];
    else if (member->own.report.self_suspended)
        event.state = XS_HELD_BY_ITSELF;
    else if (member->ready)
        event.state = XS_MAX(member->why_held, (uint32_t)XS_ABOUT_TO_RUN);
    if (event.state == XS_OUTRANKED) event.behind = member->behind;
    set_kernel(&event, member->kernel);
    if (event.queue == last->queue && event.state == last->state && event.behind == last->behind &&
        memcmp(event.kernel, last->kernel, sizeof event.kernel) == 0)
        return;
    xs_table_trace(member->table, *last = event);
}
