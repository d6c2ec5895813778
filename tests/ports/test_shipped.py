import re
import sys
import tomllib

import pytest

from tests.ports.support import Port
from tests.support import ROOT, run, wait_until

PORTS = ROOT / "examples" / "ports"
NAMES = sorted(path.parent.name for path in PORTS.glob("*/port.toml"))
DEVICES = {"openvino": "cpu", "onnxruntime": "onnxruntime"}


@pytest.mark.parametrize("name", NAMES)
def test_it_is_under_30_lines_with_no_c(name):
    (file,) = (PORTS / name).iterdir()
    assert len(file.read_text().splitlines()) < 30
    assert "include" not in tomllib.loads(file.read_text())


@pytest.fixture(scope="module", params=[pytest.param(n, marks=pytest.mark.clients) for n in NAMES])
def port(request, tmp_path_factory):
    return Port(request.param, tmp_path_factory.mktemp(request.param))


def completed(server, port):
    queues = server.request("names")["queues"]
    return sum(queue["commands_completed"] for queue in queues if queue["platform"] == port.name)


def test_its_output_is_the_same_as_bare(port, server):
    bare, scheduled = (run(*port.loop(16, 6, 0, flags=flags)) for flags in (None, []))
    assert len(set(sums := bare.stdout.split()[2::3])) == 1
    assert (scheduled.stdout.split()[2::3], scheduled.stderr) == (sums, "")
    wait_until(lambda: completed(server, port) == 6)


def test_its_errors_are_the_same_as_bare(port, server):
    bare, scheduled = (run(*port.loop(4000, flags=flags)) for flags in (None, []))
    assert (scheduled.stdout, scheduled.stderr) == (bare.stdout, "")
    assert {"openvino": "second start: -8", "onnxruntime": "a wrong name: 2"}[
        port.name
    ] in bare.stdout


def test_it_is_held_until_its_turn(port, server, spawn):
    process = spawn(*port.loop(16, 2, 0, flags=["--priority=-256"]))
    server.queue_of(process, device=DEVICES[port.name], preemptions=1, commands_completed=0)
    server.kill()
    assert len(process.stdout.readlines()) == 2


def test_python_is_scheduled_once_beside_it(port, server):
    way = {"openvino": "infer", "onnxruntime": "run"}[port.name]
    client = [sys.executable, ROOT / "tests/python/clients.py", port.name, port.model]
    result = run(*port.command(*client, flags=["--verbose"]), input=way)
    assert re.findall(r"xsched: (\S+ \S+)", result.stderr) == [f"scheduling {port.name}-python"]
