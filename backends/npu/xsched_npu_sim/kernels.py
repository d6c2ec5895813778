"""NumPy functions that stand in for a design's C++ kernels.

from xsched_npu_sim.kernels import kernel

@kernel("negate", cycles=lambda source, out: 8 + source.size // 16)
def negate(source, out):
    out[:] = -source
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from xsched_npu_sim._compiler.routines import Amount, Definition
from xsched_npu_sim._library import DEFINITIONS

__all__ = ["kernel", "names"]

_Function = TypeVar("_Function", bound=Callable[..., None])


def kernel(
    *names: str, cycles: Amount, operations: Amount = 0, vector_instructions: Amount = 0
) -> Callable[[_Function], _Function]:
    """Bind a function to the names that designs give `Kernel` or `external_func`.

    It gets the call's arguments and writes its results into them. Each cost is a number, or a
    function of the same arguments. `operations` goes to the device's counters, and
    `vector_instructions` to INSTR_VECTOR in traces. It is used even where there is C++ source.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError('kernel takes one or more names: @kernel("scale", cycles=72)')

    def bind(function: _Function) -> _Function:
        for name in names:
            DEFINITIONS[name] = Definition(
                function, cycles, operations, vector_instructions, own=True
            )
        return function

    return bind


def names() -> list[str]:
    """Every name that is bound, the shipped ones too."""
    return sorted(DEFINITIONS)
