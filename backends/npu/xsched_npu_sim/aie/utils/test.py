"""The command line and the set-up that host test scripts share."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from xsched_npu_sim import pyxrt
from xsched_npu_sim.aie.utils.hostruntime import NPUKernel
from xsched_npu_sim.aie.utils.trace.config import TraceConfig

__all__ = ["create_default_argparser", "create_npu_kernel", "init_xrt_load_kernel", "parse_args"]


def _truth(text: str) -> bool:
    """Upstream keeps the text, so there `--verify False` is true."""
    return text.lower() not in ("", "0", "false", "no", "off")


def create_default_argparser() -> argparse.ArgumentParser:
    # Scripts from before upstream had the three sizes add them themselves.
    parser = argparse.ArgumentParser(conflict_handler="resolve")
    add = parser.add_argument
    add("-x", "--xclbin", required=True, help="the design, from `xsched npu build`")
    add("-k", "--kernel", required=True, help="the kernel in the xclbin: MLIR_AIE")
    add("-i", "--instr", default="instr.txt", help="the instruction stream")
    add("-v", "--verbosity", default=0, type=int, help="how much to print")
    add("--verify", default=True, type=_truth, help="whether to check the output")
    add("--iters", default=1, type=int, help="the number of timed runs")
    add("--warmup", dest="warmup_iters", default=0, type=int, help="untimed runs before those")
    add("-t", "--trace_sz", "--trace-sz", dest="trace_size", default=0, type=int, help="in bytes")
    add("--trace_file", "--trace-file", default="trace.txt", help="where the trace is written")
    for flag, name in (("-i1s", "in1"), ("-i2s", "in2"), ("-os", "out")):
        add(flag, f"--{name}_size", f"--{name}-size", default=0, help="a buffer's size in bytes")
    add("--trace-after-output", action="store_true", help="the trace follows the output")
    add("--ddr-id", default=4, type=int, help="-1 is as --trace-after-output")
    add("--enable-ctrl-pkts", action="store_true", help="not simulated")
    return parser


def create_npu_kernel(opts: argparse.Namespace) -> argparse.Namespace:
    """Adds `npu_kernel` to the options."""
    trace = None
    if getattr(opts, "trace_size", 0) > 0:
        given = vars(opts)
        trace = TraceConfig(
            opts.trace_size,
            given.get("trace_file", "trace.txt"),
            given.get("trace_after_output") or given.get("reuse_output_buffer", False),
            given.get("enable_ctrl_pkts", False),
            ddr_id=given.get("ddr_id"),
        )
    opts.npu_kernel = NPUKernel(opts.xclbin, opts.instr, 0, opts.kernel, trace)
    return opts


def parse_args(args: Sequence[str] | None = None) -> argparse.Namespace:
    return create_npu_kernel(create_default_argparser().parse_args(args))


def init_xrt_load_kernel(opts: argparse.Namespace) -> tuple[pyxrt.device, pyxrt.kernel]:
    device = pyxrt.device(0)
    context = pyxrt.hw_context(device, device.register_xclbin(pyxrt.xclbin(opts.xclbin)))
    return device, pyxrt.kernel(context, opts.kernel)
