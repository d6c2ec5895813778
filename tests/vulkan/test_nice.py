"""The background, a compositor's own priority, and windows beside an urgent job."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.support import XSCHED, run, wait_until
from tests.vulkan.support import HERE, VALIDATION, build, complaints

SCHEDULED = (XSCHED, "run", "--platform=vulkan")
LOW, MEDIUM, HIGH, REALTIME = 128, 256, 512, 1024


@pytest.fixture(scope="module")
def asks_priority(folder):
    return build(HERE / "asks_priority.c", folder)


@pytest.mark.long
@pytest.mark.parametrize(("priority", "is_cut"), [(0, False), (-1, True)])
def test_on_a_gpu_the_background_keeps_its_work_short(server, vktask, drivers, priority, is_cut):
    command = [*SCHEDULED, f"--priority={priority}", "--", vktask, 300, 128, 100, 0.3]
    assert '"correct": true' in run(*command, env=os.environ | drivers["gpulike"]).stdout
    (queue,) = server.request("names")["queues"]
    assert bool(queue["launches_sliced"]) == is_cut


def test_lavapipes_workers_go_to_the_idle_class(server, spawn, vktask):
    def idle_threads(process):
        classes = {}
        for thread in map(int, os.listdir(f"/proc/{process.pid}/task")):
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{process.pid}/task/{thread}/comm").read_text()
                classes[thread, name] = os.sched_getscheduler(thread)
        return [key for key, policy in classes.items() if policy == os.SCHED_IDLE]

    process = spawn(*SCHEDULED, "--", vktask, 2, 64, 100, 1000, "p")
    assert process.stdout.readline() == "ready\n"
    before = idle_threads(process)
    server.request("hint", pid=process.pid, hints={"priority": -1})
    moved = wait_until(lambda: set(idle_threads(process)) - set(before))
    assert all(thread != process.pid and not name.startswith("xsched") for thread, name in moved)


@pytest.mark.parametrize(
    ("priority", "own", "driver_grants", "driver_got"),
    [(0, 0, LOW, [0]), (-1, 0, LOW, [LOW]), (-1, MEDIUM, LOW, [MEDIUM]), (-1, 0, MEDIUM, [LOW, 0])],
)
def test_the_background_asks_its_driver_for_low_priority(
    server, asks_priority, drivers, priority, own, driver_grants, driver_got
):
    variables = drivers["gpulike"] | VALIDATION | {"GPULIKE_LOWEST": str(driver_grants)}
    command = [*SCHEDULED, f"--priority={priority}", "--", asks_priority, own]
    result = run(*command, env=os.environ | variables, input="")
    assert result.stderr.splitlines() == [f"global priority {each}" for each in driver_got]
    assert not complaints(result.stdout)


@pytest.mark.parametrize(
    ("own", "flags", "listed"),
    [(MEDIUM, [], 0), (HIGH, [], 64), (REALTIME, [], 128), (HIGH, ["-p", 3], 3)],
)
def test_a_compositors_own_request_is_honoured(
    server, spawn, asks_priority, drivers, own, flags, listed
):
    variables = drivers["gpulike"] | {"GPULIKE_LOWEST": str(LOW)}
    process = spawn(*SCHEDULED, *flags, "--", asks_priority, own, env=os.environ | variables)
    assert server.queue_of(process)["priority"] == listed


def test_that_request_stays_under_the_ceiling(server, spawn, asks_priority, drivers):
    variables = drivers["gpulike"] | {"GPULIKE_LOWEST": str(LOW)}
    inside = [
        *SCHEDULED,
        "-p",
        5,
        "--",
        "env",
        "-u",
        "XSCHED_AUTO_XQUEUE_PRIORITY",
        *SCHEDULED,
        "--",
    ]
    process = spawn(*inside, asks_priority, HIGH, env=os.environ | variables)
    assert server.queue_of(process)["priority"] == 5


@pytest.mark.parametrize("driver", ["lavapipe", "gpulike"])
@pytest.mark.long
def test_a_window_moves_beside_an_urgent_job_unless_the_policy_is_strict(
    server, spawn, vktask, drivers, driver
):
    environment = os.environ | drivers[driver]
    # Two, so that there is no moment at which neither has work.
    for _ in range(2):
        urgent = spawn(*SCHEDULED, "-p", 1, "--", vktask, 400, 128, 100, 1000, env=environment)
        assert urgent.stdout.readline() == "ready\n"
    display = spawn("Xvfb", "-displayfd", 1, "-nolisten", "tcp")
    environment["DISPLAY"] = f":{int(display.stdout.readline())}"
    cube = spawn(*SCHEDULED, "--", "vkcube", "--width", 64, "--height", 64, env=environment)
    wait_until(lambda: server.queue_of(cube)["commands_completed"] > 20, "twenty frames")

    server.request("policy", name="HPF")
    held = server.queue_of(cube, state="waiting")
    later = wait_until(
        lambda: (now := server.queue_of(cube))["waited_us"] > held["waited_us"] + 500_000 and now
    )
    assert later["commands_completed"] <= held["commands_completed"] + 4
    display.terminate()
    display.wait()
