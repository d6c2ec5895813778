import sys

import pytest

from tests.autogen.support import DRIVERS, STRICT, TOY, build_library, build_program, tool, under
from tests.support import run, xsched
from xsched.build import INCLUDE_FOLDER
from xsched.ports import build_shim


@pytest.fixture(scope="module")
def shim(tick_library):
    return build_shim(
        name="tick",
        header=DRIVERS / "tick.h",
        library=tick_library,
        prefix="tick_",
        port=DRIVERS / "tick.toml",
    )


@pytest.fixture(scope="module")
def program(tick_library, tmp_path_factory):
    flags = xsched("config", "--cflags", "--libs").stdout.split()
    output = tmp_path_factory.mktemp("scenarios") / "scenarios"
    return build_program(output, DRIVERS / "tick_scenarios.c", tick_library, *flags)


@pytest.mark.parametrize(
    "scenario",
    [
        "held_launches_keep_their_arguments",
        "a_refusal_comes_at_once_or_at_the_next_wait",
        "a_late_error_brings_its_text",
        "other_calls_do_not_overtake",
        "equal_numbers_in_two_contexts_are_two_queues",
        "a_child_runs_unscheduled_and_repeats_nothing",
        "many_threads_lose_nothing",
        "closing_a_context_ends_its_queues",
    ],
)
def test_scenario(program, shim, server, scenario):
    assert run(program, scenario, env=under(shim), timeout=60).stderr == ""


def test_work_held_at_exit_reaches_the_driver(program, shim, server):
    assert run(program, "exits_with_work_held", env=under(shim, TICK_ECHO="1")).stdout == "axyzbxyz"


def test_a_launch_returns_though_it_never_runs_and_goes_on_without_a_server(
    program, shim, server, spawn
):
    process = spawn(
        program, "waits_for_a_line", env=under(shim, XSCHED_AUTO_XQUEUE_PRIORITY="-256")
    )
    assert process.stdout.readline() == "submitted\n"
    server.queue_of(process, platform="tick", device="card/7", commands_completed=0)
    server.kill()
    process.stdin.close()
    assert process.wait(60) == 0


def test_the_c_api_steers_the_shims_own_queue(program, shim, server, spawn):
    process = spawn(program, "takes_a_hint", env=under(shim))
    server.queue_of(process, priority=9, commands_completed=1)
    assert len(server.queues(process.pid)) == 1


def test_the_scheduled_shim_compiles_as_cxx(tick_library, tmp_path):
    arguments = ["-s", DRIVERS / "tick.h", "--platform", "tick", "--prefix", "tick_"]
    arguments += ["--lib", tick_library, "--port", DRIVERS / "tick.toml"]
    tool("gen", *arguments, "--driver", tmp_path / "d.h", "--intercept", tmp_path / "i.cpp")
    include = f"-I{INCLUDE_FOLDER}"
    run("c++", *STRICT, include, "-c", "-o", tmp_path / "i.o", tmp_path / "i.cpp")


FAILS_LATE = """
#include "check.h"
#include "toy.h"
#include <unistd.h>
int main(void) {
    ToyQueue *queue;
    ToyLog log = {(long[2]){0}, 2, 0};
    CHECK(toyQueueCreate(0, &queue) == TOY_OK);
    for (int i = 0; i < 3; i++)
        CHECK(toySum(queue, &i, 1, (ToyEffort){1, 2000}, &log) == TOY_OK);
    usleep(50000);
    CHECK(toyQueueWait(queue) == TOY_LOG_FULL && log.sums[1] == 1);
    CHECK(toyQueueWait(queue) == TOY_OK && toyQueueQuery(queue) == TOY_OK);
    return toyQueueDestroy(queue);
}
"""


@pytest.mark.parametrize("launch", ["", "hold = false\n"])
def test_an_error_that_the_shims_wait_cleared_reaches_the_program(tmp_path, server, launch):
    library = build_library(tmp_path / "libtoy.so", TOY / "toy.c")
    (tmp_path / "main.c").write_text(FAILS_LATE)
    main = build_program(
        tmp_path / "main", tmp_path / "main.c", library, f"-I{TOY}", f"-I{DRIVERS}"
    )
    port = tmp_path / "port.toml"
    port.write_text((TOY / "port.toml").read_text().replace("keep =", launch + "keep ="))
    shim = build_shim(name="toy", header=TOY / "toy.h", library=library, prefix="toy", port=port)
    assert "scheduling toy" in run(main, env=under(shim, XSCHED_VERBOSE="1")).stderr
    assert run(main, env=under(shim, XSCHED_VERBOSE="1", XSCHED_AUTO_XQUEUE="OFF")).stderr == ""


UNDER_AN_XQUEUE = """
import xsched
from queues import ToyCommand, ToyQueue
toy = ToyQueue()
with xsched.XQueue(toy, priority=5) as queue:
    for number in range(3):
        queue.submit(ToyCommand(toy, [number], 1, 100))
print(toy.sums())
"""


def test_a_python_xqueue_does_not_outrank_the_shim_beneath_it(tmp_path, server):
    library = build_library(tmp_path / "libtoy.so", TOY / "toy.c")
    shim = build_shim(
        name="toy", header=TOY / "toy.h", library=library, prefix="toy", port=TOY / "port.toml"
    )
    environment = under(shim, LD_LIBRARY_PATH=str(tmp_path))
    result = run(sys.executable, "-Bc", UNDER_AN_XQUEUE, cwd=TOY, env=environment, timeout=20)
    assert result.stdout == "[0, 1, 2]\n"
