"""The NPU's roofline, in modelled cycles, from its own peaks and counters."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from xsched_npu_sim import NpuError, driver, pyxrt
from xsched_npu_sim.aie.utils.xrt import read_insts

from xsched import Meter, XschedError, warn
from xsched.roofline import Roofline, Workload

__all__ = ["roofline"]

# A build does not say what buffers it takes, so it gets the most. Untouched pages cost nothing.
_BUFFERS, _BUFFER_BYTES = 32, 1 << 30


def roofline(queue: driver.Queue, runs: Mapping[str, driver.Stats]) -> Roofline:
    """Places named counters, such as `queue.stats()`, under the ceilings of a queue's columns."""
    return _roofline(queue.context.generation, queue.columns, runs)


def _roofline(generation: str, columns: int | None, runs: Mapping[str, driver.Stats]) -> Roofline:
    peaks = driver.peaks(generation, columns)
    return Roofline(
        f"{generation}, {columns or 'all'} of its columns, at {peaks.clock_hz / 1e9:g} GHz",
        compute={
            "scalar": peaks.scalar_operations_per_cycle,
            "int16": peaks.int16_operations_per_cycle,
            "bfloat16": peaks.bfloat16_operations_per_cycle,
            "int8": peaks.operations_per_cycle,
        },
        bandwidth={"memory": peaks.memory_bytes_per_cycle, "link": peaks.link_bytes_per_cycle},
        workloads=[_workload(name, stats) for name, stats in runs.items()],
        unit="cycle",
    )


def _workload(name: str, stats: driver.Stats) -> Workload:
    traffic = {"memory": stats.memory_bytes, "link": stats.link_read_bytes + stats.link_write_bytes}
    return Workload(name, stats.operations, traffic, stats.cycles)


class NpuMeter(Meter):
    """Run designs on the NPU, on inputs of zeros, and place them under its ceilings.

    The ceilings are those of the columns that the widest design takes, or with no design those of
    the whole device. Memory is the tiles' own, and the link is the way to the host's.

    example:
      xsched roofline --platform npu --run build --arithmetic int16
    """

    def configure(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_mutually_exclusive_group().add_argument
        text = "a folder that `xsched npu build` wrote; may be repeated"
        add("--run", type=Path, action="append", default=[], metavar="DIR", help=text)
        text = "whose ceilings to show, with no design; default npu1"
        add("--device", type=str.lower, choices=("npu1", "npu2"), help=text)

    def measure(self, options: argparse.Namespace) -> Roofline:
        runs, generations, widest = {}, set(), 0
        for folder in options.run:
            try:
                generation, columns, runs[str(folder)] = _run(folder)
            except NpuError as error:
                raise XschedError(f"{folder}: {' '.join(str(error).split())}") from None
            generations.add(generation)
            widest = max(widest, columns)
        if len(generations) > 1:
            raise XschedError("the designs are for both generations: give those of one at a time")
        return _roofline(min(generations, default=options.device or "npu1"), widest or None, runs)


def _run(folder: Path) -> tuple[str, int, driver.Stats]:
    """The design's generation and columns, and the counters of one launch."""
    if not (folder / "final.xclbin").is_file():
        raise XschedError(f"{folder} has no final.xclbin: make one with `xsched npu build`")
    design, words = pyxrt.xclbin(folder / "final.xclbin"), read_insts(folder / "insts.txt")
    with driver.Context(design.generation) as context:
        queue = driver.Queue(context, design.content)
        buffers = [driver.Buffer(context, _BUFFER_BYTES) for _ in range(_BUFFERS)]
        queue.wait(queue.launch(driver.Program(context, words), buffers))
        for warning in queue.take_warnings():
            warn(f"warning: {' '.join(warning.split())}")
        return design.generation, queue.columns, queue.stats()
