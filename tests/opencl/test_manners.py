"""A held program, on drivers that are less forgiving than PoCL. Most are imitated over it."""

import os
import time
from pathlib import Path

import pytest

from tests.opencl.support import ALL_MANNERS, GPULIKE, YARDSTICK
from tests.support import XSCHED, wait_until, xsched

HELD = Path(__file__).with_name("held.c")
INTEL = f"{ALL_MANNERS},usm,as-intel"

pytestmark = pytest.mark.long


class Program:
    def __init__(self, server, process):
        self.server, self.process = server, process

    def reach(self, word):
        assert self.process.stdout.readline() == f"{word}\n"
        return self

    def go_on(self):
        print(file=self.process.stdin, flush=True)
        return self

    def suspend(self, suspended=True):
        self.server.request("suspend", pid=self.process.pid, suspended=suspended)
        return self

    def hold(self):
        self.reach("hold").suspend().go_on()
        wait_until(lambda: any(queue["preemptions"] for queue in self.server.queues()), "a hold")
        return self

    def assert_sleeps(self):
        """Each of its threads is found asleep, look after look. One that spins never is."""

        def is_asleep():
            threads = Path(f"/proc/{self.process.pid}/task").glob("*/stat")
            return all(path.read_text().rpartition(")")[2].split()[0] == "S" for path in threads)

        wait_until(lambda: all(time.sleep(0.003) or is_asleep() for _ in range(20)), "it to sleep")
        return self

    def finish(self):
        assert self.process.wait(200) == 0


@pytest.fixture
def program(server, spawn, compile_c):
    def start(case, manners="none", **variables):
        command = [XSCHED, "run", "--platform=opencl", "--", GPULIKE, manners, compile_c(HELD)]
        return Program(server, spawn(*command, case, env=os.environ | variables))

    return start


@pytest.mark.parametrize("case", ["finish", "read", "wait", "overflow"])
@pytest.mark.parametrize("driver", ["intel", "basic"])
def test_a_held_program_sleeps_and_then_gets_its_results(program, case, driver):
    settings = {"manners": INTEL} if driver == "intel" else {"POCL_DEVICES": "basic"}
    program(f"{case}_while_held", **settings).hold().assert_sleeps().suspend(False).finish()


@pytest.mark.parametrize("slices", ["auto", "always"])
def test_usm_is_mirrored_and_its_free_waits_for_held_work(program, server, slices):
    variables = {"XSCHED_OPENCL_SLICE": slices, "XSCHED_AUTO_XQUEUE_LEVEL": "2"}
    held = program("free_usm_while_held", INTEL, **variables).hold()
    assert server.queue_of(held.process)["launches_sliced"] == 1  # suspended, it can be outranked
    held.assert_sleeps().suspend(False).finish()


def test_a_release_waits_only_for_the_gates_of_its_own_context(program):
    program("release_while_held", INTEL).hold().assert_sleeps().suspend(False).finish()


def test_back_pressure_spares_the_thread_that_the_work_waits_for(program, server):
    waiting = program("behind_own_event").reach("waiting").assert_sleeps()
    assert {queue["state"] for queue in server.queues()} == {"idle"}
    waiting.go_on().finish()


@pytest.mark.parametrize("manners", ["none", "as-unknown"])
def test_a_callback_is_never_blocked(program, manners):
    returned = program("overflow_in_callback", manners).reach("hold").suspend().go_on()
    returned.reach("returned")
    returned.suspend(False).go_on().finish()


def test_a_kernel_that_an_argument_makes_long_does_not_escape(program, server):
    held = program("grow_long", XSCHED_AUTO_XQUEUE_LEVEL="1").reach("hold").suspend().go_on()
    held.reach("stopped").assert_sleeps().go_on().finish()


def test_workers_park_again_once_unscheduled_work_has_ended(program):
    running = program("run_long_after_a_callback").hold().reach("held").suspend(False).go_on()
    running.reach("running")
    wait_until(lambda: "running" in [queue["state"] for queue in running.server.queues()])
    running.suspend().assert_sleeps().go_on().finish()


def test_a_launch_in_slices_overtakes_a_marker_that_waits(program, server):
    program("overtake_a_marker", XSCHED_OPENCL_SLICE="always").finish()
    assert sum(queue["launches_sliced"] for queue in server.request("names")["queues"]) == 1


def test_a_launch_whose_later_slice_is_refused_fails_and_says_so(program, server, capfd):
    program("fail_half_way", "one-queue", XSCHED_OPENCL_SLICE="always").finish()
    assert "xsched: the driver failed the rest of a stopped launch" in capfd.readouterr().err
    assert server.request("status")["fallbacks"]["failed_pass"] == 1


def test_an_amd_device_is_known_by_its_pci_address(program, server):
    held = program("read_while_held", "gpu,as-amd").reach("hold")
    assert server.queue_of(held.process)["device"] == "pci:0000:c3:04.1"


@pytest.mark.parametrize(
    ("manners", "hold", "level"),
    [("none", "", 3), ("gpu", "", 1), ("as-unknown", "", 1), ("as-unknown", "gate", 1)],
)
def test_the_default_level_needs_no_second_build(program, server, manners, hold, level):
    held = program("read_while_held", manners, XSCHED_OPENCL_HOLD=hold).reach("hold")
    assert server.queue_of(held.process)["level"] == level


def test_a_blocking_read_heeds_a_barrier_on_oclgrind(server, compile_c):
    light = "-DITERATIONS=1", "-DITEMS=128", "-DCL_USE_DEPRECATED_OPENCL_1_2_APIS"
    habits = compile_c(YARDSTICK / "habits.c", *light)
    environment = os.environ | {"OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so"}
    xsched("run", "--", habits, "out-of-order", env=environment)
    assert [queue["platform"] for queue in server.request("names")["queues"]] == ["opencl"]
