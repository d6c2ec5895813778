"""The array's roofline, in modelled cycles, from its own peaks and counters."""

import argparse
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import xsched_systolic_sim as systolic

from xsched import Meter, XschedError, warn
from xsched.roofline import Roofline, Workload

__all__ = ["roofline"]


def roofline(array: systolic.Array, runs: Mapping[str, systolic.Counters]) -> Roofline:
    """Places named counters, such as `Array.cost`, `Queue.stats()` or a PyTorch report's."""
    return _roofline(array, [_workload(name, counters) for name, counters in runs.items()])


def _roofline(array: systolic.Array, workloads: list[Workload]) -> Roofline:
    peaks = array.peaks
    return Roofline(
        f"systolic array, {array.rows} x {array.cols} x {array.depth}, {array.data_bits}-bit",
        compute={"matrix": peaks.operations_per_cycle},
        bandwidth={"memory": peaks.dram_bytes_per_cycle, "link": peaks.link_bytes_per_cycle},
        workloads=workloads,
        unit="cycle",
    )


def _workload(name: str, cost: systolic.Counters) -> Workload:
    traffic = {"memory": cost.dram_read_bytes + cost.dram_write_bytes, "link": cost.link_bytes}
    return Workload(name, cost.operations, traffic, cost.cycles + cost.link_cycles)


def _layer(text: str) -> systolic.Product:
    found = re.fullmatch(r"[,x× ]+".join([r"(\d{1,12})"] * 3), text.strip().lower())  # noqa: RUF001
    if not found or not all(sizes := [int(size) for size in found.groups()]):
        raise argparse.ArgumentTypeError(f"give three sizes above 0, as in 64,128,32, not {text!r}")
    return systolic.Product("x".join(map(str, sizes)), *sizes)


class SystolicMeter(Meter):
    """Place layers, SCALE-Sim topologies and runs under the systolic array's ceilings.

    A layer's matrices each cross the host link once, and its operations include those on padding.
    The array is the one that the options describe, else the case's, else 32 x 32 x 32 at 32 bits.

    example:
      xsched roofline --platform systolic --layer 1024,1024,1024 --layer 1,1024,1024
    """

    def configure(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("the array").add_argument
        add("--rows", type=int, metavar="R")
        add("--cols", type=int, metavar="C")
        add("--config", type=Path, metavar="FILE", help="SCALE-Sim's; gives the rows and columns")
        add("--depth", type=int, metavar="D", help="default: the smaller of R and C")
        add("--data-bits", type=int, choices=(16, 32))
        group = parser.add_argument_group("workloads, each of which may be repeated")
        for flag, kind, metavar, text in (
            ("--layer", _layer, "M,N,K", "an (M x K) by (K x N) product"),
            ("--topology", Path, "FILE.csv", "each layer of a SCALE-Sim topology"),
            ("--run", Path, "CASE_DIR", "a compiled program, which is run on the device"),
        ):
            group.add_argument(
                flag, type=kind, action="append", default=[], metavar=metavar, help=text
            )

    def measure(self, options: argparse.Namespace) -> Roofline:
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                cases = {str(folder): systolic.read_case(folder) for folder in options.run}
                array = _choose_array(options, [case.array for case in cases.values()])
                layers = list(options.layer)
                for topology in options.topology:
                    layers += systolic.read_topology(topology)
            for warning in caught or ():
                warn(f"warning: {warning.message}")
            workloads = [_workload(name, array.cost(*sizes)) for name, *sizes in layers]
            for name, case in cases.items():
                with systolic.Context(array) as context:
                    workloads.append(_workload(name, systolic.Queue(context).run(case).counters))
        except systolic.SystolicError as error:
            raise XschedError(error) from None
        return _roofline(array, workloads)


def _choose_array(options: argparse.Namespace, of_cases: list[systolic.Array]) -> systolic.Array:
    usual = of_cases[0] if of_cases else systolic.Array()
    rows, cols = options.rows, options.cols
    if options.config:
        if (rows, cols) != (None, None):
            raise XschedError("give either --rows and --cols, or --config")
        rows, cols = systolic.read_config(options.config)
    rows, cols = (usual.rows if rows is None else rows), (usual.cols if cols is None else cols)
    depth = usual.depth if of_cases else min(rows, cols)
    depth = depth if options.depth is None else options.depth
    return systolic.Array(rows, cols, depth, options.data_bits or usual.data_bits)
