"""What the shipped kernels cost.

It follows one measurement: scaling 1,024 int16 took 32 vector instructions and 72 cycles.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.routines import Definition
from xsched_npu_sim._hardware import GENERATIONS, MAC_SLOWDOWN

VECTOR_BYTES = 64
SETUP_CYCLES = 8
CYCLES_PER_VECTOR = 2
SCALAR_CYCLES_PER_ELEMENT = 4

Count = Callable[..., Any]
"""A function of the kernel's arguments."""


def _size_of_first(first: Any, *_: Any) -> Any:
    return first.size


def _on_the_scalar_unit(
    function: Callable[..., None], steps: Count, operations: Count
) -> Definition:
    def cycles(*arguments: Any) -> Any:
        return SETUP_CYCLES + SCALAR_CYCLES_PER_ELEMENT * steps(*arguments)

    return Definition(function, cycles, operations, 0)


def per_element(
    function: Callable[..., None],
    elements: Count = _size_of_first,
    operations_each: int = 1,
    *,
    scalar: bool = False,
) -> Definition:
    """Define a kernel that does the same to each element."""

    def operations(*arguments: Any) -> Any:
        return operations_each * elements(*arguments)

    def vectors(*arguments: Any) -> Any:
        passes = max(operations_each, 1)
        return passes * -(-elements(*arguments) * arguments[0].itemsize // VECTOR_BYTES)

    def cycles(*arguments: Any) -> Any:
        return SETUP_CYCLES + CYCLES_PER_VECTOR * vectors(*arguments)

    if scalar:
        return _on_the_scalar_unit(
            function, operations if operations_each else elements, operations
        )
    return Definition(function, cycles, operations, vectors)


def per_product(function: Callable[..., None], macs: Count, *, scalar: bool = False) -> Definition:
    """Define a kernel whose time goes on multiplying and adding."""

    def operations(*arguments: Any) -> Any:
        return 2 * macs(*arguments)

    def vectors(*arguments: Any) -> Any:
        peak = GENERATIONS[builder.current().design.generation].int8_macs_per_core
        return -(-macs(*arguments) * MAC_SLOWDOWN.get(arguments[0].dtype.name, 16) // peak)

    def cycles(*arguments: Any) -> Any:
        return SETUP_CYCLES + vectors(*arguments)

    if scalar:
        return _on_the_scalar_unit(function, macs, operations)
    return Definition(function, cycles, operations, vectors)
