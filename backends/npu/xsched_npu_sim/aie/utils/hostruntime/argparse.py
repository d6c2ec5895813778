"""The options that design scripts and host scripts share."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import Any

from xsched_npu_sim.aie.iron.device import Device, from_name

__all__ = [
    "add_benchmark_args",
    "add_compile_args",
    "add_runtime_args",
    "add_trace_arg",
    "device_from_args",
]

DEFAULT_DEV_CHOICES = ("npu", "npu2")


def add_compile_args(
    parser: ArgumentParser,
    *,
    with_dev: bool = True,
    dev_choices: Sequence[str] = DEFAULT_DEV_CHOICES,
    default_dev: str | None = None,
    short_dev: str | None = "-d",
    with_elf: bool = False,
    with_full_elf: bool = False,
    with_pdi: bool = False,
    with_emit_mlir: bool = False,
) -> None:
    """Add the options of `run_design_cli`."""
    add = parser.add_argument
    if with_dev:
        flags = filter(None, (short_dev, "--dev"))
        add(*flags, choices=dev_choices, default=default_dev, help="the generation of NPU")
    if with_emit_mlir:
        add("--emit-mlir", action="store_true", help="print the design, and do not run it")
    files = {
        "xclbin": True,
        "insts": True,
        "elf": with_elf,
        "full-elf": with_full_elf,
        "pdi": with_pdi,
    }
    for name, is_offered in files.items():
        if is_offered:
            add(f"--{name}-path", metavar="FILE", help="write this file, and do not run the design")


def add_benchmark_args(
    parser: ArgumentParser, *, default_warmup: int = 2, default_iters: int = 5
) -> None:
    parser.add_argument("-i", "--iters", type=int, default=default_iters, help="timed runs")
    parser.add_argument("-w", "--warmup", type=int, default=default_warmup, help="runs before them")


def add_trace_arg(parser: ArgumentParser, *, with_short: bool = True, default: int = 0) -> None:
    flags = ["-t"] * with_short + ["--trace_size"]
    parser.add_argument(*flags, type=int, default=default, help="in bytes; 0 is no trace")


def add_runtime_args(
    parser: ArgumentParser, *, with_io_sizes: bool = False, with_benchmark: bool = False
) -> None:
    """Add the options of a host script that runs a design from its files."""
    add = parser.add_argument
    add("--xclbin", required=True, help="the design")
    add("--instr", default="instr.txt", help="the instruction stream")
    add("-k", "--kernel", default="MLIR_AIE", help="the kernel in the xclbin")
    add("-v", "--verbosity", type=int, default=0, help="how much to print")
    add("--verify", action=BooleanOptionalAction, default=True, help="check the output")
    add_trace_arg(parser)
    add("--trace-file", default="trace.txt", help="where the trace is written")
    add("--ddr-id", type=int, default=4, help="-1 puts the trace after the last buffer's data")
    add("--enable-ctrl-pkts", action="store_true", help="not simulated")
    for name in ("in1", "in2", "out") if with_io_sizes else ():
        add(f"--{name}-size", type=int, default=0, help="a buffer's size in bytes")
    if with_benchmark:
        add_benchmark_args(parser)


def device_from_args(
    args: Namespace, *, dev_attr: str = "dev", n_cols: Any = "auto"
) -> Device | None:
    """Return the device that the options name. "auto" is their `n_cols`, or else one column."""
    if n_cols == "auto":
        n_cols = getattr(args, "n_cols", None) or 1
    name = getattr(args, dev_attr)
    return None if name is None else from_name(name, n_cols=n_cols)
