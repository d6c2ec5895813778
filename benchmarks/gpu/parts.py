"""The parts, the most valuable first. Those that the run has no time left for are skipped.

A part takes a `Rig`, and yields the report's rows as it gets them. Its name begins with its API,
and it runs only if that has a device. Its limit is for a hang: about twice what it should take.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.gpu import beside_llama, cuda, figures, results, swap
from benchmarks.gpu.report import Row
from benchmarks.gpu.rig import Rig


class Part(NamedTuple):
    name: str
    limit_s: int
    rows: Callable[[Rig], Iterator[Row]]

    @property
    def api(self) -> str:
        return self.name.partition("-")[0]


PARTS = [
    Part("cuda-start", 60, cuda.start),
    Part("cuda-torch", 70, cuda.torch_results),
    Part("cuda-launches", 60, cuda.torch_launches),
    Part("cuda-alone", 70, cuda.torch_alone),
    Part("cuda-priority", 100, cuda.torch_priority),
    Part("cuda-cases", 60, results.cases),
    Part("cuda-caps", 50, cuda.caps_and_suspension),
    Part("cuda-swap", 80, swap.two_tenants),
    Part("cuda-compile", 80, cuda.torch_compile),
    Part("cuda-clients", 70, cuda.other_clients),
    Part("vulkan-cases", 70, results.cases),
    Part("vulkan-swap", 80, swap.two_tenants),
    Part("cuda-yardstick", 110, figures.yardstick),
    Part("vulkan-yardstick", 160, figures.yardstick),
    Part("opencl-cases", 60, results.cases),
    Part("opencl-yardstick", 130, figures.yardstick),
    Part("vulkan-programs", 160, beside_llama.rows),
]
