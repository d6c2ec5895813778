import numpy as np
import pytest
from xsched_npu.hal import NpuCommand, NpuQueue
from xsched_npu_sim import driver
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import buffer, core, object_fifo, tile
from xsched_npu_sim.aie.dialects.scf import if_
from xsched_npu_sim.aie.iron.controlflow import range_

from tests.npu.support import CONSUME, FOREVER, PRODUCE, array, copy, placed
from xsched.conformance import Conformance, Rig

LOG = 256
PIECES = 40
LONG_STEPS = 400_000


def logger(pieces):
    """Each piece takes (number, steps): it counts that far, then logs the number unless it is 0."""

    def body():
        shim, place = tile(0, 0), tile(0, 2)
        orders = object_fifo("orders", shim, place, 2, array(2))
        copies = object_fifo("copies", place, shim, 2, array(LOG))
        log, length = buffer(place, array(LOG)), buffer(place, array(1))

        @core(place)
        def program():
            for _ in range_(FOREVER):
                order = orders.acquire(CONSUME, 1)
                for step in range_(order[1]):
                    with if_(step < 0):
                        pass
                with if_(order[0] != 0):
                    log[length[0]] = order[0]
                    length[0] += 1
                copy(log, copies.acquire(PRODUCE, 1))
                orders.release(CONSUME, 1)
                copies.release(PRODUCE, 1)

        @aiex.runtime_sequence(array(pieces, 2), array(LOG))
        def sequence(source, result):
            for piece in range(pieces):
                aiex.npu_dma_memcpy_nd(orders, 1, source, offsets=[2 * piece], sizes=[2])
                aiex.npu_dma_memcpy_nd(copies, 0, result)
                aiex.dma_wait(copies)
                if piece < pieces - 1:
                    aiex.npu_preempt(2)

    return placed(body)


class NpuRig(Rig):
    platform = "npu"

    def open(self):
        self.context = driver.Context("npu1")
        self.queue = driver.Queue(self.context, logger(1).xclbin)
        self.programs = {
            n: driver.Program(self.context, logger(n).instructions) for n in (1, PIECES)
        }
        self.log = driver.Buffer(self.context, 4 * LOG)
        self.orders = []  # destroying a buffer would wait for the held launches
        return NpuQueue(self.queue)

    def command(self, number, pieces=1, steps=0):
        self.orders.append(driver.Buffer(self.context, 8 * pieces))
        orders = self.orders[-1].data.view(np.int32).reshape(pieces, 2)
        orders[-1, 0], orders[:, 1] = number, steps // pieces
        return NpuCommand(self.queue, self.programs[pieces], [self.orders[-1], self.log])

    def long_command(self, number, level):
        return self.command(number, PIECES if level == 2 else 1, LONG_STEPS)

    def history(self):
        return np.trim_zeros(self.log.data.view(np.int32).copy()).tolist()


@pytest.mark.long
class TestConformance(Conformance):
    rig = NpuRig
