import numpy as np
import pytest
from xsched_systolic.hal import SystolicCommand, SystolicQueue
from xsched_systolic_sim import Array, Context, Memory, Program, Queue

from tests.systolic.oracle import (
    DRAIN,
    GEMM,
    INPUT,
    LOAD,
    OUTPUT,
    STORE,
    WEIGHT,
    bare_layer,
    encode,
)
from xsched.conformance import Conformance, Rig

LINE = 256
ARRAY = Array(rows=LINE, cols=64, depth=64, data_bits=32)
# Each region is a tile, of which only the first line matters.
LOG, UNIT, NUMBERS, WASTE, END = (1 + region * 65 * LINE for region in range(5))


class SystolicRig(Rig):
    """The log is a column, newest first. One tile moves it down and puts the number on top."""

    platform = "systolic"

    def open(self):
        self.context = Context(ARRAY)
        self.queue, self.reader = Queue(self.context), Queue(self.context)
        self.memory = Memory(self.context, END)
        self.queue.write(self.memory, [1], UNIT)
        self.queue.write(self.memory, range(LINE), NUMBERS)
        self.commands = []  # destroying a program would wait for the queue
        return SystolicQueue(self.queue)

    def command(self, number, before=()):
        words = [
            *before,
            *(encode(LOAD, INPUT, LOG - 1), encode(LOAD, WEIGHT, NUMBERS + 1), encode(GEMM)),
            *(encode(LOAD, INPUT, UNIT), encode(LOAD, WEIGHT, NUMBERS + number), encode(GEMM)),
            *(encode(DRAIN), encode(STORE, OUTPUT, LOG)),
        ]
        program = Program(self.context, np.array(words), [bare_layer(LINE, LINE, 0, len(words))])
        self.commands.append(SystolicCommand(self.queue, program, self.memory))
        return self.commands[-1]

    def long_command(self, number, level):
        tile_end = [encode(DRAIN), encode(STORE, OUTPUT, WASTE)] if level == 2 else []
        return self.command(number, ([encode(GEMM)] * 100 + tile_end) * 30)

    def history(self):
        return np.trim_zeros(self.reader.read(self.memory, LOG, LINE)[::-1], "f").tolist()


@pytest.mark.long
class TestConformance(Conformance):
    rig = SystolicRig
