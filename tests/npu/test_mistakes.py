"""What is refused at build time, with its line, and what a stuck command reports."""

import re
from pathlib import Path

import numpy as np
import pytest
from xsched_npu_sim import DesignError, NpuError
from xsched_npu_sim._array import partition
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import (
    LockAction,
    WireBundle,
    buffer,
    core,
    external_func,
    flow,
    lock,
    object_fifo,
    object_fifo_link,
    tile,
    use_lock,
)
from xsched_npu_sim.aie.iron import ObjectFifo, Runtime, Worker
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.utils.trace import configure_simple_tracing_aie2

from tests.npu.support import CONSUME, FOREVER, PRODUCE, array, placed, resolved, simulate

LINES = Path(__file__).read_text().splitlines()
CASES = []


def refused(message):
    """Lists a design that must be refused with the message, at the line marked `# here`."""

    def register(body):
        CASES.append(pytest.param(body, message, id=body.__name__))

    return register


def fifos(depth=2):
    fifo_in = object_fifo("in", tile(0, 0), tile(0, 2), depth, array(4))
    return fifo_in, object_fifo("out", tile(0, 2), tile(0, 0), depth, array(4))


def on_core(function):
    fifo_in, _ = fifos()
    core(tile(0, 2))(lambda: function(fifo_in))


def in_sequence(function):
    fifos()
    aiex.runtime_sequence(array(1 << 20))(function)


@refused("needs 66560 bytes of memory and has 65536: the stack 1024, 'big' 65536")
def compute_memory():
    core(tile(0, 2))(lambda: None)
    object_fifo("big", tile(0, 0), tile(0, 2), 2, array(8192))  # here


@refused(r"mem tile \(0,1\) needs 524292 bytes of memory")
def mem_tile_memory():
    buffer(tile(0, 1), array(131073))  # here


@refused(r"2 input \(S2MM\) DMA channels, taken by 'in', 'b', and none is left for 'c'")
def channels():
    fifos()
    object_fifo("b", tile(1, 0), tile(0, 2), 2, array(4))
    object_fifo("c", tile(1, 0), tile(0, 2), 2, array(4))  # here


@refused("taken by the trace, 'out', and none is left")
def channel_of_a_trace():
    flow(tile(0, 2), WireBundle.Trace, 0, tile(0, 0), WireBundle.DMA, 1)
    fifos()
    object_fifo("more", tile(0, 3), tile(0, 0), 2, array(4))  # here


@refused("needs 17 buffer descriptors and has 16")
def tile_descriptors():
    object_fifo("deep", tile(0, 0), tile(0, 2), [2, 17], array(4))  # here


@refused("needs 18 locks and has 16")
def locks():
    for number in range(9):
        object_fifo(f"f{number}", tile(0, 2), tile(0, 3), 1, array(4))  # here


@refused(r"has 4 dimensions, and compute tile \(0,2\) has 3")
def dimensions():
    object_fifo("f", tile(0, 2), tile(0, 0), 2, array(16), [(2, 1), (2, 2), (2, 4), (2, 8)])  # here


@refused("leave its object")
def dimensions_past_the_object():
    object_fifo("f", tile(0, 2), tile(0, 0), 2, array(16), [(4, 5), (4, 1)])  # here


@refused("whole 32-bit words")
def part_of_a_word():
    object_fifo("f", tile(0, 2), tile(0, 0), 2, array(3, dtype=np.int16))  # here


@refused("outside the device's columns 0-3")
def tile_outside():
    tile(4, 2)  # here


@refused(r"'b' does not end on shim tile \(0,0\), where 'out' starts")
def link_of_a_fifo_declared_backwards():
    backwards = object_fifo("out", tile(0, 0), tile(0, 1), 2, array(4))
    object_fifo_link(object_fifo("b", tile(0, 2), tile(0, 1), 2, array(4)), backwards)  # here


@refused("split or join, but not both")
def many_to_many():
    object_fifo_link(list(fifos()), ["in", "out"])  # here


@refused("cannot acquire 3 of 'in', whose depth here is 2")
def acquire_past_the_depth():
    fifo = object_fifo("in", tile(0, 3), tile(0, 2), 2, array(4))
    core(tile(0, 2))(lambda: fifo.acquire(CONSUME, 3))  # here


@refused("is not the producer of 'in'")
def wrong_port():
    on_core(lambda fifo: fifo.acquire(PRODUCE, 1))  # here


@refused("releases 1 of 'in', and holds 0")
def release_too_many():
    @on_core
    def _(fifo):
        fifo.acquire(CONSUME, 2)
        for _ in range_(3):
            fifo.release(CONSUME, 1)  # here


@refused(r"the index 47 is outside a int32\[4\]")
def loop_past_the_object():
    on_core(lambda fifo: [fifo.acquire(CONSUME, 1)[i] for i in range_(48)])  # here


@refused("Python cannot branch")
def python_if():
    on_core(lambda fifo: 1 if fifo.acquire(CONSUME, 1)[0] > 0 else 0)  # here


@refused("from a loop, branch or core that has ended")
def python_variable_carried_round_a_loop():
    @on_core
    def _(fifo):
        values, total = fifo.acquire(CONSUME, 1), 0
        for i in range_(4):
            total = total + values[i]
        values[0] = total  # here


@refused("a core has no break")
def break_from_a_loop():
    core(tile(0, 2))(lambda: next(range_(4)))  # here


@refused("use range_")
def unrolled_program():
    def body():
        scratch = buffer(tile(0, 2), array(4))
        for _ in range(5000):
            scratch[0] = 1

    core(tile(0, 2))(body)  # here


@refused("reaches only its own memory")
def buffer_out_of_reach():
    on_core(lambda _: buffer(tile(1, 2), array(4))[0])  # here


@refused(r"kernel 'bf16_rellu' \(the nearest is 'bf16_relu'\)")
def unknown_kernel():
    on_core(lambda _: external_func("bf16_rellu", [])())  # here


@refused(r"descriptor 1 .* clashes with the transfer on MM2S 0 that \S+py:\d+ started")
def clashing_descriptors():
    @in_sequence
    def _(data):
        aiex.npu_dma_memcpy_nd("in", 1, data)
        aiex.npu_dma_memcpy_nd("out", 1, data)  # here


@refused("descriptor 13 .* clashes with the trace")
def descriptor_of_a_trace():
    @in_sequence
    def _(data):
        configure_simple_tracing_aie2(tile(0, 2), tile(0, 0))
        aiex.npu_dma_memcpy_nd("out", 0, data)
        aiex.dma_wait("out")
        aiex.npu_dma_memcpy_nd("out", 13, data)  # here


@refused("has descriptors 0-15, not 16")
def descriptor_id():
    in_sequence(lambda data: aiex.npu_dma_memcpy_nd("in", 16, data))  # here


@refused("an inner size is at most 1023 words")
def transfer_size():
    shape = {"sizes": [1, 1, 2, 1024], "strides": [0, 0, 2048, 1]}
    in_sequence(lambda data: aiex.npu_dma_memcpy_nd("in", 0, data, **shape))  # here


@refused("the event-PC trace mode")
def trace_mode():
    in_sequence(lambda _: aiex.npu_write32(0x340D0, 0x10001, column=0, row=2))  # here


@refused("the simulator has no option plio of object_fifo")
def unsupported_option():
    object_fifo("f", tile(0, 1), tile(0, 2), 2, array(4), plio=True)  # here


@refused("padding needs a mem tile, and a pair for each dimension")
def padding_without_dimensions():
    object_fifo("f", tile(0, 1), tile(0, 2), 2, array(4), padDimensions=[(1, 1)])  # here


@refused(r"use .prod\(\) or .cons\(\)")
def bare_fifo():
    Worker(None, [ObjectFifo(array(4))])  # here


@refused("needs 81024 bytes")
def high_level_memory():
    fifo = ObjectFifo(array(10000))  # here
    runtime = Runtime()
    with runtime.sequence(array(4)) as data:
        runtime.start(Worker(None, [fifo.cons()]))
        runtime.fill(fifo.prod(), data)
    resolved(runtime)


@refused("no core left")
def too_many_workers():
    runtime = Runtime()
    runtime.start(*[Worker(None) for _ in range(17)])  # here
    resolved(runtime)


@refused("all 16 descriptors")
def too_many_transfers():
    fifo, runtime = ObjectFifo(array(4)), Runtime()
    with runtime.sequence(array(4)) as data:
        runtime.start(Worker(None, [fifo.cons()]))
        for _ in range(17):
            runtime.fill(fifo.prod(), data)  # here
    resolved(runtime)


@pytest.mark.parametrize(("body", "message"), CASES)
def test_a_design_is_refused_at_its_line(body, message):
    with pytest.raises(DesignError, match=message) as caught:
        placed(body)
    line = int(re.match(r"\S*test_mistakes.py:(\d+): ", str(caught.value))[1])
    assert line > body.__code__.co_firstlineno
    assert LINES[line - 1].endswith("# here")


def fault(program, sequence=None, others=None, size=64):
    def whole(source, result):
        aiex.npu_dma_memcpy_nd("in", 1, source)
        aiex.npu_dma_memcpy_nd("out", 0, result)
        aiex.dma_wait("out")

    def body():
        ends = fifos()
        core(tile(0, 2))(lambda: [program(*ends) for _ in range_(FOREVER)])
        if others:
            others()
        aiex.runtime_sequence(array(64), array(64))(sequence or whole)

    with pytest.raises(NpuError) as caught:
        simulate(placed(body), np.zeros(size, np.int32), np.zeros(64, np.int32))
    return str(caught.value)


def forward(source, sink):
    source.acquire(CONSUME, 1), sink.acquire(PRODUCE, 1)
    source.release(CONSUME, 1), sink.release(PRODUCE, 1)


def ping_pong():
    fifo = object_fifo("ball", tile(1, 2), tile(1, 3), 2, array(4))
    for row, port in ((2, PRODUCE), (3, CONSUME)):

        @core(tile(1, row))
        def _(port=port):
            for _ in range_(FOREVER):
                fifo.acquire(port, 1)
                fifo.release(port, 1)


def test_a_fifo_that_is_too_shallow_is_named_with_what_each_core_holds():
    source, skip, long_way, out = (ObjectFifo(array(4), name=n) for n in ("a", "skip", "b", "out"))
    skip.depth = 1

    def fork(source, skip, long_way):
        source.acquire(1), skip.acquire(1), long_way.acquire(1)
        source.release(1), skip.release(1), long_way.release(1)

    def merge(skip, long_way, out):
        skip.acquire(1), long_way.acquire(2), out.acquire(1)
        skip.release(1), long_way.release(1), out.release(1)

    runtime = Runtime()
    with runtime.sequence(array(64), array(64)) as (a, b):
        runtime.start(Worker(fork, [source.cons(), skip.prod(), long_way.prod()]))
        runtime.start(Worker(merge, [skip.cons(), long_way.cons(), out.prod()]))
        runtime.fill(source.prod(), a)
        runtime.drain(out.cons(), b, wait=True)
    with pytest.raises(NpuError, match=r"^deadlock") as caught:
        simulate(resolved(runtime), *np.zeros((2, 64), np.int32))
    report = re.sub(r"\S*test_mistakes.py:\d+", "LINE", str(caught.value))
    assert (
        "core (0,2) waits at LINE for 1 free object of 'skip' (depth 1), holding 1 of 'a'" in report
    )
    assert "(0,3) waits at LINE for 2 full objects of 'b' (depth 2), holding 1 of 'skip'" in report
    assert "for 'out', has moved 0 of 256 bytes" in report


def test_a_deadlock_is_found_while_other_cores_run_on():
    def swallow(source, _):
        source.acquire(CONSUME, 1)
        source.release(CONSUME, 1)

    report = fault(swallow, others=ping_pong)
    assert report.startswith("deadlock")
    assert "of 'out' (depth 2), which nothing on compute tile (0,2) produces" in report


def test_a_core_that_forgets_to_release_is_a_deadlock():
    report = fault(lambda source, sink: [source.acquire(CONSUME, 1), sink.acquire(PRODUCE, 1)])
    assert "endless loop that releases nothing, holding 1 of 'in' and 1 of 'out'" in report


def test_a_busy_array_that_moves_nothing_meets_the_watchdog(monkeypatch):
    def spin(_, sink):
        own = lock(tile(0, 2))
        sink.acquire(PRODUCE, 1)
        use_lock(own, LockAction.Release)
        use_lock(own, LockAction.AcquireGreaterEqual)

    monkeypatch.setattr(partition, "WATCHDOG_EVENTS", 10_000)
    assert fault(spin).startswith("hung")


def test_a_wait_on_a_channel_with_no_token_ends_at_once():
    def sequence(source, _):
        aiex.npu_dma_memcpy_nd("in", 1, source)
        aiex.dma_wait("in")

    assert re.search("deadlock.*'in'.*issue_token=True", fault(forward, sequence))


def test_a_descriptor_that_is_still_queued_cannot_be_rewritten():
    def sequence(source, result):
        aiex.npu_dma_memcpy_nd("in", 1, source)
        aiex.npu_dma_memcpy_nd("in", 2, source)
        aiex.npu_dma_memcpy_nd("out", 0, result, sizes=[1, 1, 1, 4])
        aiex.dma_wait("out")
        aiex.npu_dma_memcpy_nd("out", 2, result)

    assert "descriptor 2 is rewritten" in fault(forward, sequence)


def test_a_transfer_past_its_host_buffer_is_a_fault():
    assert "reaches byte 256 of host buffer 0, which has 252" in fault(forward, size=63)


def test_a_full_task_queue_holds_the_sequence_back():
    def sequence(source, _):
        for number in range(6):
            aiex.npu_dma_memcpy_nd("in", number, source)

    assert "waits for room in a task queue" in fault(forward, sequence)
