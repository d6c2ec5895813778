"""`xsched systolic cycles` on many arrays, and its tables, CSV, progress bar and plots."""

import contextlib
import csv
import itertools
import json
import os
import pty
import subprocess

import pytest
from xsched_systolic_sim import Array

from tests.support import XSCHED


@pytest.fixture
def network(tmp_path):
    path = tmp_path / "network.csv"
    path.write_text("conv,20,20,3,3,8,24,1\n=$x^$(),50,40,30\nagain,50,40,30\n")
    return path


def table(output):
    headings, *lines = (line.split() for line in output.splitlines())
    return [dict(zip(headings, line, strict=False)) for line in lines]


def test_a_sweep_has_the_totals_of_each_combination(network, cli):
    options = ("--rows", "4,8", "--cols", "16, 2", "--dataflow", "OS,is", "--bandwidth", "1,9")
    totals = json.loads(cli("cycles", network, *options, "--sram-kb", 1, "--json")[1])
    designs = [(t["rows"], t["cols"], t["dataflow"], t["ofmap_bandwidth"]) for t in totals]
    assert designs == list(itertools.product([4, 8], [16, 2], ["os", "is"], [1, 9]))
    for (rows, cols, dataflow, bandwidth), total in zip(designs, totals, strict=True):
        one = ("--rows", rows, "--cols", cols, "--dataflow", dataflow, "--bandwidth", bandwidth)
        layers = json.loads(cli("cycles", network, *one, "--sram-kb", 1, "--json")[1])
        for name in ("compute_cycles", "stall_cycles", "total_cycles", "filter_dram_reads"):
            assert total[name] == sum(layer[name] for layer in layers)
        work = sum(layer["m"] * layer["n"] * layer["k"] for layer in layers)
        cell_cycles = rows * cols * (total["compute_cycles"] + 3)
        assert total["utilization"] == pytest.approx(work / cell_cycles)
        assert ("cycles" in total) == (dataflow == "os")


def test_tables_show_the_devices_own_cycles(network, cli):
    def device_cycles(size):
        array = Array(size, size, size, 16)
        return [array.cost(*shape).cycles for shape in [(324, 24, 72), *[(50, 40, 30)] * 2]]

    lines = cli("cycles", network, "--rows", 8)[1].splitlines()
    expected = ["device_cycles", *device_cycles(8), sum(device_cycles(8))]
    assert [line.split()[-1] for line in lines] == list(map(str, expected))
    rows = table(cli("cycles", network, "--rows", "8,16", "--dataflow", "os,ws")[1])
    assert [(row["cols"], row["dataflow"], row.get("device_cycles")) for row in rows] == [
        ("8", "os", str(sum(device_cycles(8)))),
        ("8", "ws", None),
        ("16", "os", str(sum(device_cycles(16)))),
        ("16", "ws", None),
    ]


def test_a_table_shows_the_settings_that_are_swept(network, cli):
    rows = table(cli("cycles", network, "--cols", 8, "--ifmap-kb", "1,4", "--bandwidth", "2,3")[1])
    assert list(rows[0])[:5] == ["rows", "cols", "dataflow", "ifmap_kb", "bandwidth"]
    assert [row["ifmap_kb"] + row["bandwidth"] for row in rows] == ["12", "13", "42", "43"]


def test_csv_has_the_fields_of_json_and_no_formula(network, cli, tmp_path):
    sweep = ("cycles", network, "--rows", "4,8", "--dataflow", "ws,os", "--layers")
    objects, (_, printed, errors) = json.loads(cli(*sweep, "--json")[1]), cli(*sweep, "--csv")
    rows = list(csv.DictReader(printed.splitlines()))
    assert (len(rows), errors) == (12, "")
    assert [row.pop("name") for row in rows[:3]] == ["conv", "'=$x^$()", "again"]
    assert rows[0]["cycles"] == ""
    assert rows[-1] == {name: str(value) for name, value in objects[-1].items()}
    assert cli(*sweep, "--csv", tmp_path / "out.csv")[1] == cli(*sweep)[1]
    assert (tmp_path / "out.csv").read_text() == printed


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        (("--rows", "4,8", "--dataflow", "os,ws"), ["8x8", "ws", "compute cycles"]),
        (("--rows", 8, "--sram-kb", 1, "--bandwidth", 1), ["=$x^$()", "stalled"]),
    ],
)
def test_plots(network, cli, tmp_path, options, texts):
    pytest.importorskip("matplotlib")
    assert cli("cycles", network, *options, "--plot", tmp_path / "plot.svg")[::2] == (0, "")
    for text in texts:
        assert f"<!-- {text} -->" in (tmp_path / "plot.svg").read_text()


def test_a_terminal_gets_a_progress_bar_beside_the_output(network):
    ours, theirs = pty.openpty()
    command = [XSCHED, "systolic", "cycles", network, "--rows", "4,8", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as run:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as terminal, contextlib.suppress(OSError):  # once it has ended
            while chunk := terminal.read(4096):
                shown += chunk
        assert len(json.load(run.stdout)) == 2
    assert b"100%" in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "give the array's size"),
        (("--rows", "8,9999"), "9999 x 9999 array of depth 9999 is too large"),
        (("--rows", 8, "--sram-kb", 2**31), "ifmap_kb must be a whole number from 1 to"),
        (("--rows", 8, "--plot", "plot.doc"), "end its name in .png"),
        (("--rows", 8, "--dim", "batch=2"), "--dim is for ONNX models"),
        (("--rows", 8, "--csv", "network.csv"), "it is an input"),
        ([f"--{o}={','.join(map(str, range(1, 50)))}" for o in ("rows", "cols", "depth")], "most"),
    ],
)
def test_bad_sweeps(network, cli, monkeypatch, options, cause):
    monkeypatch.chdir(network.parent)
    status, output, error = cli("cycles", network, *options)
    assert (status, output) == (1, "")
    assert cause in error
    assert network.read_text().startswith("conv,")


@pytest.mark.parametrize("option", ["--rows=8,x", "--rows=0", "--cols=,", "--dataflow=os,rs"])
def test_bad_lists(network, cli, capsys, option):
    with pytest.raises(SystemExit):
        cli("cycles", network, option)
    assert option.partition("=")[0] in capsys.readouterr().err
