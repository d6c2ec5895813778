"""Runs programs on native/array.c."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xsched_sim_transport._binding import read_header

from xsched_systolic_sim._array import Array, Counters, PerUnit, Words, count
from xsched_systolic_sim._case import Case, Instructions, Result, describe_fault, stride_table
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._native import NATIVE_FOLDER

_ffi: Any = read_header(NATIVE_FOLDER / "array.h")
native: Any = _ffi.dlopen(str(NATIVE_FOLDER / "libsystolic_array.so"))
_CACHE_LINE_BYTES = 64
_CYCLES_BETWEEN_SIGNALS = 1 << 20


class Hardware:
    """One array, with its buffers."""

    def __init__(self, array: Array) -> None:
        self.array = array
        fields = {**dataclasses.asdict(array), "cycles": array.instruction_cycles}
        self.native = _ffi.new("struct array *", fields)
        size = 4 * native.array_buffer_words(self.native)
        room = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
        self.buffers = room[-room.ctypes.data % _CACHE_LINE_BYTES :][:size]
        self.native.buffers = _ffi.cast("uint32_t *", self.buffers.ctypes.data)


class Run:
    """One program's progress on the hardware."""

    def __init__(
        self,
        hardware: Hardware,
        instructions: Instructions,
        strides: NDArray[np.uint32],
        dram: Words,
    ) -> None:
        self._hardware = hardware
        self._pointers = {  # they keep the arrays alive
            "instructions": _ffi.from_buffer("uint32_t[]", instructions.data),
            "layers": _ffi.from_buffer("struct layer[]", strides.data),
            "dram": _ffi.from_buffer(dram.data),
        }
        self._native = _ffi.new("struct run *", self._pointers)
        self._native.instruction_count = len(instructions)
        self._native.layer_count = len(strides)
        self._native.dram_words = len(dram)

    def advance(self, cycles: int, until: int) -> tuple[int, int, Counters]:
        """Return the RUN_ outcome, the cycles used, and the cost of the instructions that ended."""
        outcome = native.array_run(self._hardware.native, self._native, cycles, until)
        counters = count(self._hardware.array, PerUnit(*self._native.executed))
        return outcome, self._native.cycles, counters

    @property
    def buffers_matter(self) -> bool:
        return bool(native.array_buffers_matter(self._hardware.native, self._native))

    @property
    def fault(self) -> str:
        index = self._native.next
        cause = describe_fault(self._native.instructions[index], self._native.dram_words)
        return f"instruction {index}: {cause}"


def simulate(case: Case) -> Result:
    """Run a case on an array of this process's own: the device's simulator, without the device."""
    dram = case.dram.astype(case.array.dtype)
    instructions = np.ascontiguousarray(case.instructions, np.uint32)
    run = Run(Hardware(case.array), instructions, stride_table(case.layers), dram)
    total, outcome = Counters(), native.RUN_OUT_OF_CYCLES
    while outcome == native.RUN_OUT_OF_CYCLES:
        outcome, _, counters = run.advance(_CYCLES_BETWEEN_SIGNALS, native.UNTIL_END)
        total += counters
    if outcome == native.RUN_FAULT:
        raise SystolicError(run.fault)
    return Result(dram, total)
