"""An OpenCL device's roofline, from measurements."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path

from xsched import Meter, XschedError
from xsched.roofline import Roofline, Workload
from xsched_opencl.roofline import _ceilings
from xsched_opencl.roofline._bench import Bench
from xsched_opencl.roofline._kernel import Launch, parse_amount, time_launch

__all__ = ["roofline"]


def roofline(workloads: Sequence[Workload] = (), *, device: int = 0) -> Roofline:
    """Measures a device's ceilings, in a few seconds. Devices count from 0, across platforms."""
    with Bench(device) as bench:
        return Roofline(bench.name, *_ceilings.measure(bench), workloads)


def _amount(text: str) -> float:
    try:
        return parse_amount(text)
    except XschedError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _sizes(text: str) -> list[int]:
    sizes = [_amount(size) for size in re.split("[,x]", text.lower())]
    if len(sizes) > 3 or min(sizes) < 1 or math.prod(sizes) >= 2**63 or any(s % 1 for s in sizes):
        raise argparse.ArgumentTypeError(f"give 1 to 3 sizes above 0, as in 512,512, not {text!r}")
    return [int(size) for size in sizes]


class OpenCLMeter(Meter):
    """Measure an OpenCL device's ceilings, and place a kernel from its stated work and traffic.

    Give --kernel to have it timed here, on buffers of zeros, or --seconds if you have timed it.
    Amounts may have a suffix: k, M, G and T, or Ki, Mi, Gi and Ti.

    example:
      xsched roofline --platform opencl --kernel saxpy.cl --global 16Mi \\
          --arg 2.5 --arg 64Mi --arg 64Mi --operations 32Mi --bytes 192Mi
    """

    def configure(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--device", type=int, default=0, metavar="N", help="counted from 0, across platforms")
        group = parser.add_argument_group("a kernel")
        add = group.add_mutually_exclusive_group().add_argument
        add("--kernel", type=Path, metavar="FILE.cl", help="its source")
        add("--seconds", type=_amount, metavar="TIME", help="what one launch took")
        add = group.add_argument
        add("--name", help="which of the file's kernels, if it has several")
        add("--global", dest="items", type=_sizes, metavar="X[,Y[,Z]]", help="its work-items")
        add("--local", type=_sizes, metavar="X[,Y[,Z]]", help="its work-group")
        text = "each argument in turn: a number, or for a pointer its bytes"
        add("--arg", action="append", default=[], metavar="VALUE", help=text)
        add("--operations", type=_amount, metavar="N", help="of one launch; a multiply-add is 2")
        add("--bytes", type=_amount, metavar="N", help="that it reads and writes")
        add("--link-bytes", type=_amount, default=0, metavar="N", help="to and from the host")
        text = "what serves those bytes; default: cache if all of its buffers fit there"
        add("--served-by", choices=("cache", "memory"), help=text)

    def measure(self, options: argparse.Namespace) -> Roofline:
        stated = (options.operations, options.bytes)
        if options.kernel is None and options.seconds is None:
            if stated != (None, None) or options.items or options.arg or options.link_bytes:
                raise XschedError("give --kernel to have it timed, or --seconds")
            return roofline(device=options.device)
        if None in stated:
            raise XschedError("state the kernel's work and traffic, with --operations and --bytes")
        name, seconds, fits_cache = options.name or "kernel", options.seconds, False
        if options.kernel:
            name, seconds, fits_cache = time_launch(options.device, _launch_of(options))
        level = options.served_by or ("cache" if fits_cache else "memory")
        traffic = {level: options.bytes, "link": options.link_bytes}
        workload = Workload(name, options.operations, traffic, seconds)
        return roofline([workload], device=options.device)


def _launch_of(options: argparse.Namespace) -> Launch:
    if not options.items:
        raise XschedError("give the kernel's number of work-items, with --global")
    if options.local and len(options.local) != len(options.items):
        raise XschedError("--local must have as many sizes as --global")
    return Launch(
        options.kernel, options.name, options.items, options.local, options.arg, options.link_bytes
    )
