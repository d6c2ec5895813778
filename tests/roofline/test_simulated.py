"""The simulated devices' rooflines, against figures worked out from their descriptions."""

import pytest
from xsched_systolic_sim import read_case

from tests.support import ROOT, xsched

EXAMPLES = ROOT / "examples"
SMALL = ["--rows", 4, "--cols", 8, "--depth", 4, "--data-bits", 16]


def test_a_layer(measure):
    found = measure("systolic", *SMALL, "--layer", "4x8x4")
    (layer,) = found["workloads"]
    assert (found["unit"], found["peak"], found["bandwidth"]["link"]) == ("cycle", 2 * 4 * 8, 16)
    assert layer["operations"] == 2 * 4 * 8 * 4
    assert layer["traffic"] == dict.fromkeys(["memory", "link"], 2 * (4 * 4 + 4 * 8 + 4 * 8))
    assert found["bandwidth"]["memory"] == 2 * 4 * 8 / (4 + 4 + 3)  # that of a LOAD of weights
    assert layer["bound"] == "memory"
    assert layer["throughput"] == layer["operations"] / layer["latency"]


def test_each_bound_occurs_and_nothing_passes_its_ceiling(measure):
    found = measure("systolic", "--layer=2048,2048,2048", "--layer=1,2048,2048")["workloads"]
    found += measure("systolic", *SMALL, "--layer=4096,4096,4096")["workloads"]
    assert [layer["bound"] for layer in found] == ["compute", "link", "memory"]
    assert all(0 < layer["efficiency"] <= 1 for layer in found)


def test_a_topology_is_its_layers_and_their_names_stay_text(tmp_path, cli, measure):
    (topology := tmp_path / "net.csv").write_text("Layer,M,N,K\nfirst,9,70,33\n\x1b[2J,1,2,3\n")
    first, _ = measure("systolic", "--topology", topology)["workloads"]
    assert [first | {"name": "9x70x33"}] == measure("systolic", "--layer", "9,70,33")["workloads"]
    assert r"\x1b[2J " in cli("systolic", "--topology", topology)[1]


def test_a_run_on_the_array_counts_what_its_layers_cost(tmp_path, measure):
    xsched("systolic", "compile", EXAMPLES / "systolic" / "two_layers", "--out", tmp_path)
    case = read_case(tmp_path)
    found = measure("systolic", "--run", tmp_path)
    (run,) = found["workloads"]
    assert found["peak"] == 2 * case.array.rows * case.array.cols
    assert run["operations"] == sum(2 * x.m_pad * x.n_pad * x.k_pad for x in case.layers)
    assert run["traffic"]["link"] > 0
    assert run["latency"] > case.counters.cycles


def test_runs_on_the_npu(tmp_path, measure):
    for name, arguments in (("matmul", ["--", "--size=128", "--columns=2"]), ("vector_scale", [])):
        design = EXAMPLES / "npu" / name / "design.py"
        xsched("npu", "build", design, "--out", tmp_path / name, *arguments)
    runs = ["--run", tmp_path / "matmul", "--run", tmp_path / "vector_scale"]
    found = measure("npu", *runs, "--arithmetic", "INT16")
    matmul, scale = found["workloads"]
    assert found["compute"] == {"scalar": 8, "int16": 1024, "bfloat16": 2048, "int8": 4096}
    assert found["peak"] == 1024
    assert matmul["operations"] == 2 * 128**3
    assert matmul["traffic"]["link"] >= (2 + 2 + 4) * 128**2
    assert scale["bound"] == "link"
    assert 0 < scale["efficiency"] < matmul["efficiency"] <= 1


def test_the_npu_s_generations(measure):
    peaks = [measure("npu", "--device", name)["peak"] for name in ("npu1", "NPU2")]
    assert peaks == [16 * 2 * 256, 32 * 2 * 512]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["systolic", "--layer", "1,2"], "three sizes"),
        (["systolic", "--layer", "1,0,2"], "three sizes"),
        (["systolic", "--rows", 0], "rows"),
        (["systolic", "--rows", 4, "--config", "array.cfg"], "either --rows"),
        (["systolic", "--topology", "missing.csv"], "missing.csv"),
        (["systolic", "--topology", "insts.txt"], "insts.txt"),
        (["systolic", "--run", "."], "params.json"),
        (["npu", "--run", "missing"], "xsched npu build"),
        (["npu", "--run", "."], "xclbin"),
    ],
)
def test_a_mistake_is_refused(arguments, cause, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("final.xclbin", "insts.txt"):
        (tmp_path / name).write_text("nonsense\n")
    assert cause in refusal(*arguments)
