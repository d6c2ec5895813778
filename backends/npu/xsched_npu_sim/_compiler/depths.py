"""How many objects each end of a FIFO really gets, as mlir-aie's lowering decides it."""

from __future__ import annotations

from collections.abc import Collection

from xsched_npu_sim._design import Acquire, Design, walk
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._layout import shared_memory


def settle_depths(design: Design, one_depth: Collection[str]) -> None:
    """A FIFO that uses DMA, and was given one depth and not a list, has at each core one object
    more than the core ever acquires, so that the DMA can work meanwhile. Depth 1 stays 1."""
    greatest: dict[tuple[str, int], Acquire] = {}
    for core in design.cores:
        for operation in walk(core.body):
            if isinstance(operation, Acquire):
                key = (operation.fifo, operation.end)
                if key not in greatest or len(operation.outs) > len(greatest[key].outs):
                    greatest[key] = operation
    fifos = {fifo.name: fifo for fifo in design.fifos}
    for (name, number), acquire in greatest.items():
        fifo, count = fifos[name], len(acquire.outs)
        end = fifo.ends[number]
        fixed = name not in one_depth or shared_memory(fifo) or (number == 0 and fifo.initial)
        if not fixed and (count, end.depth) != (1, 1):
            end.depth = count + 1
        if count > end.depth:
            raise DesignError(
                acquire.where,
                f"cannot acquire {count} of {name!r}, whose depth here is {end.depth}",
            )
