import pytest

from tests.policies.virtual import Client, Device
from xsched._plugins import registry

NEVER_US = 10**15
SHARING = ["default", "UP", "PUP", "SPUP"]


def near(*percentages, within=1):
    return pytest.approx(percentages, abs=within)


def share(utilization, **options):
    return Client({"utilization": utilization}, **options)


def interactive(**hints):
    return Client(hints, burst_us=4000, rest_us=16_000, starts_us=200_000)


@pytest.mark.parametrize("policy", list(registry.policies()))
def test_an_idle_device_needs_no_timer(policy):
    hints = {"utilization": 30, "deadline_us": 5000, "laxity_us": 1000}
    device = Device(policy, *(Client(hints, burst_us=50_000, rest_us=NEVER_US) for _ in range(3)))
    assert sum(device.run(1)) == pytest.approx(15, abs=0.1)
    assert device.decision.wake_at_us is None


@pytest.mark.parametrize("policy", ["default", "HPF", "HHPF", "LAX"])
def test_priority_alone_gives_static_ranks(policy):
    device = Device(policy, Client(), Client({"priority": 1}), Client({"priority": 1}))
    assert device.run(0.1) == near(0, 50, 50)
    assert device.decisions == 1
    assert not device.decision.wake_on_ready


@pytest.mark.parametrize("policy", SHARING)
@pytest.mark.parametrize("shares", [(75, 25), (90, 10), (50, 30, 20)])
def test_time_follows_utilization(policy, shares):
    assert Device(policy, *map(share, shares)).run(1) == near(*shares, within=2)


@pytest.mark.parametrize("policy", SHARING[:3])
def test_shares_are_proportions(policy):
    # Switching is free here, so the smaller tenant keeps its allowance for it.
    assert Device(policy, share(30), share(10)).run(1) == near(75, 25, within=2)


@pytest.mark.parametrize("policy", SHARING[:3])
def test_long_kernels_buy_nothing_even_if_the_other_pauses(policy):
    major = share(75, burst_us=40_000, rest_us=200)
    got = Device(policy, major, share(25, kernel_us=80_000)).run(8)
    assert got == near(75, 25, within=2)


@pytest.mark.parametrize("policy", SHARING[:3])
def test_unused_time_goes_to_whoever_is_ready(policy):
    light = share(75, burst_us=2000, rest_us=8000)
    assert Device(policy, light, share(25)).run(1) == near(20, 80, within=2)


def test_a_lone_runner_needs_no_timer():
    device = Device("PUP", share(75, starts_us=NEVER_US), share(25))
    assert device.run(0.5) == near(0, 100)
    assert device.decisions == 2


def test_a_share_of_nothing_gets_only_what_is_left():
    assert Device("PUP", share(10), share(0)).run(0.5) == near(100, 0)
    light = share(10, burst_us=2000, rest_us=8000)
    assert Device("PUP", light, share(0), share(0)).run(1) == near(20, 40, 40, within=3)


def test_processes_with_no_hint_split_the_remainder():
    idle = Client(starts_us=NEVER_US)
    assert Device("default", share(60), Client(), Client(), idle).run(1) == near(60, 20, 20, 0)


def test_priority_comes_before_shares():
    urgent = interactive(priority=1)
    _, major, minor = Device("default", urgent, share(75), share(25)).run(2)
    assert max(urgent.latencies_us) <= 4800
    assert major / minor == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(("policy", "expected"), [("PUP", (25, 25, 50)), ("UP", (33, 33, 33))])
def test_more_queues_help_only_where_queues_are_the_tenants(policy, expected):
    clients = share(50, pid=7), share(50, pid=7), share(50)
    assert Device(policy, *clients).run(1) == near(*expected, within=1.5)


def test_a_timeslice_sets_the_length_of_a_round():
    def decisions(timeslice_us):
        device = Device("PUP", Client({"timeslice_us": timeslice_us}), Client())
        device.run(1)
        return device.decisions

    assert decisions(100_000) == pytest.approx(20, abs=5)
    assert decisions(10_000) == pytest.approx(200, abs=20)


@pytest.mark.parametrize("policy", ["default", "PUP", "CFS"])
def test_a_sleeper_cannot_hoard(policy):
    device = Device(policy, share(50), share(50, starts_us=1_000_000))
    device.run(1)
    assert device.run(0.2) == near(50, 50, within=6)


@pytest.mark.parametrize(
    ("policy", "before"), [("default", {}), ("default", {"priority": 1}), ("SPUP", {})]
)
def test_a_new_share_is_not_charged_for_the_past(policy, before):
    minor, major = Client(before), Client()
    device = Device(policy, minor, major)
    device.run(2)
    minor.hints = {"utilization": 25}
    device.decide()
    assert device.run(0.2) == near(25, 75, within=6)


def test_a_new_cap_is_not_charged_for_the_past():
    device = Device("SPUP", lone := Client())
    device.run(2)
    lone.hints = {"utilization": 30}
    device.decide()
    assert device.run(0.5) == near(30, within=4)


def test_a_tenant_that_pauses_often_cannot_hoard_either():
    pausing = share(95, burst_us=9200, rest_us=800)
    device = Device("PUP", pausing, share(5))
    device.run(4)
    pausing.rest_us = 0
    assert device.run(2)[1] > 3.5


@pytest.mark.parametrize(
    ("cap", "kernel_us"), [(0, 400), (5, 400), (30, 400), (30, 80_000), (90, 400), (100, 400)]
)
def test_a_cap_holds_on_an_idle_device(cap, kernel_us):
    assert Device("SPUP", share(cap, kernel_us=kernel_us)).run(4) == near(cap)


@pytest.mark.parametrize(
    ("limited", "others", "parts"),
    [
        ({"limit": 30}, [], [30]),
        ({"limit": 30}, [{}], [30, 70]),
        ({"limit": 90}, [{}], [50, 50]),
        ({"limit": 30, "priority": 1}, [{}], [30, 70]),
        ({"limit": 30}, [{"priority": 1}], [0, 100]),
        ({"limit": 30}, [{"limit": 20}], [30, 20]),
        ({"limit": 30, "utilization": 10}, [{}], [10, 90]),
    ],
)
def test_a_limit_works_with_priority_and_shares(limited, others, parts):
    device = Device("default", *map(Client, [limited, *others]))
    assert device.run(2) == near(*parts, within=2)


def test_a_lone_limit_needs_no_timer():
    device = Device("default", Client({"limit": 30}))
    device.run(1)
    assert device.decisions == 1


def test_a_cap_is_not_saved_up_and_binds_nobody_else():
    device = Device("SPUP", share(30, starts_us=1_000_000), Client())
    device.run(1)
    assert device.run(0.4) == near(30, 70, within=3)


def test_each_step_of_priority_weighs_a_fifth_more():
    got = Device("CFS", *(Client({"priority": p}) for p in (0, 1, 5))).run(2)
    assert [part / got[0] for part in got] == pytest.approx([1, 1.2, 1.2**5], rel=0.05)


def test_extreme_weights_leave_no_lasting_debt():
    giant = Client({"priority": 255}, burst_us=200_000, rest_us=NEVER_US, starts_us=15_000)
    device = Device("CFS", giant, Client({"priority": -255}), Client({"priority": -255}))
    device.run(0.3)
    assert device.run(0.5) == near(0, 50, 50, within=3)


def test_a_deadline_counts_from_becoming_ready():
    early = Client({"deadline_us": 10_000}, burst_us=8000, rest_us=NEVER_US)
    late = Client({"deadline_us": 5000}, burst_us=2000, rest_us=NEVER_US, starts_us=6000)
    tight = Client({"deadline_us": 2000}, burst_us=800, rest_us=NEVER_US, starts_us=2000)
    device = Device("KEDF", early, late, tight, Client())
    device.run(0.02)
    assert [c.latencies_us for c in (early, late, tight)] == [[8800], [4800], [800]]
    assert device.decisions == 1


def test_k_queues_run_at_once():
    clients = [Client({"deadline_us": ms * 1000, "k": 2}) for ms in (3, 1, 2)]
    assert Device("KEDF", *clients).run(0.1) == near(0, 50, 50)


def test_a_queue_turns_critical_when_its_laxity_is_spent_each_time():
    patient = interactive(laxity_us=6000, lax_priority=-1, critical_priority=2)
    Device("LAX", patient, Client({"priority": 1})).run(0.4)
    assert len(patient.latencies_us) > 5
    assert all(10_000 <= latency <= 10_400 for latency in patient.latencies_us)


def test_cpu_priority_and_focus_stand_in_for_priority():
    hinted = {"priority": 9}
    assert Device("CHPF", Client(hinted, cpu_priority=-5), Client()).run(0.1) == near(0, 100)
    assert Device("AWF", Client(hinted), Client(focused=True)).run(0.1) == near(0, 100)
    assert Device("AWF", Client(hinted), Client()).run(0.1) == near(50, 50)


def test_interactive_work_wins_with_no_hints():
    typist = interactive()
    got = Device("MLFQ", typist, Client(), Client()).run(2)
    assert max(typist.latencies_us) <= 4800
    assert got[1] == pytest.approx(got[2], abs=1)
    assert sum(got) == pytest.approx(100)


def test_a_sunken_queue_recovers_with_rest():
    reformed = Client(burst_us=200_000, rest_us=300_000)
    device = Device("MLFQ", reformed, Client())
    device.run(0.5)
    assert device.decision.ranks[1] > 0
    reformed.burst_us = 4000
    device.run(0.3)
    assert reformed.latencies_us[1] <= 4400


def test_light_queues_that_fill_the_device_do_not_starve_a_heavy_one():
    heavy = Client()
    device = Device("MLFQ", heavy, *(Client(burst_us=1000, rest_us=3000) for _ in range(6)))
    device.run(0.5)
    assert device.run(2)[0] > 3
