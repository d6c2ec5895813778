"""Other projects' programs, each of which needs 70% of the device, answer in turn."""

import os
import subprocess
import sys

import pytest

from benchmarks.vulkan_programs import llama_command
from tests.clients.support import MARKS
from tests.support import ROOT, XSCHED, run
from tests.swap.support import MIB, account_of
from tests.vulkan.support import VALIDATION, complaints

pytestmark = MARKS

TASK = [sys.executable, "-m", "benchmarks.vulkan_programs"]
COMMANDS = {
    "llama.cpp": lambda: llama_command(layers=8),
    "ncnn": lambda: [*TASK, "ncnn", 4, 256, 8],
    "wgpu": lambda: [*TASK, "wgpu", 512],
}
SWAPPING = (XSCHED, "run", "--platform=vulkan", "--swap", "--")
ANSWERS = 4


def answer(process):
    """An empty answer if the program has failed."""
    try:
        print("next", file=process.stdin, flush=True)
    except BrokenPipeError:
        return ""
    return process.stdout.readline()


@pytest.mark.parametrize("bar", [False, True], ids=["unmappable", "mappable"])
@pytest.mark.parametrize("name", COMMANDS)
def test_three_answer_in_turn_as_each_does_alone(
    name, bar, server, spawn, use_smallgpu, monkeypatch
):
    def start(*prefix):
        return spawn(*prefix, *COMMANDS[name](), cwd=ROOT, stderr=subprocess.PIPE)

    def end(process):
        errors = process.communicate()[1]
        assert process.returncode == 0 and "xsched: " not in errors, errors

    if bar:
        monkeypatch.setenv("SMALLGPU_BAR", "1")
    use_smallgpu(2048)
    measured = start(*SWAPPING)
    assert answer(measured)
    use_smallgpu(round(account_of(server, measured)["memory_bytes"] / 0.7 / MIB))
    end(measured)

    alone = start()
    expected = [answer(alone) for _ in range(ANSWERS)]
    assert all(expected)
    second = start()
    assert answer(second) != expected[0], "bare, the second should fail"
    second.kill()
    end(alone)

    jobs, answers = [], [[], [], []]
    for _ in range(ANSWERS):
        for number, own in enumerate(answers):
            jobs += [start(*SWAPPING)] if number == len(jobs) else []
            own.append(answer(jobs[number]))
    assert answers == [expected] * 3
    assert all(account_of(server, job)["swaps_in"] >= ANSWERS - 1 for job in jobs)
    for job in jobs:
        end(job)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_swap_before_every_submit_changes_nothing(name, server, use_smallgpu):
    use_smallgpu(2048)
    options = {"cwd": ROOT, "input": "next\n" * 2, "check": False}
    variables = os.environ | VALIDATION | {"XSCHED_VULKAN_SWAP": "always"}
    command = llama_command() if name == "llama.cpp" else COMMANDS[name]()
    bare, ours = (run(*prefix, *command, env=variables, **options) for prefix in ((), SWAPPING))

    def hashes(result):
        return [line for line in result.stdout.splitlines() if len(line) == 64]

    assert hashes(ours) == hashes(bare) != []
    assert complaints(ours.stdout + ours.stderr) <= complaints(bare.stdout + bare.stderr)
