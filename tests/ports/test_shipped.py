import sys
import tomllib

import pytest

from tests.ports.support import Port
from tests.support import ROOT, run, wait_until

PORTS = ROOT / "examples" / "ports"
NAMES = sorted(path.parent.name for path in PORTS.glob("*/port.toml"))
DEVICES = {"openvino": "openvino:CPU", "onnxruntime": "onnxruntime"}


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


@pytest.mark.parametrize("named", [False, True])
def test_python_goes_round_it_and_says_so(port, server, named):
    flags = ["--priority=-256", *(["--platform", port.name] * named)]
    result = run(*port.command(sys.executable, "-c", f"import {port.name}", flags=flags))
    assert result.stderr.count("nothing was scheduled") == 1
    assert run(*port.command(sys.executable, "-c", "pass", flags=flags[1:])).stderr == ""
