"""Each policy with real programs. Time is the server's account of it, so load changes little."""

import os
import shutil
import sys

import pytest

from tests.faults.tenants import hog, hold
from tests.support import ROOT, run, wait_until, xsched

pytestmark = pytest.mark.long


def split(server, *tenants, seconds=0.6):
    """Each one's percentage of their device time, while all are busy; and of the time passed."""

    def look():
        listing = server.request("list")
        queues = listing["queues"]
        used = [sum(q["busy_us"] for q in queues if q["pid"] == t.pid) for t in tenants]
        return [listing["now_us"], *used]

    for tenant in tenants:
        tenant.tell("busy")
    for tenant in tenants:
        server.queue_of(tenant, state="running")
    before = look()
    after = wait_until(lambda: (now := look())[0] > before[0] + seconds * 1e6 and now)
    for tenant in tenants:
        tenant.rest()
    passed, *used = (late - early for early, late in zip(before, after, strict=True))
    return [100 * part / sum(used) for part in used], 100 * sum(used) / passed


def eventually(measure, low, high):
    """A busy machine can starve a program of CPU for a whole measurement."""
    seen = []
    while len(seen) < 8 and not (seen and low <= seen[-1] <= high):
        seen.append(measure())
    assert low <= seen[-1] <= high, seen


def test_share_policies_divide_a_device_and_can_be_changed_at_any_time(server, start, platform):
    major = start(platform, "--utilization", 75, "--priority", 0)
    minor = start(platform, "--utilization", 25)
    for policy in ("default", "PUP", "UP"):
        server.request("policy", name=policy)
        eventually(lambda: split(server, major, minor)[0][0], 68, 80)
    server.request("policy", name="CFS")
    server.request("hint", pid=minor.pid, hints={"priority": 6})  # which weighs 3 times more
    eventually(lambda: split(server, major, minor)[0][1], 68, 80)


@pytest.mark.parametrize(("policy", "flag"), [("SPUP", "--utilization"), ("default", "--limit")])
def test_a_cap_holds_on_an_idle_device(server, start, platform, policy, flag):
    server.request("policy", name=policy)
    tenant = start(platform, flag, 30)
    eventually(lambda: split(server, tenant)[1], 26, 34)


@pytest.mark.parametrize(
    ("policy", "rival_platform", "winning"),
    [
        ("HPF", "opencl", {"priority": 2}),
        ("HHPF", "systolic", {"priority": 2}),
        ("KEDF", "opencl", {"k": 2}),
        ("LAX", "opencl", {"laxity_us": 50_000}),
    ],
)
def test_a_queue_is_held_until_a_hint_lets_it_win(server, start, policy, rival_platform, winning):
    server.request("policy", name=policy)
    tenant = start("opencl", "--deadline", "10s")
    hog(server, start(rival_platform, "--priority", 1, "--deadline", "1ms"))
    hold(server, tenant)
    server.request("hint", pid=tenant.pid, hints=winning)
    tenant.expect()


def test_laxity_starts_afresh_each_time(server, start):
    server.request("policy", name="LAX")
    tenant = start("opencl", "--laxity", "400ms")
    hog(server, start("opencl", "--priority", 1))
    for _ in range(2):
        waited_us = server.queue_of(tenant, state="idle")["waited_us"]
        assert not tenant.has_answered(0.05)
        tenant.do("batch")
        assert server.queue_of(tenant)["waited_us"] - waited_us > 100_000


def test_cpu_priority_is_followed_as_it_changes(server, start):
    server.request("policy", name="CHPF")
    tenant = start("opencl", prefix=["nice", "-n", "1"])
    rival = hog(server, start("opencl"))
    hold(server, tenant)
    os.setpriority(os.PRIO_PROCESS, rival.pid, 19)
    tenant.expect()


def test_a_queue_that_has_sunk_is_preempted_with_no_hints(server, start):
    server.request("policy", name="MLFQ")
    typist, heavy = start("opencl"), start("opencl")
    heavy.tell("busy")
    wait_until(lambda: server.queue_of(heavy)["busy_us"] > 200_000)
    typist.tell("paced")
    wait_until(lambda: server.queue_of(heavy)["preemptions"] > 10, "the heavy queue to give way")
    assert server.queue_of(typist)["preemptions"] < 5
    typist.rest()
    heavy.rest()


def test_focus_can_be_hinted(server, start):
    server.request("policy", name="AWF")
    tenant, rival = start("opencl"), hog(server, start("opencl"))
    xsched("hint", "--pid", rival.pid, "--focus")
    hold(server, tenant)
    xsched("hint", "--pid", tenant.pid, "--focus")
    tenant.expect()


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xprop")), reason="needs Xvfb")
def test_focus_follows_x11(server, start, spawn, monkeypatch):
    display = spawn("Xvfb", "-displayfd", 1, "-noreset", "-nolisten", "tcp")
    try:
        monkeypatch.setenv("DISPLAY", f":{int(display.stdout.readline())}")
        server.kill()
        server.start("--policy", "AWF")
        tenant, rival = start("opencl"), hog(server, start("opencl"))
        # With no window manager, we play its part, and the root window plays the application's.
        tree = run("xwininfo", "-root").stdout
        root = tree.split("Window id: ")[1].split()[0]

        def activate(pid):
            for name, form, value in (
                ("_NET_WM_PID", "32c", pid),
                ("_NET_ACTIVE_WINDOW", "32x", root),
            ):
                run("xprop", "-root", "-f", name, form, "-set", name, value)
            wait_until(lambda: [q["pid"] for q in server.queues() if q["focused"]] == [pid])

        activate(rival.pid)
        hold(server, tenant)
        activate(tenant.pid)
        tenant.expect()
    finally:
        display.terminate()
        display.wait()


def test_the_example_policy_installs_and_runs(server, start, tmp_path, monkeypatch):
    example = ROOT / "examples" / "policy"
    source = (example / "oldest_first.py").read_text()
    assert len(source.splitlines()) < 30
    assert source in (ROOT / "docs" / "policies.md").read_text()
    options = ["--no-index", "--no-build-isolation", "--target", tmp_path]
    run(sys.executable, "-m", "pip", "install", *options, example)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "xsched server --stop" in xsched("policy", "OLDEST", check=False).stderr

    server.kill()
    server.start("--policy", "oldest")
    tenant, older = start("opencl"), hog(server, start("opencl"))
    hold(server, tenant)
    older.kill()
    tenant.expect()
    assert server.request("status")["policy"] == "OLDEST"
