"""Runs a case on the Verilog design, under Icarus Verilog."""

from __future__ import annotations

import dataclasses
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from xsched_systolic_sim._case import Case, Result, first_fault, strides_by_instruction
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath, read_dump, write_dump
from xsched_systolic_sim._text import write_files

RTL_FOLDER = Path(__file__).with_name("rtl")


def _run_tool(command: list[str], folder: Path) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        cure = "install Icarus Verilog (Debian: iverilog)"
        raise SystolicError(f"the rtl engine needs {command[0]}: {cure}") from None
    if done.returncode:
        raise SystolicError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def run_rtl(case: Case, *, vcd: StrPath | None = None) -> Result:
    """Run a case on the Verilog, and with `vcd`, save every signal's waveform in that file.

    The DRAM and the cycles are the Verilog's own. The other counters follow from the program.
    """
    if found := first_fault(case):
        raise SystolicError("instruction {}: {}".format(*found))
    parameters = {
        **{name.upper(): value for name, value in dataclasses.asdict(case.array).items()},
        "DRAM_WORDS": len(case.dram),
        "INSTRUCTIONS": len(case.instructions),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_dump(folder / "instruction_list.txt", case.instructions.astype(np.uint32))
        write_dump(folder / "stride_list.txt", strides_by_instruction(case).ravel())
        write_dump(folder / "data_list.txt", case.dram.astype(case.array.dtype))
        options = [f"-Ptestbench.{name}={value}" for name, value in parameters.items()]
        # The design has no delays of its own, and takes the test bench's time scale.
        paths = sorted(RTL_FOLDER.glob("*.v"), key=lambda path: (path.stem != "testbench", path))
        sources = list(map(str, paths))
        _run_tool(["iverilog", "-g2005", "-o", "design", *options, *sources], folder)
        output = _run_tool(["vvp", "-n", "design", *(["+vcd"] if vcd else [])], folder)
        cycles = re.search(r"^cycles (\d+)$", output, re.MULTILINE)
        if not cycles:
            raise SystolicError(f"the test bench failed: {output.strip()}")
        dram = read_dump(folder / "output_buf.txt", case.array.data_bits)
        if vcd:
            with (folder / "waves.vcd").open("rb") as waves:
                write_files({Path(vcd): waves})
    return Result(dram, dataclasses.replace(case.counters, cycles=int(cycles[1])))
