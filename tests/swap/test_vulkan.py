"""What only Vulkan has: chunks, memory that stays, and running from the host."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.support import XSCHED, run, wait_until, xsched
from tests.swap.support import (
    MIB,
    account_of,
    await_work,
    percent_out,
    program,
)
from tests.vulkan.support import VALIDATION, build_gpulike, complaints, driver

pytestmark = pytest.mark.long


@pytest.fixture
def platform():
    return "vulkan"


@pytest.mark.parametrize(
    ("seeds", "variables"),
    [
        ((0, 6), {}),
        ((12, 4), {"SMALLGPU_BAR": "1", "OWN_SPARSE": "1", "XSCHED_VULKAN_CUT": "always"}),
        ((18, 4), {"GPULIKE": "1"}),
        ((24, 4), {"GPULIKE": "1", "GPULIKE_BINDS_APART": "1"}),
        pytest.param((100, 60), {"OWN_SPARSE": "1"}, marks=pytest.mark.soak),
    ],
    ids=["plain", "mappable and cut", "two queues", "a family for binds", "many"],
)
def test_random_programs_with_a_swap_before_every_submit(
    server, use_smallgpu, tmp_path, seeds, variables
):
    use_smallgpu(256)
    environment = os.environ | VALIDATION | variables | {"XSCHED_VULKAN_SWAP": "always"}
    if "GPULIKE" in variables:
        environment |= driver(build_gpulike(tmp_path, Path(os.environ["VK_DRIVER_FILES"])))
    command = (program("vulkan_random"), *seeds)
    bare = run(*command, env=environment)
    ours = run(XSCHED, "run", "--platform=vulkan", "--swap", "--", *command, env=environment)
    sums = [re.findall(r"(?m)^seed \d+: \w+$", each.stdout) for each in (bare, ours)]
    assert sums[0] == sums[1] and len(set(sums[0])) == seeds[1]
    assert complaints(ours.stdout) <= complaints(bare.stdout), ours.stdout
    assert int(re.fullmatch(r"xsched: forced (\d+) swaps\n", ours.stderr)[1]) > 30 * seeds[1]


@pytest.mark.parametrize("variables", [{}, {"SMALLGPU_BAR": 1}], ids=["unmappable", "mappable"])
def test_only_as_much_moves_as_is_needed(start, server, variables):
    holder = start("--swap", **variables).take(70)
    start("--swap", **variables).take(40)
    assert 10 <= percent_out(server, holder) <= 12
    holder.check()


def test_images_stay_and_list_says_so(start, server):
    job = start("--swap").take(40)
    assert job.ask("image 25") == "ok"
    assert "40MiB is off" in (said := xsched("suspend", "--swap", "--pid", job.pid).stdout)
    assert "25MiB stays: images" in said and "25MiB stays: images" in xsched("list").stdout
    start().ask_for(80).expect("full")
    xsched("resume", "--pid", job.pid)
    job.check()


def test_an_image_gets_room_like_anything_else(start, server):
    holder, painter = start("--swap").take(70), start("--swap")
    assert painter.ask("image 49") == "ok"
    assert account_of(server, painter)["staying_bytes"] == {"images": 49 * MIB}
    holder.check()


@pytest.mark.parametrize("obstacle", ["cannot swap", "stopped", "no server"])
def test_with_no_room_to_be_had_it_runs_from_the_host_and_returns_later(start, server, obstacle):
    job = start("--swap").take(70)
    holder = start(*(() if obstacle == "cannot swap" else ("--swap",))).take(70)
    if obstacle == "stopped":
        holder.stop()
    if obstacle == "no server":
        server.process.send_signal(signal.SIGSTOP)
    job.work()
    job.take(10).check().spin()
    assert job.errors.count("runs from the host") == 1
    server.process.send_signal(signal.SIGCONT)
    holder.kill()
    wait_until(lambda: percent_out(server, job) == 0, "it to return")
    job.check()


def test_work_that_waits_for_the_host_is_not_moved_and_hangs_nobody(start, server):
    stalled, newcomer = start("--swap").take(70), start()
    assert stalled.ask("stall") == "ok"
    newcomer.ask_for(70).expect("full")
    assert account_of(server, stalled)["swap_failure"] == "its work waits for the host"
    assert stalled.ask("unstall") == "ok"
    wait_until(lambda: newcomer.ask_for(70).answer() == "ok", "the room")
    newcomer.finish()
    stalled.check()


def test_time_spent_out_does_not_run_out_a_wait_for_a_hung_device(start, server):
    lowly = start("--swap", PATIENCE_S=1).take(70)
    urgent = start("--swap", "--priority=1").take(70).spin()
    await_work(server, urgent)
    lowly.tell("work")
    assert not lowly.has_answered(1.5)
    urgent.check().finish()
    assert float(lowly.answer()) > 1


def test_without_swap_the_program_gets_the_drivers_own_types_and_buffers(start, server):
    job = start(SMALLGPU_BAR=1).take(10)
    account = account_of(server, job)
    assert (account["swap"], account["swappable_bytes"], account["staying_bytes"]) == (False, 0, {})
    threads = [path.read_text() for path in Path(f"/proc/{job.pid}/task").glob("*/comm")]
    assert "xsched-keeper\n" in threads and "xsched-swap\n" not in threads
