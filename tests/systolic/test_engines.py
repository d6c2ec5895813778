"""The simulator and the Verilog, against the NumPy oracle."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
from xsched_systolic_sim import (
    RTL_FOLDER,
    Array,
    Case,
    SystolicError,
    run_rtl,
    simulate,
    write_case,
)

from tests.support import ROOT, run
from tests.systolic.oracle import (
    DRAIN,
    GEMM,
    INPUT,
    LOAD,
    OUTPUT,
    STORE,
    WEIGHT,
    bare_layer,
    encode,
    interpret,
    random_array,
    random_case,
)


def check(engine, case):
    expected, cycles = interpret(case)
    dram, counters = engine(case)
    assert (dram == expected).all(), case.array
    assert counters.cycles == sum(cycles), case.array
    assert counters == case.counters


def test_the_simulator_on_random_programs(rng):
    for largest in [5] * 100 + [40] * 100:
        check(simulate, random_case(rng, random_array(rng, largest)))


def test_the_verilog_on_random_programs(rng, icarus):
    shapes = [Array(1, 1, 1, 16), Array(2, 19, 3, 32), Array(9, 1, 14, 16), Array(3, 16, 1, 16)]
    for array in shapes + [random_array(rng, 6) for _ in range(16)]:
        check(run_rtl, random_case(rng, array))


@pytest.mark.parametrize("engine", [simulate, run_rtl])
def test_an_empty_program_changes_nothing(engine, rng, icarus):
    check(engine, random_case(rng, Array(2, 2, 2, 16), length=0))


@pytest.mark.parametrize("engine", [simulate, run_rtl])
@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        (encode(0b0111), "unknown opcode 0111"),
        (encode(0), "unknown opcode 0000"),
        (encode(LOAD, OUTPUT), "LOAD cannot use buffer 3"),
        (encode(STORE, INPUT), "STORE cannot use buffer 1"),
        (encode(LOAD, INPUT, 51), "LOAD at address 51 reaches past"),
        (encode(LOAD, WEIGHT, 38), "LOAD at address 38 reaches past"),
        (encode(STORE, OUTPUT, 55), "STORE at address 55 reaches past"),
    ],
)
def test_a_fault_names_its_instruction(engine, instruction, cause):
    last_words = [encode(LOAD, INPUT, 50), encode(LOAD, WEIGHT, 37), encode(STORE, OUTPUT, 54)]
    program = np.array([*last_words, encode(GEMM), instruction, encode(DRAIN)], np.uint32)
    case = Case(Array(2, 3, 4, 16), [bare_layer(4, 8, 0, 6)], program, np.zeros(64, np.int16))
    with pytest.raises(SystolicError, match=f"instruction 4: {cause}"):
        engine(case)


def test_waveforms_show_each_cycle_and_each_cell(rng, icarus, cli, tmp_path):
    case = random_case(rng, Array(2, 3, 2, 16))
    write_case(tmp_path, case)
    run_case = ("run", tmp_path, "--out", tmp_path / "dump", "--vcd", tmp_path / "waves.vcd")
    assert cli(*run_case)[1].startswith(f"{case.counters.cycles} cycles")
    header, changes = (tmp_path / "waves.vcd").read_text().split("$enddefinitions")
    assert re.search(r"\$timescale\s+1ns", header)
    assert len(re.findall(r"\$var \w+ 16 \S+ sum ", header)) >= 2 * 3
    clock = re.search(r"\$var \w+ 1 (\S+) clock ", header)[1]
    assert changes.split("\n").count(f"1{clock}") == 1 + case.counters.cycles  # and the reset's
    assert "only the Verilog has waveforms" in cli(*run_case, "--engine", "sim")[2]


def test_a_missing_icarus_is_named(rng, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystolicError, match="install Icarus Verilog"):
        run_rtl(random_case(rng, Array(2, 2, 2, 16)))


def test_no_program_exceeds_the_peaks(rng):
    for _ in range(50):
        case = random_case(rng, random_array(rng, 40), length=1)
        cost, peaks = case.counters, case.array.peaks
        assert cost.operations <= peaks.operations_per_cycle * cost.cycles
        traffic = cost.dram_read_bytes + cost.dram_write_bytes
        assert traffic / cost.cycles <= peaks.dram_bytes_per_cycle * (1 + 1e-9)


@pytest.mark.parametrize("change", [{"rows": 0}, {"data_bits": 8}, {"cols": 2**30}, {"depth": 1.5}])
def test_impossible_arrays_are_refused(change):
    with pytest.raises(SystolicError):
        dataclasses.replace(Array(), **change)


@pytest.mark.models
def test_yosys_gives_the_size_in_the_docs():
    if not shutil.which("yosys"):
        pytest.skip("Yosys is not installed")
    script = "synth -flatten -top systolic_array; check -assert; stat"
    design = sorted(path for path in RTL_FOLDER.glob("*.v") if path.name != "testbench.v")
    statistics = run("yosys", "-p", script, *design).stdout.rpartition("Printing statistics")[2]
    assert "LATCH" not in statistics
    cells = int(re.search(r"Number of cells: +(\d+)", statistics)[1])
    stated = re.search(r"([\d,]+) cells", (ROOT / "docs" / "systolic.md").read_text())[1]
    assert cells == pytest.approx(int(stated.replace(",", "")), rel=0.1)
