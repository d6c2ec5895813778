"""Compile, run and estimate programs for the simulated systolic array.

example:
  xsched systolic compile my-matrices --out my-program
  xsched systolic run my-program --out dram.txt --engine rtl
  xsched systolic cycles resnet.csv --rows 32 --cols 32
"""

import argparse
import dataclasses
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import xsched_systolic_sim as systolic

from xsched import XschedError, print_table, warn

_COMPILE = """Compile input.csv and weights_0.csv, weights_1.csv ... for the array in params.json.
Writes instruction_list.txt, data_list.txt and a full params.json.

example:
  xsched systolic compile my-matrices --out my-program
"""
_RUN = """Run instruction_list.txt on data_list.txt, as params.json describes them, and dump DRAM.

example:
  xsched systolic run my-program --out dram.txt --engine rtl
"""
_CYCLES = """Estimate each layer of a SCALE-Sim topology.

compute_cycles and utilization follow SCALE-Sim, which counts no load or store time. The other
figures are those of a compiled program on the simulated device, which is output-stationary, so
the dataflows ws and is have none.

example:
  xsched systolic cycles resnet.csv --config scale.cfg --json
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
        "--engine", choices=("sim", "rtl"), default="sim", help="rtl is the Verilog (default: sim)"
    )
    running.set_defaults(action=_run)

    cycles = actions.add_parser("cycles", help="a topology's cycles", description=_CYCLES)
    cycles.add_argument("topology", metavar="TOPOLOGY.csv", type=Path)
    cycles.add_argument("--rows", metavar="R", type=int)
    cycles.add_argument("--cols", metavar="C", type=int)
    cycles.add_argument(
        "--config", metavar="FILE", type=Path, help="gives the rows, columns and dataflow"
    )
    cycles.add_argument(
        "--dataflow", choices=("os", "ws", "is"), help="default: the config's, or os"
    )
    cycles.add_argument("--depth", metavar="D", type=int, help="default: the smaller of R and C")
    cycles.add_argument("--data-bits", type=int, choices=(16, 32), default=16, help="default: 16")
    cycles.add_argument("--json", action="store_true", help="print an array of objects")
    cycles.set_defaults(action=_cycles)


def run(options: argparse.Namespace) -> int:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            options.action(options)
        except systolic.SystolicError as error:
            raise XschedError(error) from None
    for warning in caught or ():
        warn(f"warning: {warning.message}")
    return 0


def _compile(options: argparse.Namespace) -> None:
    case = systolic.compile_folder(options.case)
    systolic.write_case(options.out, case)
    print(f"{len(case.instructions)} instructions, {len(case.dram)} words of DRAM")


def _run(options: argparse.Namespace) -> None:
    engine = systolic.run_rtl if options.engine == "rtl" else systolic.simulate
    dram, cost = engine(systolic.read_case(options.case))
    systolic.write_dump(options.out, dram)
    print(
        f"{cost.cycles} cycles, {cost.operations} operations, "
        f"{cost.dram_read_bytes} bytes read from DRAM and {cost.dram_write_bytes} written",
        file=sys.stdout if options.out.is_file() else sys.stderr,  # not into a piped dump
    )


def _choose_array(options: argparse.Namespace) -> tuple[systolic.Array, str]:
    rows, cols, dataflow = options.rows, options.cols, "os"
    if options.config and rows is None and cols is None:
        rows, cols, dataflow = systolic.read_architecture(options.config)
    elif options.config or rows is None or cols is None:
        raise XschedError("give either --rows and --cols, or --config")
    depth = min(rows, cols) if options.depth is None else options.depth
    return systolic.Array(rows, cols, depth, options.data_bits), options.dataflow or dataflow


def _estimate(array: systolic.Array, dataflow: str, product: systolic.Product) -> dict[str, Any]:
    return {
        **product._asdict(),
        "compute_cycles": product.compute_cycles(array.rows, array.cols, dataflow),
        "utilization": product.utilization(array.rows, array.cols, dataflow),
        **(dataclasses.asdict(array.cost(*product[1:])) if dataflow == "os" else {}),
    }


def _cycles(options: argparse.Namespace) -> None:
    array, dataflow = _choose_array(options)
    layers = [
        _estimate(array, dataflow, product) for product in systolic.read_topology(options.topology)
    ]
    if options.json:
        print(json.dumps(layers, indent=1))
        return
    traffic = ("dram_read_bytes", "dram_write_bytes", "link_bytes") if dataflow == "os" else ()
    columns = ("name", "m", "n", "k", "compute_cycles", "utilization", *traffic)
    total = {name: sum(layer[name] for layer in layers) for name in ("compute_cycles", *traffic)}
    rows = [layer | {"utilization": f"{layer['utilization']:.1%}"} for layer in layers]
    rows.append({"name": "total", **total})
    print_table(columns, ([row.get(column, "") for column in columns] for row in rows))
