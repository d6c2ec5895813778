"""Estimate a SCALE-Sim topology or an ONNX model, on one array or on a sweep of them.

Options that take numbers or dataflows take lists too, and every combination is tried. One array
gives a line for each layer, and a sweep gives a line for each array. Options override the config.

compute_cycles, utilization, stalls and the words to and from DRAM are SCALE-Sim's figures.
device_cycles and the bytes are those of a compiled program on the simulated device. That is
output-stationary, so the dataflows ws and is have none.

example:
  xsched systolic cycles resnet.csv --config scale.cfg
  xsched systolic cycles resnet.onnx --rows 8,16,32 --dataflow os,ws --bandwidth 10 --plot sweep.png
"""

import argparse
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import xsched_systolic_sim as systolic
from xsched_systolic_sim._text import write_files

from xsched import XschedError, print_table, printable
from xsched_systolic._plot import Plot
from xsched_systolic._sweep import Design, Row, sweep, total

MAX_DESIGNS = 100_000
MAX_LINES = 2_000_000
_DATAFLOWS = ("os", "ws", "is")
_BUFFERS = ("ifmap", "filter", "ofmap")
_BUFFER_OPTIONS = ("sram_kb", "ifmap_kb", "filter_kb", "ofmap_kb", "bandwidth")
_STDOUT = Path("-")


def _items(text: str) -> list[str]:
    """Split a list at commas or spaces, and drop what it repeats."""
    if items := list(dict.fromkeys(text.lower().replace(",", " ").split())):
        return items
    raise argparse.ArgumentTypeError("the list is empty")


def _numbers(text: str) -> list[int]:
    with contextlib.suppress(ValueError):
        if min(numbers := list(map(int, _items(text)))) > 0:
            return numbers
    raise argparse.ArgumentTypeError(f"expected positive whole numbers such as 8,16, not {text!r}")


def _dataflows(text: str) -> list[str]:
    if set(_items(text)) <= set(_DATAFLOWS):
        return _items(text)
    raise argparse.ArgumentTypeError(f"expected os, ws or is, or a list of them, not {text!r}")


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if name and size.isdecimal():
        return name.strip(), int(size)
    raise argparse.ArgumentTypeError(f"expected a name and a size such as batch=4, not {text!r}")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("network", metavar="NETWORK", type=Path, help="a topology, or a model that ends in .onnx")
    add("--config", metavar="FILE", type=Path, help="SCALE-Sim's: the array, buffers and bandwidth")
    add(
        "--dim",
        metavar="NAME=SIZE",
        type=_dimension,
        action="append",
        default=[],
        help="a size that an ONNX model leaves open; the batch is 1 unless given",
    )
    add = parser.add_argument_group("the array").add_argument
    add("--rows", metavar="R", type=_numbers, help="with only one of these two, arrays are square")
    add("--cols", metavar="C", type=_numbers)
    add("--dataflow", metavar="os|ws|is", type=_dataflows, help="default: the config's, or os")
    add("--depth", metavar="D", type=_numbers, help="the device's; default: the smaller of R and C")
    add("--data-bits", type=int, choices=(16, 32), default=16, help="the device's; default: 16")
    add = parser.add_argument_group("memory (any of these adds stalls and traffic)").add_argument
    add("--sram-kb", metavar="KB", type=_numbers, help="each of the three buffers; default: 64")
    for buffer, holds in zip(_BUFFERS, ("inputs", "weights", "outputs"), strict=True):
        add(f"--{buffer}-kb", metavar="KB", type=_numbers, help=f"the buffer of {holds}")
    add("--bandwidth", metavar="WORDS", type=_numbers, help="a cycle, from each buffer to DRAM")
    output = parser.add_argument_group("output")
    output.add_argument("--layers", action="store_true", help="in a sweep, a line for each layer")
    output.add_argument("--plot", metavar="FILE", type=Path, help="draw it, as .png, .svg or .pdf")
    add = output.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print an array of objects")
    add("--csv", metavar="FILE", type=Path, nargs="?", const=_STDOUT, help="print CSV, or save it")
    parser.set_defaults(action=run)


def _design(given: Row, base: systolic.Buffers | None, data_bits: int) -> Design:
    """Make the design of one value of each option. None stands for an option that wasn't given."""
    rows, cols = given["rows"] or given["cols"], given["cols"] or given["rows"]
    array = systolic.Array(rows, cols, given["depth"] or min(rows, cols), data_bits)
    changes = {}
    for buffer in _BUFFERS:
        changes[f"{buffer}_kb"] = given[f"{buffer}_kb"] or given["sram_kb"]
        changes[f"{buffer}_bandwidth"] = given["bandwidth"]
    if changes := {name: value for name, value in changes.items() if value}:
        base = dataclasses.replace(base or systolic.Buffers(), **changes)
    return Design(array, given["dataflow"] or "os", base)


def _designs(options: argparse.Namespace) -> list[Design]:
    names = ("rows", "cols", "depth", "dataflow", *_BUFFER_OPTIONS)
    configured, buffers = {}, None
    if options.config:
        configured = systolic.read_architecture(options.config)._asdict()
        buffers = systolic.read_buffers(options.config)
    elif not options.rows and not options.cols:
        raise XschedError("give the array's size: --rows and --cols, or --config")
    choices = [getattr(options, name) or [configured.get(name)] for name in names]
    if (count := math.prod(map(len, choices))) > MAX_DESIGNS:
        raise XschedError(f"a sweep has at most {MAX_DESIGNS:,} arrays, and this has {count:,}")
    return [
        _design(dict(zip(names, values, strict=True)), buffers, options.data_bits)
        for values in itertools.product(*choices)
    ]


def _read_network(options: argparse.Namespace) -> list[systolic.Product]:
    if options.network.suffix.lower() == ".onnx":
        return systolic.read_onnx(options.network, dict(options.dim))
    if options.dim:
        raise XschedError("--dim is for ONNX models, whose names end in .onnx")
    return systolic.read_topology(options.network)


def _check_outputs(options: argparse.Namespace) -> None:
    inputs = [path.resolve() for path in (options.network, options.config) if path]
    for path in filter(None, (options.csv, options.plot)):
        if path.resolve() in inputs or path.is_dir():
            what = "a folder" if path.is_dir() else "an input"
            raise XschedError(f"cannot write {path}: it is {what}")


@contextlib.contextmanager
def _progress_bar(steps: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal's stderr, and yield the function that moves it on."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("estimating", total=steps)
        yield lambda done: progress.advance(task, done)


def _fields(rows: Sequence[Row]) -> list[str]:
    """Return every field that some row has, in the order of the fullest row."""
    fullest = max(rows, key=len)
    return list(dict.fromkeys(itertools.chain(fullest, *rows)))


def _as_csv(rows: Sequence[Row]) -> str:
    def as_text(name: str) -> str:
        """A spreadsheet must not take a name for a formula."""
        return printable(f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name)

    with io.StringIO() as text:
        writer = csv.DictWriter(text, _fields(rows), lineterminator="\n")
        writer.writeheader()
        writer.writerows(r | {"name": as_text(r["name"])} if "name" in r else r for r in rows)
        return text.getvalue()


def _print(rows: Sequence[Row], settings: Sequence[str]) -> None:
    """Print those settings, and the figures that matter most."""
    present = _fields(rows)
    counted = ["count"] if any(row.get("count", 1) > 1 for row in rows) else []
    traffic = ["dram_read_bytes", "dram_write_bytes", "link_bytes"]
    if "stall_cycles" in present:
        traffic = ["stall_cycles", "total_cycles", *systolic.Traffic._fields[1:]]
    wanted = [*settings, "name", "m", "n", "k", *counted, "compute_cycles", "utilization"]
    columns = [name for name in (*wanted, *traffic, "cycles") if name in present]
    headings = {"cycles": "device_cycles", "ifmap_bandwidth": "bandwidth"}

    def cell(row: Row, column: str) -> Any:
        return f"{row[column]:.1%}" if column == "utilization" else row.get(column, "")

    lines = ([cell(row, column) for column in columns] for row in rows)
    print_table([headings.get(column, column) for column in columns], lines)


def _swept_settings(options: argparse.Namespace) -> list[str]:
    def is_swept(option: str) -> bool:
        return len(getattr(options, option) or ()) > 1

    sizes = [f"{name}_kb" for name in _BUFFERS if is_swept(f"{name}_kb") or is_swept("sram_kb")]
    depth = ["depth"] if is_swept("depth") else []
    bandwidth = ["ifmap_bandwidth"] if is_swept("bandwidth") else []
    return ["rows", "cols", *depth, "dataflow", *sizes, *bandwidth]


def run(options: argparse.Namespace) -> None:
    _check_outputs(options)
    plot = options.plot and Plot(options.plot, options.network.name)
    designs, products = _designs(options), _read_network(options)
    is_sweep = len(designs) > 1
    if options.layers and len(designs) * len(products) > MAX_LINES:
        raise XschedError(f"--layers gives at most {MAX_LINES:,} lines: sweep fewer arrays")

    totals: list[Row] = []
    rows: list[Row] = []
    with _progress_bar(len(designs) * len(products)) as advance:
        for design, layers in zip(designs, sweep(designs, products, advance), strict=True):
            settings = design.settings() if is_sweep else {}
            totals.append(settings | total(layers))
            by_layer = options.layers or not is_sweep
            rows += [settings | layer for layer in layers] if by_layer else totals[-1:]

    files = {}
    if plot:
        if is_sweep:
            plot.draw_sweep(totals)
        else:
            plot.draw_layers(rows)
        files[options.plot] = [plot.render()]
    if options.csv not in (None, _STDOUT):
        files[options.csv] = [_as_csv(rows).encode()]
    write_files(files)
    if options.json:
        print(json.dumps(rows, indent=1))
    elif options.csv == _STDOUT:
        sys.stdout.buffer.write(_as_csv(rows).encode())  # UTF-8, whatever the locale
    elif is_sweep:
        _print(rows, _swept_settings(options))
    else:
        _print([*rows, {"name": "total", **totals[0]}], settings=())
