"""The array as the device process runs it. All contexts share its one set of buffers."""

from __future__ import annotations

import os
import re
import struct

import numpy as np
from numpy.typing import NDArray
from xsched_sim_transport import Command, DeviceError, Job, Model, Outcome, Progress, Until

from xsched_systolic_sim._array import Array
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._simulator import Hardware, Run, native
from xsched_systolic_sim._text import quote

_UNTIL = {
    Until.END: native.UNTIL_END,
    Until.PIECE_END: native.UNTIL_TILE_END,
    Until.INTERRUPTIBLE: native.UNTIL_INSTRUCTION_END,
}
_OUTCOMES = {native.RUN_OUT_OF_CYCLES: Outcome.RUNNING, native.RUN_STOPPED: Outcome.STOPPED}
_DEFAULT_MEMORY_MIB = 1 << 16


def _memory_bytes() -> int:
    size = os.environ.get("XSCHED_SIM_MEMORY_MIB", "").strip() or str(_DEFAULT_MEMORY_MIB)
    if not re.fullmatch("[1-9][0-9]{0,11}", size):
        raise DeviceError(f"XSCHED_SIM_MEMORY_MIB must be a whole number of MiB, not {quote(size)}")
    return int(size) << 20


class SystolicModel(Model):
    counter_names = ("instructions", "operations", "dram_read_bytes", "dram_write_bytes")

    def __init__(self, name: str) -> None:
        """The driver makes the name: systolic-ROWSxCOLSxDEPTH-BITS."""
        self.memory_bytes = _memory_bytes()
        try:
            self._hardware = Hardware(Array(*map(int, re.findall(r"\d+", name))))
        except SystolicError as error:
            raise DeviceError(error) from None

    def start(self, command: Command) -> Job:
        return _Launch(self._hardware, command)


class _Launch(Job):
    def __init__(self, hardware: Hardware, command: Command) -> None:
        (layer_count,) = struct.unpack("=Q", command.payload)
        program = np.frombuffer(command.buffers[0], np.uint32)
        # A copy, so that the client can't change a stride between its check and its use.
        strides = program[: 3 * layer_count].reshape(layer_count, 3).copy()
        if not layer_count:
            raise DeviceError("the program has no layer")
        dram = np.frombuffer(command.buffers[1], hardware.array.dtype)
        self._run = Run(hardware, program[3 * layer_count :], strides, dram)
        self._hardware = hardware
        self._counters = command.counters
        self._begun = False
        self._saved: NDArray[np.uint8] | None = None

    def run(self, cycles: int, until: Until) -> Progress:
        if not self._begun:
            self._hardware.buffers[:] = 0
            self._begun = True
        outcome, used, counters = self._run.advance(cycles, _UNTIL[until])
        for name in SystolicModel.counter_names:
            self._counters[name] += getattr(counters, name)
        fault = self._run.fault if outcome == native.RUN_FAULT else None
        return Progress(used, _OUTCOMES.get(outcome, Outcome.DONE), fault)

    def save(self) -> int:
        self._saved = self._hardware.buffers.copy() if self._run.buffers_matter else None
        return self._switch_cycles

    def restore(self) -> int:
        self._hardware.buffers[:] = 0 if self._saved is None else self._saved
        return self._switch_cycles

    @property
    def _switch_cycles(self) -> int:
        return 0 if self._saved is None else self._hardware.array.switch_cycles
