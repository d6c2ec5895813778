"""FIFOs, links, access patterns and the runtime sequence."""

import itertools
import math
import random

import numpy as np
import pytest
from xsched_npu_sim import DesignError
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import AIEDevice, object_fifo, object_fifo_link, tile
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern, TensorTiler2D
from xsched_npu_sim.aie.iron import GlobalBuffer, ObjectFifo, Runtime, Worker, WorkerRuntimeBarrier
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.iron.device import AnyComputeTile, Tile

from tests.npu.support import array, one_core, placed, resolved, simulate, type_of


def pump(source, sink, change=lambda value: value):
    values, results = source.acquire(1), sink.acquire(1)
    for i in range_(len(values)):
        results[i] = change(values[i])
    source.release(1)
    sink.release(1)


def stream(fifo_in, outputs, workers, values, sizes, tap=None):
    """Fills one FIFO and drains others, and returns their contents and the partition."""
    results = [np.zeros(size, values.dtype) for size in sizes]
    runtime = Runtime()
    with runtime.sequence(*map(type_of, (values, *results))) as (source, *sinks):
        runtime.start(*workers)
        for fifo, sink in zip(outputs, sinks, strict=True):
            runtime.drain(fifo.cons(), sink, wait=True)
        runtime.fill(fifo_in.prod(), source, tap)
    return *results, simulate(resolved(runtime), values, *results)


def loops(dims, offset=0):
    ranges = [range(size) for size, _ in dims]
    strides = [stride for _, stride in dims]
    return [offset + int(np.dot(index, strides)) for index in itertools.product(*ranges)]


def test_acquire_counts_what_is_held_so_windows_slide():
    fifo_in, fifo_out = ObjectFifo(array(2), depth=3), ObjectFifo(array(2))

    def window(source, sink):
        oldest, middle, newest = source.acquire(3)
        result = sink.acquire(1)
        for i in range(2):
            result[i] = oldest[i] + 10 * middle[i] + 100 * newest[i]
        source.release(1)
        sink.release(1)

    values = np.arange(20, dtype=np.int32)
    workers = [Worker(window, [fifo_in.cons(), fifo_out.prod()])]
    result, _ = stream(fifo_in, [fifo_out], workers, values, [16])
    assert result.tolist() == (values[:-4] + 10 * values[2:-2] + 100 * values[4:]).tolist()


def test_a_producer_finds_the_old_contents():
    def count(_, result):
        result[0] = result[0] + 1

    result = np.zeros(6, np.int32)
    simulate(one_core(count, array(1), array(1), objects=6), np.zeros(6, np.int32), result)
    assert result.tolist() == [1, 1, 2, 2, 3, 3]


def test_a_broadcast_reaches_everyone_at_the_pace_of_the_slowest():
    def run(slow_steps):
        fifo_in, outputs = ObjectFifo(array(64)), [ObjectFifo(array(64)) for _ in range(2)]

        def slow(value):
            for _ in range(slow_steps):
                value = value + 1
            return value

        workers = [
            Worker(pump, [fifo_in.cons(depth=4), outputs[0].prod()]),
            Worker(pump, [fifo_in.cons(), outputs[1].prod(), slow]),
        ]
        values = np.arange(64 * 50, dtype=np.int32)
        fast, slowed, partition = stream(fifo_in, outputs, workers, values, [len(values)] * 2)
        assert (fast.tolist(), slowed.tolist()) == (values.tolist(), (values + slow_steps).tolist())
        return partition.clock.now

    assert run(21) - run(1) == pytest.approx(20 * 64 * 50, rel=0.02)


@pytest.mark.parametrize(
    ("second", "dma_hops"), [((1, 3), 0), ((2, 2), 0), ((0, 2), 0), ((1, 5), 1)]
)
def test_neighbouring_cores_share_buffers_and_others_use_dma(second, dma_hops):
    fifos = [ObjectFifo(array(16)) for _ in range(3)]
    workers = [
        Worker(pump, [fifos[0].cons(), fifos[1].prod(), lambda x: x * 2], Tile(1, 2)),
        Worker(pump, [fifos[1].cons(), fifos[2].prod(), lambda x: x - 1], Tile(*second)),
    ]
    values = np.arange(160, dtype=np.int32)
    result, partition = stream(fifos[0], fifos[2:], workers, values, [160])
    assert result.tolist() == (values * 2 - 1).tolist()
    # The DMA at each host end, and a load and a store on each core.
    assert partition.counters["memory_bytes"] == values.nbytes * (2 + 4 + 2 * dma_hops)


def test_split_and_join_count_offsets_in_elements():
    whole, sizes = array(12, dtype=np.int16), (2, 6, 4)
    types = [array(size, dtype=np.int16) for size in sizes]
    fifo_in, fifo_out = ObjectFifo(whole, name="in"), ObjectFifo(whole, name="out")
    parts = fifo_in.cons().split([0, 2, 8], obj_types=types)
    joined = fifo_out.prod().join([10, 0, 6], obj_types=types)
    assert (parts[1].name, joined[2].name) == ("in_split1", "out_join2")
    workers = [Worker(pump, [a.cons(), b.prod()]) for a, b in zip(parts, joined, strict=True)]
    values = np.arange(60, dtype=np.int16)
    result, _ = stream(fifo_in, [fifo_out], workers, values, [60])
    assert result.tolist() == np.roll(values.reshape(5, 12), -2, axis=1).ravel().tolist()


def test_a_link_regroups_objects_of_another_size():
    fifo_in, small_out = ObjectFifo(array(24)), ObjectFifo(array(8))
    small_in = fifo_in.cons().forward(obj_type=array(8))
    fifo_out = small_out.cons().forward(obj_type=array(24))
    values = np.arange(72, dtype=np.int32)
    workers = [Worker(pump, [small_in.cons(), small_out.prod()])]
    assert stream(fifo_in, [fifo_out], workers, values, [72])[0].tolist() == values.tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_stream_dimensions_gather_and_scatter(dtype):
    to_stream, from_stream = [(2, 4), (2, 32), (4, 8), (4, 1)], [(2, 8), (4, 16), (8, 1)]
    fifo_in = ObjectFifo(array(64, dtype=dtype))
    middle = fifo_in.cons().forward(dims_to_stream=to_stream)
    fifo_out = middle.cons(dims_from_stream=from_stream).forward(AnyComputeTile)
    values, expected = np.arange(64, dtype=dtype), np.zeros(64, dtype)
    expected[loops(from_stream)] = values[loops(to_stream)]
    assert stream(fifo_in, [fifo_out], [], values, [64])[0].tolist() == expected.tolist()


def test_dimensions_of_size_1_leave_narrow_elements_in_order():
    fifo_in = ObjectFifo(array(8, dtype=np.int16))
    fifo_out = fifo_in.cons().forward(dims_to_stream=[(1, 2), (1, 1)])
    values = np.arange(8, dtype=np.int16)
    assert stream(fifo_in, [fifo_out], [], values, [8])[0].tolist() == values.tolist()


def test_a_repeat_count_sends_each_object_again():
    fifo_in = ObjectFifo(array(2))
    fifo_out = fifo_in.cons().forward(repeat_count=2)
    result, _ = stream(fifo_in, [fifo_out], [], np.arange(4, dtype=np.int32), [8])
    assert result.tolist() == [0, 1, 0, 1, 2, 3, 2, 3]


@pytest.mark.parametrize("seed", range(40))
def test_a_host_transfer_visits_what_nested_loops_do(seed):
    rng = random.Random(seed)
    dims = [(rng.randint(1, 5), rng.randint(1, 40)) for _ in range(rng.randint(1, 4))]
    if len(dims) > 1 and rng.random() < 0.3:
        dims[0] = (dims[0][0], 0)
    offset, count = rng.randrange(9), math.prod(size for size, _ in dims)
    values = np.arange(max(loops(dims, offset)) + 1, dtype=np.int32)
    tap = TensorAccessPattern(values.shape, offset, *zip(*dims, strict=True))
    fifo_in = ObjectFifo(array(rng.choice([n for n in range(1, 9) if count % n == 0])))
    result, _ = stream(fifo_in, [fifo_in.cons().forward()], [], values, [count], tap)
    assert result.tolist() == loops(dims, offset) == list(tap.access_generator())


def test_tilers_visit_tiles_in_the_order_asked_for():
    index = np.arange(8 * 12).reshape(8, 12)
    taps = TensorTiler2D.simple_tiler((8, 12), (4, 3), tile_col_major=True, iter_col_major=True)
    assert list(taps[1].access_generator()) == index[4:, :3].T.ravel().tolist()
    assert (taps.access_count() == 1).all()
    taps = TensorTiler2D.step_tiler((8, 12), (2, 3), (2, 2), (1, 2), tile_group_col_major=True)
    tiles = [index[row : row + 2, col : col + 3] for col in (3, 9) for row in (0, 2)]
    assert list(taps[1].access_generator()) == np.ravel(tiles).tolist()
    (tap, _) = TensorTiler2D.group_tiler((8, 12), (4, 4), (1, 3), pattern_repeat=5)
    assert (tap.sizes, tap.strides) == ([5, 3, 4, 4], [0, 4, 12, 1])
    (tall,) = TensorTiler2D.group_tiler((1024, 8), (64, 4), (16, 2), tile_group_col_major=True)
    assert tall.sizes == [2, 16, 64, 4]  # a descriptor could not hold them merged into 1,024
    with pytest.raises(DesignError, match="do not divide"):
        TensorTiler2D.group_tiler((8, 12), (4, 4), (1, 2))
    partial = TensorTiler2D.group_tiler((8, 12), (4, 4), (1, 2), allow_partial=True)
    assert (partial.access_count() == 1).all()


def test_many_waited_transfers_reuse_descriptors_and_keep_their_order():
    fifo_in, fifo_out = ObjectFifo(array(4)), ObjectFifo(array(4))
    runtime = Runtime()
    with runtime.sequence(array(164)) as data:
        runtime.start(Worker(pump, [fifo_in.cons(), fifo_out.prod(), lambda x: x + 1]))
        taps = TensorTiler2D.simple_tiler((1, 164), (1, 4))
        for source, target in itertools.pairwise(taps):
            runtime.fill(fifo_in.prod(), data, source)
            runtime.drain(fifo_out.cons(), data, target, wait=True)
    values = np.zeros(164, np.int32)
    simulate(resolved(runtime), values)
    assert values.tolist() == np.repeat(range(41), 4).tolist()


def test_run_time_parameters_are_set_before_the_barrier_opens():
    fifo_out, barrier = ObjectFifo(array(2)), WorkerRuntimeBarrier()
    parameters = GlobalBuffer(initial_value=np.array([1, 2], np.int16), use_write_rtp=True)

    def report(sink, parameters, barrier):
        barrier.wait_for_value(1)
        result = sink.acquire(1)
        result[0], result[1] = parameters[0], parameters[1]
        sink.release(1)

    def set_second(parameters):
        parameters[1] = -7

    runtime = Runtime()
    with runtime.sequence(array(2)) as sink:
        runtime.start(Worker(report, [fifo_out.prod(), parameters, barrier]))
        runtime.inline_ops(set_second, [parameters])
        runtime.set_barrier(barrier, 1)
        runtime.drain(fifo_out.cons(), sink, wait=True)
    result = np.zeros(2, np.int32)
    simulate(resolved(runtime), result)
    assert result.tolist() == [1, -7]


def loopback(sequence, kind=AIEDevice.npu1):
    def body():
        fifo_in = object_fifo("in", tile(0, 0), tile(0, 1), 2, array(4))
        fifo_out = object_fifo("out", tile(0, 1), tile(0, 0), 2, array(4))
        object_fifo_link(fifo_in, fifo_out)
        aiex.runtime_sequence(array(16), array(16))(sequence)

    result = np.zeros(16, np.int32)
    partition = simulate(placed(body, kind), np.arange(16, dtype=np.int32), result)
    return result.tolist(), partition


def test_raw_descriptors_chain_and_mask_writes_merge():
    def sequence(_, result):
        aiex.npu_writebd(bd_id=4, buffer_length=12, buffer_offset=16, ddr_id=0)
        aiex.npu_maskwrite32(0x1D09C, 5 << 27 | 1 << 26, 0x1F << 26, column=0, row=0)
        aiex.npu_writebd(bd_id=5, buffer_length=4, d0_stride=1)
        aiex.npu_address_patch(addr=0x1D0A4, arg_idx=0, arg_plus=4)
        aiex.npu_write32(column=0, row=0, address=0x1D214, value=4)
        aiex.npu_dma_memcpy_nd("out", 0, result, sizes=[1, 1, 1, 16], strides=[0, 0, 0])
        aiex.npu_sync(column=0, row=0, direction=0, channel=0)

    assert loopback(sequence)[0] == [*range(4, 16), 1, 3, 5, 7]


def test_configured_tasks_step_their_outer_dimension_on_each_repeat():
    def sequence(source, result):
        task = aiex.dma_configure_task_for("in", repeat_count=3)
        with aiex.bds(task) as bd, bd[0]:
            aiex.dma_bd(source, len=4, dimensions=[(4, 1), (1, 0), (1, 0), (4, 4)])
            aiex.EndOp()
        drain = aiex.shim_dma_single_bd_task("out", result, sizes=[1, 1, 1, 16], issue_token=True)
        aiex.dma_start_task(task, drain)
        aiex.dma_await_task(drain)

    assert loopback(sequence)[0] == np.arange(16).reshape(4, 4).T.ravel().tolist()


def test_an_output_that_nobody_waits_for_finishes_with_a_warning(caplog):
    def sequence(source, result):
        aiex.npu_dma_memcpy_nd("in", 1, source)
        aiex.npu_dma_memcpy_nd("out", 0, result)

    result, partition = loopback(sequence)
    assert result == list(range(16))
    (at_build,), (at_run,) = caplog.messages, partition.controller.warnings
    assert "test_dataflow.py" in at_build and "ends with no wait for this output" in at_build
    assert "no wait for S2MM 0 of shim tile (0,0), for 'out'" in at_run


def test_npu2_streams_twice_as_fast():
    def cycles(kind, objects):
        built = one_core(lambda *_: None, array(1024), array(1024), objects=objects, kind=kind)
        return simulate(built, *np.zeros((2, 1024 * objects), np.int32)).clock.now

    per_object = [cycles(kind, 5) - cycles(kind, 4) for kind in (AIEDevice.npu1, AIEDevice.npu2)]
    assert per_object == [1024 + 1, 512 + 1]


def test_a_design_keeps_its_state_between_commands():
    def total(source, result):
        result[0] = result[0] + source[0]

    built, result = one_core(total, array(1), array(1)), np.zeros(1, np.int32)
    partition, seen = None, []
    for value in (1, 10, 100):
        partition = simulate(built, np.array([value], np.int32), result, partition=partition)
        seen.append(int(result[0]))
    assert seen == [1, 10, 101]
