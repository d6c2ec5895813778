"""Compile, run and estimate programs for the simulated systolic array.

example:
  xsched systolic compile my-matrices --out my-program
  xsched systolic run my-program --out dram.txt --engine rtl
  xsched systolic cycles resnet.csv --rows 32 --cols 32
  xsched systolic cycles resnet.onnx --rows 8,16,32 --dataflow os,ws --csv
"""

import argparse
import sys
import warnings
from pathlib import Path

import xsched_systolic_sim as systolic

from xsched import XschedError, warn
from xsched_systolic import _cycles

_COMPILE = """Compile input.csv and weights_0.csv, weights_1.csv ... for the array in params.json.
Writes instruction_list.txt, data_list.txt and a full params.json.

example:
  xsched systolic compile my-matrices --out my-program
"""
_RUN = """Run instruction_list.txt on data_list.txt, as params.json describes them, and dump DRAM.

example:
  xsched systolic run my-program --out dram.txt --engine rtl --vcd waves.vcd
"""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    compiling = actions.add_parser("compile", help="matrices to a program", description=_COMPILE)
    compiling.add_argument("case", metavar="CASE_DIR", type=Path)
    compiling.add_argument("--out", metavar="DIR", type=Path, required=True)
    compiling.set_defaults(action=_compile)

    running = actions.add_parser("run", help="a program to a dump of DRAM", description=_RUN)
    running.add_argument("case", metavar="CASE_DIR", type=Path)
    running.add_argument("--out", metavar="FILE", type=Path, required=True)
    running.add_argument(
        "--engine", choices=("sim", "rtl"), help="rtl is the Verilog (default: sim)"
    )
    running.add_argument(
        "--vcd", metavar="FILE", type=Path, help="run the Verilog, and save its waveforms"
    )
    running.set_defaults(action=_run)

    summary = "a network's cycles, stalls and traffic, on one array or many"
    _cycles.configure(actions.add_parser("cycles", help=summary, description=_cycles.__doc__))


def run(options: argparse.Namespace) -> int:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            options.action(options)
        except systolic.SystolicError as error:
            raise XschedError(error) from None
    for message in dict.fromkeys(str(warning.message) for warning in caught or ()):
        warn(f"warning: {message}")
    return 0


def _compile(options: argparse.Namespace) -> None:
    case = systolic.compile_folder(options.case)
    systolic.write_case(options.out, case)
    print(f"{len(case.instructions)} instructions, {len(case.dram)} words of DRAM")


def _run(options: argparse.Namespace) -> None:
    if options.vcd and options.engine == "sim":
        raise XschedError("only the Verilog has waveforms: use --vcd with --engine rtl")
    if options.vcd and options.vcd.resolve() == options.out.resolve():
        raise XschedError("--vcd and --out name the same file")
    case = systolic.read_case(options.case)
    if options.vcd or options.engine == "rtl":
        dram, cost = systolic.run_rtl(case, vcd=options.vcd)
    else:
        dram, cost = systolic.simulate(case)
    systolic.write_dump(options.out, dram)
    print(
        f"{cost.cycles} cycles, {cost.operations} operations, "
        f"{cost.dram_read_bytes} bytes read from DRAM and {cost.dram_write_bytes} written",
        file=sys.stdout if options.out.is_file() else sys.stderr,  # not into a piped dump
    )
