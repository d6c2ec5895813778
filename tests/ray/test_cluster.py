"""Starts a real Ray cluster of two nodes in namespaces of its own, and runs tests inside it."""

import contextlib
import os
import re
import runpy
import select
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.frameworks
pytest.importorskip("ray")
pytest.importorskip("pyopencl")
TWO_NODES = ROOT / "examples" / "ray" / "two_nodes.py"
if obstacle := runpy.run_path(TWO_NODES)["why_not_isolated"]():
    pytest.skip(obstacle, allow_module_level=True)


@pytest.fixture(autouse=True)
def workers_that_other_tests_cannot_starve(monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")


@pytest.mark.timeout(600)
def test_everything_inside_the_cluster(monkeypatch):
    monkeypatch.setenv("RAY_health_check_period_ms", "300")  # to notice a lost node sooner
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    inside = Path(__file__).with_name("inside_cluster.py")
    tests = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", inside]
    output = run(sys.executable, TWO_NODES, *tests, cwd=ROOT, timeout=580).stdout
    assert f"\n{inside.read_text().count('def test_')} passed" in output, output


@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_command_in_the_docs():
    command = re.search(r"```sh\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)[1]
    output = run("sh", "-ec", f"exec {command}", cwd=ROOT, timeout=580).stdout
    assert re.findall(r"opencl, priority (\d)", output) == ["0", "1"]
    assert len(re.findall(r"(?m): [\d.]+ ms$", output)) == 3


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def test_the_cluster_ends_when_its_script_is_killed(spawn, socket_path):
    environment = os.environ | {"TMPDIR": str(socket_path.parent)}
    script = spawn(sys.executable, TWO_NODES, "sh", "-c", "echo ready; sleep 600", env=environment)
    assert script.stdout.readline() == "ready\n"
    handles = []
    for pid in descendants(script.pid):
        with contextlib.suppress(ProcessLookupError):
            handles.append(os.pidfd_open(pid))
    script.kill()
    assert len(handles) > 5
    for handle in handles:
        assert select.select([handle], [], [], 60)[0], "a process of the cluster lives on"
        os.close(handle)
