"""Builds small designs, and runs them in this process or on the shared device."""

import functools
import io
import json
from collections import defaultdict

import numpy as np
from xsched_npu_sim import _insts, driver, toolchain
from xsched_npu_sim._array import Partition, Stop
from xsched_npu_sim._design import from_xclbin
from xsched_npu_sim._trace.decode import write_perfetto
from xsched_npu_sim._trace.units import units_from_insts
from xsched_npu_sim.aie.dialects.aie import (
    AIEDevice,
    ObjectFifoPort,
    core,
    device,
    object_fifo,
    tile,
)
from xsched_npu_sim.aie.dialects.aiex import dma_wait, npu_dma_memcpy_nd, runtime_sequence
from xsched_npu_sim.aie.iron import ExternalFunction, Program, Runtime
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.iron.device import NPU1
from xsched_npu_sim.aie.iron.placers import SequentialPlacer

from tests.support import ROOT

EXAMPLES = ROOT / "examples" / "npu"
PRODUCE, CONSUME = ObjectFifoPort.Produce, ObjectFifoPort.Consume
FOREVER = 0xFFFFFFFF


def array(*shape, dtype=np.int32):
    return np.ndarray[shape, np.dtype[dtype]]


def type_of(values):
    return array(*values.shape, dtype=values.dtype)


def placed(body, kind=AIEDevice.npu1):
    return device(kind)(body).built


def program_of(sequence, arguments, workers=(), target=NPU1):
    """A design in the style of August 2026."""
    return Program(target(), Runtime(sequence, arguments), workers)


def resolved(runtime, target=NPU1):
    return Program(target(), runtime).resolve_program(SequentialPlacer()).built


@functools.cache
def example(name, *arguments):
    return toolchain.build(EXAMPLES / name, list(map(str, arguments)))


def one_core(function, source, result, *, objects=1, before=None, kind=AIEDevice.npu1_1col):
    """A design that calls `function(source, result)` on objects of those types."""

    def body():
        shim, place = tile(0, 0), tile(0, 2)
        fifo_in = object_fifo("in", shim, place, 2, source)
        fifo_out = object_fifo("out", place, shim, 2, result)
        setup = before(shim, place) if before else None

        @core(place)
        def program():
            for _ in range_(FOREVER):
                function(fifo_in.acquire(CONSUME, 1), fifo_out.acquire(PRODUCE, 1))
                fifo_in.release(CONSUME, 1)
                fifo_out.release(PRODUCE, 1)

        @runtime_sequence(source, result)
        def sequence(a, b):
            if setup:
                setup()
            npu_dma_memcpy_nd(fifo_in, 1, a, sizes=[1, 1, 1, objects * a.type.size])
            npu_dma_memcpy_nd(fifo_out, 0, b, sizes=[1, 1, 1, objects * b.type.size])
            dma_wait(fifo_out)

    return placed(body, kind)


def cpp(source, name, *types):
    """A kernel. A source is compiled once, however many of its functions are used."""
    return ExternalFunction(name, source_string=source, arg_types=types)


def apply_cpp(source, name, values, result, *numbers, kind=AIEDevice.npu1_1col):
    """Calls `name(values, result, *numbers)` on a core, and returns the result."""
    types = (type_of(values), type_of(result))
    kernel = cpp(source, name, *types, *[np.int32] * len(numbers))
    built = one_core(lambda *objects: kernel(*objects, *numbers), *types, kind=kind)
    simulate(built, values, result)
    return result


def copy(source, result):
    for i in range_(len(source)):
        result[i] = source[i]


def simulate(built, *buffers, partition=None):
    """Runs one command on the arrays, in this process. Returns the partition."""
    partition = partition or Partition(from_xclbin(built.xclbin))
    words = [buffer.reshape(-1).view(np.uint32) for buffer in buffers]
    partition.begin(_insts.decode(built.instructions), words)
    try:
        assert partition.run(1 << 40) is Stop.DONE
    finally:
        partition.close()
    return partition


def apply(function, values, result=None):
    """What `function` writes on a core, given `values`."""
    result = np.zeros_like(values) if result is None else result
    simulate(one_core(function, type_of(values), type_of(result)), values, result)
    return result


def decoded(words, built):
    out = io.StringIO()
    write_perfetto(words.view(np.uint32), units_from_insts(_insts.decode(built.instructions)), out)
    return json.loads(out.getvalue())


def intervals(records, pid=0):
    """Each event's finished (begin, end) pairs."""
    found, begun = defaultdict(list), {}
    for record in records:
        if record["pid"] == pid and record["ph"] == "B":
            begun[record["tid"]] = record["ts"]
        elif record["pid"] == pid and record["ph"] == "E":
            found[record["name"]].append((begun.pop(record["tid"]), record["ts"]))
    return found


class Loaded:
    """A design on the shared device, with buffers that start as the given arrays."""

    def __init__(self, context, built, *arrays):
        self.queue = driver.Queue(context, built.xclbin)
        self.program = driver.Program(context, built.instructions)
        self.buffers = [driver.Buffer(context, values.nbytes) for values in arrays]
        for buffer, values in zip(self.buffers, arrays, strict=True):
            buffer.data[:] = values.reshape(-1).view(np.uint8)

    def launch(self):
        return self.queue.launch(self.program, self.buffers)

    def run(self):
        self.queue.wait(self.launch())
        return self.contents()

    def contents(self):
        return [buffer.data.tobytes() for buffer in self.buffers]
