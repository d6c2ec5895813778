"""GEMMCompiler's cases and SCALE-Sim's cycle counts."""

import csv
import json
import shutil

import numpy as np
import pytest
from xsched_systolic_sim import Context, Queue, compile_conv2d, read_case, read_dump

CASES = ["conv3x3", "demo_3x6", "mlp3", "signed_wrap"]


@pytest.fixture(params=CASES)
def folder(request, reference_dir):
    return reference_dir / "systolic" / "cases" / request.param


def matrix(path):
    return np.loadtxt(path, int, delimiter=",", ndmin=2)


def test_the_compiler_writes_the_same_files(folder, cli, tmp_path):
    params = json.loads((folder / "params.json").read_text())
    given = {key: params[key] for key in ("rows", "cols", "depth", "data_bits", "dram_words")}
    (tmp_path / "params.json").write_text(json.dumps(given))
    for path in folder.glob("*.csv"):
        shutil.copy(path, tmp_path)
    status, _, errors = cli("compile", tmp_path, "--out", tmp_path / "out")
    assert status == 0
    assert "overflows 16 bits" in errors or folder.name != "signed_wrap"
    for name in ("instruction_list.txt", "data_list.txt"):
        assert (tmp_path / "out" / name).read_bytes() == (folder / name).read_bytes()
    assert json.loads((tmp_path / "out" / "params.json").read_text())["layers"] == params["layers"]
    assert cli("run", tmp_path / "out", "--out", tmp_path / "dump")[0] == 0
    assert (read_dump(tmp_path / "dump", 16) == read_dump(folder / "output_buf.txt", 16)).all()


@pytest.mark.parametrize("engine", ["sim", "rtl"])
def test_each_engine_gives_the_dump(folder, engine, cli, tmp_path, icarus):
    status, output, _ = cli("run", folder, "--out", tmp_path / "dump", "--engine", engine)
    expected = (folder / "output_buf.txt").read_text().splitlines()
    assert status == 0
    assert (tmp_path / "dump").read_text().split() == [w for w in expected if "//" not in w]
    cycles = json.loads((folder / "params.json").read_text())["rtl_cycles"]
    assert output.startswith(f"{cycles or read_case(folder).counters.cycles} cycles")


def test_the_shared_device_gives_the_output(folder):
    case = read_case(folder)
    dram, _ = Queue(Context(case.array)).run(case)
    assert (case.layers[-1].output(dram) == matrix(folder / "expected_output.csv")).all()


def test_im2col_has_the_same_layout(reference_dir):
    folder = reference_dir / "systolic" / "cases" / "conv3x3"
    expected = read_case(folder)
    image = matrix(folder / "image.csv").reshape(1, 2, 7, 9)
    filters = matrix(folder / "weights_0.csv").reshape(5, 2, 3, 3)
    case = compile_conv2d(expected.array, image, filters, dram_words=len(expected.dram))
    assert (case.dram == expected.dram).all()
    assert (case.instructions == expected.instructions).all()


def test_every_scalesim_row_is_exact(reference_dir, cli, tmp_path):
    with (reference_dir / "systolic" / "scalesim_cycles.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    conv = ["ifmap_h", "ifmap_w", "filter_h", "filter_w", "channels", "filters", "stride"]
    for row in rows:
        keys = conv if row["kind"] == "conv" else ["m", "n", "k"]
        topology = tmp_path / "topology.csv"
        topology.write_text(f"Layer,{','.join(keys)},\nL,{','.join(row[k] for k in keys)},\n")
        _, output, _ = cli(
            "cycles", topology, "--rows", row["rows"], "--cols", row["cols"], "--json"
        )
        (layer,) = json.loads(output)
        for key in ("m", "n", "k", "compute_cycles"):
            assert layer[key] == int(row[key])
