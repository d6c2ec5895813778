"""cases.c gives what it gives bare, however it is held, cut or parked."""

import functools
import os
import re
import subprocess

import pytest

from tests.clients.support import FETCHED
from tests.support import XSCHED, run, xsched
from tests.vulkan.support import VALIDATION, complaints, driver

ALWAYS = {"XSCHED_VULKAN_CUT": "always"}
SCHEDULED = (XSCHED, "run", "--platform=vulkan")


@functools.cache
def bare(cases, *variables):
    return run(cases, env=os.environ | dict(variables)).stdout


def checksums(output):
    return re.findall(r"(?m)^\w+ [0-9a-f]{8}$", output)


def queues_of(server, process):
    return [queue for queue in server.request("names")["queues"] if queue["pid"] == process.pid]


def talk(process, server, on_blocked=lambda: None):
    """Suspends it where it says, and returns the rest of its output."""
    lines = []
    for line in process.stdout:
        if line in ("hold\n", "release\n"):
            xsched("suspend" if line == "hold\n" else "resume", "--pid", process.pid)
        elif line == "blocked\n":
            on_blocked()
        else:
            lines.append(line)
            continue
        print(file=process.stdin, flush=True)
    assert process.wait() == 0, "".join(lines)
    return "".join(lines)


@pytest.mark.parametrize(
    ("driver", "level", "cut"),
    [
        pytest.param("lavapipe", 1, "auto", marks=pytest.mark.long),
        pytest.param("lavapipe", 3, "auto", marks=pytest.mark.long),
        pytest.param("lavapipe", 2, "always", marks=pytest.mark.long),
        pytest.param("gpulike", 2, "auto", marks=pytest.mark.long),
        ("gpulike", 2, "always"),
    ],
)
@pytest.mark.long
def test_held_and_beside_an_urgent_program_with_nothing_new_from_validation(
    server, spawn, cases, vktask, drivers, driver, level, cut
):
    variables = drivers[driver] | VALIDATION
    environment = os.environ | variables | {"XSCHED_VULKAN_CUT": cut, "CASES_TALK": "1"}
    urgent = (*SCHEDULED, "--priority=1", "--", vktask, 2, 64, 100, 1000, "p")
    assert spawn(*urgent, env=os.environ | drivers[driver]).stdout.readline() == "ready\n"
    process = spawn(*SCHEDULED, f"--level={level}", "--", cases, env=environment)
    output, expected = talk(process, server), bare(cases, *variables.items())
    assert checksums(output) == checksums(expected) != []
    assert complaints(output) <= complaints(expected), output
    queues = queues_of(server, process)
    assert len(queues) == (2 if driver == "gpulike" else 1)
    assert bool(sum(queue["launches_sliced"] for queue in queues)) == (level == 2)


@pytest.mark.parametrize(
    "variables", [pytest.param({}, marks=pytest.mark.long), ALWAYS], ids=["auto", "always"]
)
def test_alone(server, cases, variables):
    seeds = {"CASES_SEEDS": "200"}
    result = run(*SCHEDULED, "--", cases, env=os.environ | variables | seeds)
    assert (result.stdout, result.stderr) == (bare(cases, *seeds.items()), "")
    (queue,) = server.request("names")["queues"]
    assert queue["launches_sliced"] > 2000 if variables else queue["launches_sliced"] == 0


def test_a_command_that_is_newer_than_our_headers_gets_its_arguments(server, cases, drivers):
    environment = os.environ | ALWAYS | drivers["gpulike"]
    expected = run(cases, "newer_command", env=environment).stdout
    assert expected != run(cases, "newer_command").stdout
    assert run(*SCHEDULED, "--", cases, "newer_command", env=environment).stdout == expected


def test_validation_is_really_there(cases):
    leaks = run(
        cases, "exit_with_held_work", env=os.environ | VALIDATION | {"VK_LOADER_DEBUG": "layer"}
    )
    assert re.search("Insert.*VK_LAYER_KHRONOS_validation", leaks.stderr)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("render_pass", "its buffer has vkCmdBeginRendering"),
        ("newer_command", "its buffer has vkCmdFillTEST"),
        ("queries", "it is inside a query"),
        ("submit_with_extension", "its submit has an extension"),
    ],
)
def test_what_runs_whole_says_why(server, cases, drivers, case, reason):
    run(*SCHEDULED, "--", cases, case, env=os.environ | ALWAYS | drivers["gpulike"])
    assert [queue["why_whole"] for queue in server.request("names")["queues"]] == [reason]


def test_a_long_dispatch_is_cut_only_while_a_more_urgent_queue_exists(server, start, cases):
    def pieces():
        process = subprocess.Popen([*SCHEDULED, "--level=2", "--", cases, "long_dispatch"])
        assert process.wait() == 0
        return queues_of(server, process)[0]["launches_sliced"]

    assert pieces() == 0
    server.queue_of(start("opencl", "--priority=1"))
    assert pieces() > 4


def test_work_that_waits_for_the_host_holds_nobody_back(server, spawn, start, cases):
    environment = os.environ | {"CASES_TALK": "1"}
    process = spawn(*SCHEDULED, "--priority=1", "--", cases, "wait_before_signal", env=environment)
    assert checksums(talk(process, server, lambda: start("opencl").do("batch")))


@pytest.mark.parametrize("variables", [{}, ALWAYS], ids=["auto", "always"])
def test_a_program_may_exit_with_work_held(server, spawn, cases, variables):
    environment = os.environ | variables | {"CASES_TALK": "1"}
    assert (
        talk(spawn(*SCHEDULED, "--", cases, "exit_with_held_work", env=environment), server) == ""
    )


def test_a_held_submit_that_fails_ends_the_waits_and_is_reported(server, spawn, cases, drivers):
    environment = os.environ | drivers["gpulike"] | {"CASES_TALK": "1"}
    process = spawn(
        *SCHEDULED, "--", cases, "failed_submit", env=environment, stderr=subprocess.PIPE
    )
    talk(process, server)
    assert process.stderr.read() == "xsched: a held submit failed with VkResult -2\n"


@pytest.mark.long
@pytest.mark.parametrize(("is_held", "cut"), [(False, "auto"), (True, "auto"), (True, "always")])
def test_on_swiftshader(server, spawn, cases, vktask, is_held, cut):
    variables = driver(FETCHED / "swiftshader/usr/lib/chromium/vk_swiftshader_icd.json")
    environment = os.environ | variables | {"XSCHED_VULKAN_CUT": cut}
    if is_held:
        urgent = (*SCHEDULED, "--priority=1", "--", vktask, 2, 64, 100, 1000, "p")
        assert spawn(*urgent, env=os.environ | variables).stdout.readline() == "ready\n"
        environment["CASES_TALK"] = "1"
    process = spawn(*SCHEDULED, "--", cases, env=environment)
    assert checksums(talk(process, server)) == checksums(bare(cases, *variables.items())) != []
    assert sum(queue["commands_completed"] for queue in queues_of(server, process))
