"""The high level as it is since July 2026: its runtime, its placement and its own DMA."""

import itertools

import numpy as np
import pytest
from xsched_npu_sim import DesignError, NpuError
from xsched_npu_sim._design import from_xclbin
from xsched_npu_sim._layout import Layout
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import DMAChannelDir, WireBundle
from xsched_npu_sim.aie.extras.dialects.ext import memref
from xsched_npu_sim.aie.iron import (
    Acquire,
    Bd,
    BdIteration,
    Buffer,
    CascadeFlow,
    DmaChannel,
    Flow,
    Kernel,
    Lock,
    ObjectFifo,
    PacketFlow,
    Program,
    Release,
    Runtime,
    TaskGroup,
    TileDma,
    Worker,
    WorkerRuntimeBarrier,
)
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.iron.dataflow import ObjectFifoEndpoint
from xsched_npu_sim.aie.iron.device import (
    NPU1,
    AnyComputeTile,
    AnyMemTile,
    AnyShimTile,
    NPU1Col1,
    NPU2Col3,
    Tile,
    from_name,
)
from xsched_npu_sim.aie.iron.placers import SequentialPlacer

from tests.npu.support import array, copy, decoded, intervals, program_of, simulate, type_of

VALUES = np.arange(1, 9, dtype=np.int32)


def pump(source, sink):
    copy(source.acquire(1), sink.acquire(1))
    source.release(1)
    sink.release(1)


def fill_and_drain(source, result, way_in, way_out):
    way_in.fill(source)
    way_out.drain(result, wait=True)


def run(program, *buffers):
    """Returns the last buffer, as a list."""
    simulate(program.resolve_program().built, *buffers)
    return buffers[-1].tolist()


def through(fifo_in, fifo_out, workers=(), *, size=8, values=VALUES, sequence=fill_and_drain):
    result = np.zeros(size, values.dtype)
    arguments = [type_of(values), type_of(result), fifo_in.prod(), fifo_out.cons()]
    return run(program_of(sequence, arguments, workers), values.copy(), result)


def forwarded(sequence):
    fifo = ObjectFifo(array(2))
    return through(fifo, fifo.cons().forward(), sequence=sequence)


def design_of(program, *placer):
    return from_xclbin(program.resolve_program(*placer).built.xclbin)


# The runtime.


def test_a_function_and_a_block_lower_to_the_same_files():
    def built(as_block):
        fifo_in, fifo_out = ObjectFifo(array(4), name="in"), ObjectFifo(array(4), name="out")
        worker = Worker(pump, [fifo_in.cons(), fifo_out.prod()])
        if not as_block:
            arguments = [array(8), array(8), fifo_in.prod(), fifo_out.cons()]
            return program_of(fill_and_drain, arguments, [worker]).resolve_program().built
        runtime = Runtime()
        with runtime.sequence(array(8), array(8)) as (source, result):
            runtime.start(worker)
            runtime.fill(fifo_in.prod(), source)
            runtime.drain(fifo_out.cons(), result, wait=True)
        return Program(NPU1(), runtime).resolve_program(SequentialPlacer()).built

    assert built(True) == built(False)


def test_groups_free_their_descriptors_for_the_next():
    def sequence(source, result, way_in, way_out):
        for turn in range_(40):
            group, place = TaskGroup(), 2 * (turn % 4)
            way_in.fill(source, offset=6 - place, sizes=[2], group=group)
            way_out.drain(result, offset=place, transfer_len=2, wait=True, group=group)
            group.finish()

    assert forwarded(sequence) == [7, 8, 5, 6, 3, 4, 1, 2]


def test_a_task_can_be_awaited_and_freed_by_hand():
    def sequence(source, result, way_in, way_out):
        for buffer in [source] + [result] * 20:
            filling = way_in.fill(buffer, sizes=[2, 2, 2], strides=[2, 4, 1], managed=False)
            way_out.drain(source if buffer is result else result, wait=True, managed=False).await_()
            filling.free()

    assert forwarded(sequence) == [1, 2, 5, 6, 3, 4, 7, 8]


def test_an_ungrouped_drain_waits_only_at_the_end():
    def sequence(_, both, way_in, way_out):
        way_out.drain(both, offset=4, sizes=[4], wait=True)
        way_in.fill(both, sizes=[4])

    fifo = ObjectFifo(array(2))
    arguments = [array(8), array(8), fifo.prod(), fifo.cons().forward().cons()]
    assert run(program_of(sequence, arguments), VALUES, VALUES.copy()) == [1, 2, 3, 4] * 2


@pytest.mark.parametrize(
    ("second", "message"),
    [(TaskGroup, "this TaskGroup is never finished"), (lambda: None, "strict_task_groups=False")],
)
def test_groups_that_upstream_refuses_are_refused(second, message):
    def sequence(source, result, way_in, way_out):
        way_in.fill(source, group=TaskGroup())
        way_out.drain(result, wait=True, group=second())

    with pytest.raises(DesignError, match=message):
        forwarded(sequence)


def test_the_sequence_sets_parameters_and_barriers():
    fifo, barrier = ObjectFifo(array(2)), WorkerRuntimeBarrier()
    chosen, pinned = Buffer(array(1)), Buffer(array(1), address=0x400)

    def report(out, barrier, *parameters):
        barrier.wait_for_value(1)
        result = out.acquire(1)
        result[0], result[1] = (parameter[0] for parameter in parameters)
        out.release(1)

    def sequence(result, way_out):
        chosen[0] = 5
        aiex.npu_write32(0x400, 6, column=0, row=2)
        barrier.set(1)
        way_out.drain(result, wait=True)

    worker = Worker(report, [fifo.prod(), barrier, chosen, pinned])
    assert run(program_of(sequence, [array(2), fifo.cons()], [worker]), np.zeros(2, np.int32)) == [
        5,
        6,
    ]


def test_a_buffer_cannot_lie_on_the_stack():
    worker = Worker(lambda _: None, [Buffer(array(1), address=0x100)])
    with pytest.raises(DesignError, match="no 4 free bytes at 0x100"):
        program_of(lambda: None, [], [worker]).resolve_program()


@pytest.mark.parametrize("reuses", [False, True])
def test_a_trace_has_the_next_buffer_or_follows_the_last(reuses):
    fifo_in, fifo_out = ObjectFifo(array(4)), ObjectFifo(array(4))
    worker = Worker(pump, [fifo_in.cons(), fifo_out.prod()])
    # The output has the channel that a trace would take by choice.
    arguments = [array(8), array(8), fifo_in.prod(), fifo_out.cons(channel=1)]
    program = program_of(fill_and_drain, arguments, [worker], NPU1Col1)
    program.enable_trace(1024, reuse_output_buffer=reuses)
    built, memory = program.resolve_program().built, np.zeros(8 + 256, np.int32)
    simulate(built, VALUES, *([memory] if reuses else [memory[:8], memory[8:]]))
    assert (memory[:8] == VALUES).all()
    assert intervals(decoded(memory[8:], built))["LOCK_STALL"]


# Placement.


def places_of(workers, target=NPU1, *placer):
    design = design_of(program_of(lambda: None, [], workers, target), *placer)
    return [tuple(core.tile) for core in design.cores]


def test_workers_fill_columns_around_what_is_pinned():
    tiles = [None, Tile(0, 3), Tile(col=2), Tile(row=5), AnyComputeTile, None]
    workers = [Worker(None, tile=tile) for tile in tiles]
    assert places_of(workers) == [(0, 2), (0, 3), (2, 2), (0, 5), (0, 4), (1, 2)]
    workers = [Worker(None) for _ in range(3)]
    assert places_of(workers, NPU1, SequentialPlacer(2)) == [(0, 2), (0, 3), (1, 2)]
    with pytest.raises(DesignError, match="no core left"):
        places_of([Worker(None) for _ in range(5)], NPU1Col1)


def test_a_cascade_runs_south_or_east():
    workers = [Worker(None) for _ in range(6)]
    for source, target in itertools.pairwise(workers):
        CascadeFlow(source, target)
    steps = np.diff(places_of(workers, NPU2Col3), axis=0).tolist()
    assert all(step in ([1, 0], [0, -1]) for step in steps)


def test_a_worker_with_more_inputs_than_channels_gets_neighbours():
    fifos, out = [ObjectFifo(array(1)) for _ in range(6)], ObjectFifo(array(6))

    def produce(end, value):
        end.acquire(1)[0] = value
        end.release(1)

    def gather(ends, sink):
        result = sink.acquire(1)
        for place, end in enumerate(ends):
            result[place] = end.acquire(1)[0]
        sink.release(1)

    workers = [Worker(produce, [fifo.prod(), 10 + n]) for n, fifo in enumerate(fifos)]
    workers.append(Worker(gather, [[fifo.cons() for fifo in fifos], out.prod()], while_true=False))
    program = program_of(lambda c, end: end.drain(c, wait=True), [array(6), out.cons()], workers)
    assert run(program, np.zeros(6, np.int32)) == list(range(10, 16))


def test_links_and_the_hosts_ends_spread_to_where_there_is_room():
    large = array(40_000)  # two links of these would fill more than a mem tile
    fifos = [ObjectFifo(large) for _ in range(4)]
    ends = [[fifo.prod(), fifo.cons().forward().cons()] for fifo in fifos]
    design = design_of(program_of(lambda _: None, [ends]))
    assert {tuple(fifo.ends[0].tile) for fifo in design.fifos} >= {(col, 1) for col in range(4)}


def test_devices_have_names():
    assert [type(from_name("NPU2", n_cols=n)).__name__ for n in (3, None)] == ["NPU2Col3", "NPU2"]
    with pytest.raises(DesignError, match="1 to 4 columns, not 5"):
        from_name("npu", n_cols=5)


# The options of a FIFO.


def test_padding_has_the_value_given():
    fifo = ObjectFifo(array(4, dtype=np.int8))
    padded = fifo.cons().forward(
        obj_type=array(12, dtype=np.int8),
        dims_to_stream=[(4, 1)],
        pad_dimensions=[(4, 4)],
        pad_value=-3,
    )
    assert through(fifo, padded, size=12, values=VALUES[:4].astype(np.int8)) == [
        *[-3] * 4,
        1,
        2,
        3,
        4,
        *[-3] * 4,
    ]


def test_initial_values_are_sent_in_the_consumers_pieces_for_each_pass():
    def table(size):
        fifo = ObjectFifo(array(4), depth=1, init_values=[VALUES[:4]], consumer_obj_type=array(2))
        fifo.set_iter_count(3)
        fifo.prod().endpoint = ObjectFifoEndpoint(AnyMemTile.copy())
        out = ObjectFifo(array(2))
        worker = Worker(pump, [fifo.cons(), out.prod()])
        program = program_of(
            lambda c, end: end.drain(c, wait=True), [array(size), out.cons()], [worker]
        )
        return run(program, np.zeros(size, np.int32))

    assert table(12) == [1, 2, 3, 4] * 3
    with pytest.raises(NpuError, match="has moved all 3 objects"):
        table(14)


def test_a_fifo_takes_the_channel_and_the_memory_that_it_asks_for():
    fifo_in, fifo_out = ObjectFifo(array(8), name="in"), ObjectFifo(array(8))
    own = ObjectFifo(array(8), name="own", delegate_tile=Tile(0, 3), disable_synchronization=True)

    def work(source, to_self, from_self, sink):
        pump(source, to_self)
        pump(from_self, sink)

    worker = Worker(work, [fifo_in.cons(channel=1), own.prod(), own.cons(), fifo_out.prod()])
    arguments = [array(8), array(8), fifo_in.prod(tile=Tile(2, 0)), fifo_out.cons()]
    program = program_of(fill_and_drain, arguments, [worker])
    ends = Layout(design_of(program)).attachments
    assert (ends["in", 0].tile, ends["in", 1].channel, ends["own", 0].ring.tile) == (
        (2, 0),
        1,
        (0, 3),
    )
    assert run(program, VALUES, np.zeros_like(VALUES)) == VALUES.tolist()


def test_a_kernel_can_be_given_a_view():
    def tail(shift):
        fifo_in, fifo_out = ObjectFifo(array(8)), ObjectFifo(array(2))
        passthrough = Kernel("passthrough", "none.o", [array(2), array(2)])

        def work(source, sink):
            passthrough(memref.view(source.acquire(1), [2], shift=shift), sink.acquire(1))
            sink.release(1)

        worker = Worker(work, [fifo_in.cons(), fifo_out.prod()], while_true=False)
        return through(fifo_in, fifo_out, [worker], size=2)

    assert tail(6) == [7, 8]
    with pytest.raises(DesignError, match=r"at byte 28 is outside a int32\[8\]"):
        tail(7)


# DMA and routes that a design writes itself.


def by_hand(tile, routes, size, *, packet=None, pad_value=0, **sending):
    """Takes 8 values into a tile's memory, and sends them on as `sending` says."""
    memory, free, full = Buffer(array(8)), Lock(tile, init=1), Lock(tile)
    runs = size // sending.get("length", 8)
    taking = Bd(memory, acquires=[Acquire(free)], releases=[Release(full, runs)])
    giving = Bd(memory, acquires=[Acquire(full)], packet=packet, **sending)
    channels = [
        DmaChannel(DMAChannelDir.S2MM, 0, [taking]),
        DmaChannel(DMAChannelDir.MM2S, 0, [giving], pad_value),
    ]

    def sequence(source, result, *_):
        aiex.dma_start_task(aiex.shim_dma_single_bd_task("down", source.op))
        back = aiex.shim_dma_single_bd_task("up", result.op, issue_token=True)
        aiex.dma_start_task(back)
        aiex.dma_await_task(back)

    runtime = Runtime(sequence, [array(8), array(size)])
    for route in routes:
        runtime.add_flow(route)
    runtime.add_tile_dma(TileDma(tile, channels))
    return run(Program(NPU1(), runtime), VALUES, np.zeros(size, np.int32))


@pytest.mark.parametrize(
    ("sending", "expected"),
    [
        ({"sizes": [4, 2], "strides": [1, 4]}, [1, 5, 2, 6, 3, 7, 4, 8]),
        ({"length": 2, "offset": 1, "iteration": BdIteration(3, 2, 1)}, [4, 5, 6, 7, 2, 3, 4, 5]),
        (
            {
                "length": 5,
                "sizes": [2],
                "strides": [1],
                "pad_dimensions": [(1, 2)],
                "pad_value": 99,
            },
            [99, 1, 2, 99, 99],
        ),
        ({"packet": (0, 5)}, VALUES.tolist()),
    ],
)
def test_a_tiles_dma_runs_its_descriptors(sending, expected):
    shim, tile = AnyShimTile.copy(), AnyMemTile.copy()
    up = (
        PacketFlow(5, tile, shim, shim_symbol="up")
        if "packet" in sending
        else Flow(tile, shim, shim_symbol="up")
    )
    routes = [Flow(shim, tile, shim_symbol="down"), up]
    assert by_hand(tile, routes, len(expected), **sending) == expected


class Switches:
    """A design's own part, which joins the shim of column 0 to its mem tile both ways."""

    def __init__(self, upward_channel):
        self.upward_channel = upward_channel

    def resolve(self):
        shim, north, south, dma = Tile(0, 0).op, WireBundle.North, WireBundle.South, WireBundle.DMA
        boxes = [
            (placed.shim_mux(shim), [(dma, 0, north, 3), (north, 2, dma, 0)]),
            (
                placed.switchbox(shim),
                [(south, 3, north, self.upward_channel), (north, 0, south, 2)],
            ),
            (placed.switchbox(Tile(0, 1).op), [(south, 1, dma, 0), (dma, 0, south, 0)]),
        ]
        for box, connections in boxes:
            box(lambda connections=connections: [placed.connect(*ports) for ports in connections])
        placed.shim_dma_allocation("down", shim, DMAChannelDir.MM2S, 0)
        placed.shim_dma_allocation("up", shim, DMAChannelDir.S2MM, 0)


def test_switches_can_be_connected_by_hand():
    assert by_hand(Tile(0, 1), [Switches(1)], 8) == VALUES.tolist()
    with pytest.raises(DesignError, match="no switch sends to this South 1"):
        by_hand(Tile(0, 1), [Switches(2)], 8)
