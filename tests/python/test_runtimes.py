"""ONNX Runtime, OpenVINO and LiteRT, from their makers' wheels, on the CPU.

These need `pip install onnx onnxruntime openvino ai-edge-litert`, which `.[test-runtimes]` names.
TEST_PYTHON chooses another environment for the programs, as to try other versions.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import XSCHED, run, wait_until

pytestmark = pytest.mark.frameworks
CLIENTS = Path(__file__).with_name("clients.py")
# The calls that each way makes. One that is wrong makes one too.
WAYS = {
    "onnxruntime": {"run": 1, "run_with_iobinding": 1, "run_with_ort_values": 1, "run_async": 1},
    "openvino": {
        "call": 1,
        "infer": 1,
        "infer_new_request": 1,
        "start_async": 1,
        "set_callback": 1,
        "AsyncInferQueue": 5,
    },
    "litert": {"invoke": 1, "signature": 1, "run_by_index": 1, "run_by_name": 1},
}
WRONG = {
    "onnxruntime": ["wrong run", "wrong run_async"],
    "openvino": ["wrong infer", "wrong start_async"],
    "litert": ["wrong invoke"],
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from tests.python import models

    folder = tmp_path_factory.mktemp("models")
    models.write_onnx(folder / "net.onnx")
    models.write_litert(folder / "net.tflite")

    def command(runtime):
        model = folder / ("net.tflite" if runtime == "litert" else "net.onnx")
        return [os.environ.get("TEST_PYTHON", sys.executable), "-u", CLIENTS, runtime, model]

    return command


@pytest.fixture
def start(server, client, spawn):
    def start_client(runtime, *flags):
        return spawn(XSCHED, "run", *flags, "--", *client(runtime), stderr=subprocess.PIPE)

    return start_client


def ask(process, way):
    process.stdin.write(f"{way}\n")
    process.stdin.flush()


def answer(process):
    line = process.stdout.readline().strip()
    return answer(process) if line == "returned" else line


def await_idle(server, process, completed):
    def is_so():
        queues = server.queues(process.pid)
        are_idle = all(queue["state"] == "idle" for queue in queues)
        return are_idle and sum(queue["commands_completed"] for queue in queues) == completed

    wait_until(is_so, f"{completed} calls to have ended", timeout=20)


@pytest.mark.parametrize("runtime", WAYS)
def test_each_way_is_scheduled_once_and_gives_what_it_gives_bare(server, client, start, runtime):
    from tests.python.models import WEIGHTS

    ways = WAYS[runtime] | dict.fromkeys(WRONG[runtime], 1)
    bare = run(*client(runtime), input="\n".join(ways)).stdout.replace("returned\n", "").split("\n")
    right = np.tanh(np.tanh(np.linspace(-1, 1, 16) @ WEIGHTS) @ WEIGHTS)
    assert np.allclose(np.frombuffer(bytes.fromhex(bare[0]), "f"), right, atol=0.02)
    process, completed = start(runtime, "--priority=1"), 0
    for (way, calls), expected in zip(ways.items(), bare[:-1], strict=True):
        assert ("(" in expected or "'" in expected) == way.startswith("wrong"), expected
        ask(process, way)
        assert answer(process) == expected
        await_idle(server, process, completed := completed + calls)
    assert {(q["platform"], q["device"]) for q in server.queues(process.pid)} == {(runtime, "cpu")}
    assert "xsched" not in process.communicate()[1] and process.returncode == 0


@pytest.mark.parametrize("runtime", WAYS)
def test_each_way_is_held_until_its_turn(server, start, runtime):
    process, completed = start(runtime, "--priority=-256"), 0
    for way, calls in WAYS[runtime].items():
        ask(process, way)
        server.queue_of(process, state="waiting")
        if way == "run_async":
            assert process.stdout.readline() == "returned\n"
        assert sum(q["commands_completed"] for q in server.queues(process.pid)) == completed
        server.request("hint", pid=process.pid, hints={"priority": 0})
        bytes.fromhex(answer(process))
        await_idle(server, process, completed := completed + calls)
        server.request("hint", pid=process.pid, hints={"priority": -256})
    ask(process, next(iter(WAYS[runtime])))
    server.queue_of(process, state="waiting")
    process.send_signal(signal.SIGINT)
    assert answer(process) == "KeyboardInterrupt()"
    await_idle(server, process, completed)


@pytest.mark.parametrize("setting", ["NOTHING=1", "OWN_SPINNING=1", "XSCHED_AUTO_XQUEUE=OFF"])
def test_onnx_runtimes_spinning_is_limited_unless_the_program_says(server, client, setting):
    said = run(XSCHED, "run", "--", "env", setting, *client("onnxruntime"), input="spinning").stdout
    assert said.count("spin") == (setting == "NOTHING=1")


def test_a_program_may_end_while_openvino_works(server, client):
    result = run(XSCHED, "run", "--", *client("openvino"), input="left running\n" * 3)
    assert (result.stdout, result.stderr) == ("\n" * 3, "")
