"""The commands and code in docs/roofline.md."""

import json
import re
import types

import pytest

from tests.support import ROOT, run
from xsched import plugin_manager

PAGE = (ROOT / "docs" / "roofline.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return lambda index: run("sh", "-ec", blocks("sh")[index], cwd=tmp_path).stdout


@pytest.mark.long
def test_the_first_command_prints_what_the_page_shows(shell, tmp_path):
    pytest.importorskip("matplotlib")
    assert [shell(0)] == blocks("text")
    assert (tmp_path / "layers.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.long
def test_the_simulated_devices(shell):
    bounds = dict(re.findall(r"(?m)^(\S+) +(compute|memory|link) +\d+ cycles", shell(1)))
    assert list(bounds) == ["conv1", "conv2", "conv3", "my-program", "matmul"]
    assert bounds["matmul"] == "compute"


@pytest.mark.long
def test_opencl_is_measured_and_the_json_is_as_described(shell):
    found = json.loads(shell(2))
    (saxpy,) = found["workloads"]
    assert list(found["compute"]) == ["scalar", "vector", "vector-ilp"]
    assert {"memory", "link"} <= found["bandwidth"].keys() <= {"cache", "memory", "link"}
    assert found["ridge"]["link"] == found["peak"] / found["bandwidth"]["link"]
    assert (saxpy["name"], list(saxpy["intensity"].values())) == ("saxpy", [2 / 12])
    assert saxpy["attainable"] == pytest.approx(
        min(found["peak"], *(found["bandwidth"][name] / 6 for name in saxpy["intensity"]))
    )
    described = PAGE[PAGE.index("## JSON") : PAGE.index("## From Python")]
    assert set(re.findall(r"`([a-z]+)`", described)) == {*found, *saxpy}


def test_from_python(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0], {})
    assert "<svg" in (tmp_path / "decode.svg").read_text()


def test_a_plugin_supplies_its_own(cli, measure):
    plugin = types.ModuleType("abacus")
    exec(blocks("python")[1], vars(plugin))
    plugin_manager().register(plugin)
    try:
        (work,) = measure("abacus", "--terms", 10)["workloads"]
        assert "under the abacus's ceilings" in cli("abacus", "--help")[1]
    finally:
        plugin_manager().unregister(plugin)
    assert (work["bound"], work["attainable"], work["efficiency"]) == ("link", 1.25, 0.8)
