"""What holds on every platform that can swap, with real processes and a real server."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import XSCHED, wait_until, xsched
from tests.swap.support import MIB, Holder, account_of, await_out, await_work, percent_out

VULKAN = pytest.param("vulkan", marks=pytest.mark.long)
on_all = pytest.mark.parametrize("platform", ["systolic", "cuda", VULKAN])
on_two = pytest.mark.parametrize("platform", ["systolic", VULKAN])


@on_all
def test_without_swap_the_second_fails_and_with_it_three_answer_in_turn(start, server):
    first = start().take(70)
    start("--swap").ask_for(70).expect("full")
    assert account_of(server, first)["swaps_out"] == 0
    first.check().finish()

    jobs = [start("--swap").take(70) for _ in range(3)]
    for job in jobs * 3:
        job.work()
        assert percent_out(server, job) == 0
    for job in jobs:
        assert account_of(server, job)["swaps_in"] == 3
    for job in jobs:
        job.check().finish()
        assert job.errors == ""


@on_all
def test_a_job_that_cannot_swap_is_told_of_the_room_and_gets_it(start, server):
    idle, plain = start("--swap").take(70), start()
    assert int(plain.ask("room")) >= 99 * plain.one_percent
    plain.take(60).check()
    assert percent_out(server, idle) >= 30
    plain.finish()
    idle.check()


@on_two
def test_nothing_moves_where_that_could_not_make_room(start, server):
    idle, _ = start("--swap").take(30), start().take(50)
    newcomer = start("--swap")
    newcomer.ask_for(60).expect("full")
    newcomer.ask_for(101).expect("full")
    assert account_of(server, idle)["swaps_out"] == 0
    newcomer.take(45).check()


@on_all
def test_memory_that_the_server_does_not_see_is_found_out(start, server):
    start(is_bare=True).take(40)
    first, second = start("--swap").take(45), start("--swap").take(45)
    for job in (first, second, first):
        job.work()
        job.check()
    assert 0 < percent_out(server, second) <= 45.1


@on_two
def test_the_idle_go_before_the_busy_and_the_less_urgent_before_the_more(start, server):
    busy = start("--swap", "--priority=-2").take(24).spin()
    urgent = start("--swap", "--priority=-1").take(24)
    lowly = start("--swap", "--priority=-2").take(24)
    newcomer = start("--swap")
    await_work(server, busy, 100)
    for leaving, staying in [(lowly, [urgent, busy]), (urgent, [busy]), (busy, [])]:
        newcomer.take(46 if leaving is lowly else 24)
        assert account_of(server, leaving)["swaps_out"]
        assert not any(account_of(server, job)["swaps_out"] for job in staying)
    newcomer.finish()
    for job in (busy, urgent, lowly):
        job.check()


@on_two
def test_a_less_urgent_job_waits_for_a_busy_urgent_one_and_is_evicted_by_it(start, server):
    lowly = start("--swap").take(70).spin()
    urgent = start("--swap", "--priority=1").take(70).spin()
    server.queue_of(lowly, state="swapped")
    start().ask_for(70).expect("full")  # it could never give the room back
    await_work(server, urgent, 500)
    assert account_of(server, urgent)["swaps_out"] == account_of(server, lowly)["swaps_in"] == 0
    assert lowly.errors == ""
    urgent.check()
    lowly.check()


@on_all
@pytest.mark.long
def test_busy_equals_take_turns_of_many_requests(start, server):
    jobs = [start("--swap").take(70).spin() for _ in range(2)]
    wait_until(lambda: all(account_of(server, job)["swaps_in"] >= 3 for job in jobs), "turns")
    for job in jobs:
        turns = account_of(server, job)["swaps_in"]
        assert server.queues(job.pid)[0]["commands_completed"] > 10 * turns
    for job in jobs:
        job.check()


@on_all
def test_suspend_with_swap_frees_the_memory_of_a_busy_job(start, server):
    job = start("--swap", ITERATIONS=300).take(70).spin()
    said = xsched("suspend", "--swap", "--pid", job.pid).stdout
    assert f"(pid {job.pid}): " in said and "MiB is off" in said
    bare = start(is_bare=True).take(95)
    bare.finish()
    assert percent_out(server, job) >= 69
    xsched("resume", "--pid", job.pid)
    job.check()


def test_suspend_with_swap_says_why_memory_stays(start, server):
    plain, stopped = start().take(10), start("--swap").take(10)
    stopped.process.send_signal(signal.SIGSTOP)
    for job, why in [(plain, "not started with --swap"), (stopped, "it is stopped")]:
        result = xsched("suspend", "--swap", "--pid", job.pid, check=False)
        assert result.returncode == 1 and why in result.stderr
    queue = server.queue_of(plain)["id"]
    assert "whole process" in xsched("suspend", "--swap", "--queue", queue, check=False).stderr


@pytest.mark.parametrize("source", ["flag", "rule"])
@pytest.mark.long
def test_swap_after_frees_an_idle_job_and_spares_a_busy_one(source, request, monkeypatch, tmp_path):
    rule = 'swap_after = "0.2s"' if source == "rule" else "priority = 0"
    (tmp_path / "config.toml").write_text(f"version = 1\n[[rule]]\n{rule}\n")
    monkeypatch.setenv("XSCHED_CONFIG", str(tmp_path / "config.toml"))
    start, server = map(request.getfixturevalue, ("start", "server"))
    flags = ["--swap-after", "0.2s"] if source == "flag" else []
    busy, unwilling = start(*flags).take(20).spin(), start(*flags, "--no-swap").take(20)
    idle = start(*flags).take(20)
    await_out(server, idle)
    assert percent_out(server, busy) == percent_out(server, unwilling) == 0
    idle.work()
    idle.check()
    assert ("swap_after 0.2s" in xsched("rules").stdout) == (source == "rule")


def test_list_top_metrics_and_traces_show_it(start, server, spawn, tmp_path):
    first, second = start("--swap").take(70), start("--swap").take(70)
    trace = spawn(XSCHED, "trace", "--seconds=100", "--out", tmp_path / "trace.json")
    wait_until(lambda: "xsched-ranks" in Path(f"/proc/{trace.pid}/maps").read_text())
    listed = xsched("list").stdout
    assert "swapped" in listed and "70MiB (70MiB out)" in listed
    assert f"swap of pid {first.pid}:  1 move: 70MiB out (" in listed
    assert "70MiB (70MiB out)" in xsched("top", "--once").stdout
    metrics = xsched("metrics").stdout.splitlines()
    assert "xsched_swaps_out_total 1" in metrics
    (own,) = [
        m for m in metrics if m.startswith(f'xsched_process_swapped_bytes{{pid="{first.pid}"')
    ]
    assert int(own.split()[-1]) // MIB == 70

    first.work(), second.work()
    trace.send_signal(signal.SIGINT)
    assert trace.wait() == 0
    names = {e["name"] for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert names >= {"swapping out", "swapped out", "swapping in"}


def test_a_process_on_two_devices_comes_back_and_stays(start, server):
    job = start("--swap-after=0.1s").take(70)
    await_out(server, job)
    assert job.ask("second") == "ok"
    job.work()
    start("--swap").ask_for(70).expect("full")
    assert "it uses several devices" in job.errors and "several" in xsched("list").stdout


@pytest.mark.parametrize("platform", ["cuda"])
def test_any_call_brings_cuda_back_and_managed_memory_keeps_it(start, server):
    job = start("--swap-after=0.1s").take(70)
    for command in ("name", "managed"):
        await_out(server, job)
        assert job.ask(command) == "ok" and percent_out(server, job) == 0
    start("--swap").ask_for(70).expect("full")
    assert list(account_of(server, job)["staying_bytes"]) == ["managed memory"]
    job.check().finish()


@pytest.mark.parametrize("platform", ["cuda"])
def test_cuda_stays_where_it_could_not_tell_when_to_come_back(start, server, tmp_path):
    (broken := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '[N/A]'\n")
    broken.chmod(0o755)
    job = start("--swap", PATH=f"{tmp_path}:{os.environ['PATH']}").take(70)
    start().ask_for(70).expect("full")
    assert "running without swap" in job.errors and "nvidia-smi" in job.errors
    job.check().finish()


def test_a_vulkan_driver_without_sparse_binding_says_so_and_runs(server, use_smallgpu):
    use_smallgpu(100, "libvulkan_lvp.so")
    job = Holder("vulkan", ["--swap"], SMALLGPU_BAR=1)
    try:
        job.take(10).check()
        staying = account_of(server, job)["staying_bytes"]
        if not staying:
            pytest.skip("the system's lavapipe has sparse binding")
        assert staying == {"no sparse binding in its driver": 10 * MIB}
        assert job.errors.count("running without swap") == 1
    finally:
        job.kill()
