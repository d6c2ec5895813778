"""The pages on policies and on operating: their commands run, and their tables are complete."""

import json
import os
import re

import pytest

from tests.faults.tenants import build
from tests.faults.wire import Wire
from tests.support import ROOT, run, xsched
from xsched import Decision, QueueView
from xsched._plugins import registry
from xsched._queues.hints import VARIABLES

POLICIES, OPERATING = (
    (ROOT / "docs" / name).read_text() for name in ("policies.md", "operating.md")
)


def commands_of(page):
    return re.findall(r"```sh\n(.*?)```", page, re.DOTALL)


@pytest.fixture
def shell(socket_path, tmp_path):
    """Runs a script beside the programs that the pages speak of. Two of them never end."""
    os.mkfifo(tmp_path / "silence")
    for name, source in {"serve": "silence", "train": "silence", "infer": "/dev/null"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nexec {build('opencl')} <> {source} > /dev/null\n")
        (tmp_path / name).chmod(0o755)
    cleanup = "trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT\n"
    return lambda *parts: run("bash", "-ec", "".join([cleanup, *parts]), cwd=tmp_path)


@pytest.mark.long
def test_the_commands_that_steer(shell):
    starting, *steering = commands_of(POLICIES)
    waiting = 'until [[ $(xsched server --status) == *" 2 queues"* ]]; do sleep 0.05; done\n'
    result = shell(starting, waiting, *steering, "xsched metrics")
    shares = re.findall(r"^xsched_queue_utilization_percent.* (\d+)$", result.stdout, re.MULTILINE)
    assert sorted(shares) == ["50", "75"]
    assert result.stderr == ""


@pytest.mark.long
def test_the_commands_that_operate(shell, tmp_path):
    result = shell(*commands_of(OPERATING))
    assert "policy PUP" in result.stdout
    assert f"{tmp_path}/bundle/" in (tmp_path / "xsched.env").read_text()
    assert "\nxsched_up 1\n" in (tmp_path / "xsched.prom").read_text()
    assert "traceEvents" in json.loads((tmp_path / "trace.json").read_text())


def test_no_name_is_left_out(server):
    with Wire(server.socket) as wire:
        wire.hello()
        wire.add()
        metrics = re.findall(r"# TYPE (\w+)", xsched("metrics").stdout)
    for page, names in [
        (POLICIES, [*registry.policies(), *VARIABLES, *Decision._fields, *QueueView._fields]),
        (OPERATING, [*VARIABLES.values(), *metrics, *server.request("status")["fallbacks"]]),
    ]:
        assert [name for name in names if f"`{name}`" not in page] == []
