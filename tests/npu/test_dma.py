"""Hand-written DMA and packets; a FIFO's padding, initial values and real depth."""

import numpy as np
import pytest
from xsched_npu_sim import DesignError, NpuError
from xsched_npu_sim._design import from_xclbin
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import (
    DMAChannelDir,
    LockAction,
    WireBundle,
    buffer,
    core,
    dma_bd,
    dma_start,
    flow,
    lock,
    memtile_dma,
    next_bd,
    object_fifo,
    object_fifo_link,
    packetflow,
    shim_dma_allocation,
    tile,
    use_lock,
)

from tests.npu.support import CONSUME, PRODUCE, array, placed, simulate

DMA, S2MM, MM2S = WireBundle.DMA, DMAChannelDir.S2MM, DMAChannelDir.MM2S
VALUES = np.arange(100, 132, dtype=np.int32)


def relay(place, words, *, dimensions=None, packet=None, free=2):
    """Channel 0 takes `words` into each of two buffers in turn, and sends them on."""
    buffers = [buffer(place, array(words)) for _ in range(2)]
    empty, full = lock(place, init=free, sym_name="empty"), lock(place, lock_id=0, sym_name="full")

    @memtile_dma(place)
    def program(block):
        for direction, locks, options in (
            (S2MM, (empty, full), {}),
            (MM2S, (full, empty), {"dimensions": dimensions, "packet": packet}),
        ):
            dma_start(direction, 0, dest=block[direction, 0])
            for number, memory in enumerate(buffers):
                with block[direction, number]:
                    use_lock(locks[0], LockAction.AcquireGreaterEqual)
                    dma_bd(memory, **options)
                    use_lock(locks[1], LockAction.Release)
                    next_bd(block[direction, 1 - number])


def run(body, sends, result_words):
    """`sends` are the options of each transfer to "in". "out" fills the result."""

    def design():
        body()

        @aiex.runtime_sequence(array(32), array(result_words))
        def sequence(source, result):
            for options in sends:
                aiex.dma_start_task(aiex.shim_dma_single_bd_task("in", source, **options))
            aiex.npu_dma_memcpy_nd("out", 15, result)
            aiex.dma_wait("out")

    result = np.zeros(result_words, np.int32)
    simulate(placed(design), VALUES, result)
    return result


def name_the_shims_channels():
    shim_dma_allocation("in", tile(0, 0), MM2S, 0)
    shim_dma_allocation("out", S2MM, 0, 0)  # the older spelling


def through_a_mem_tile(**options):
    def body():
        name_the_shims_channels()
        flow(tile(0, 0), DMA, 0, tile(0, 1), DMA, 0)
        flow(tile(0, 1), DMA, 0, tile(0, 0), DMA, 0)
        relay(tile(0, 1), 8, **options)

    return run(body, [{}], 32)


def test_descriptors_go_round_their_chain():
    result = through_a_mem_tile(dimensions=[(4, 1), (2, 4)])
    assert (result == VALUES.reshape(4, 2, 4).swapaxes(1, 2).ravel()).all()


def test_a_stuck_descriptor_names_its_lock():
    stuck = (
        r"S2MM 0 of mem tile \(0,1\) waits at .*test_dma.py:\d+ for lock 'empty' to go from 0 to 1"
    )
    with pytest.raises(NpuError, match=stuck):
        through_a_mem_tile(free=0)


def test_a_descriptor_stays_in_its_buffer():
    with pytest.raises(DesignError, match="this descriptor leaves the int32"):
        through_a_mem_tile(dimensions=[(4, 1), (2, 5)])


def two_ways(packet_id):
    """Packet 1 goes through a tile that copies, and packet 2 through one that transposes."""

    def body():
        name_the_shims_channels()
        for column, dimensions in ((1, None), (2, [(4, 1), (2, 4)])):
            packetflow(column, tile(0, 0), DMA, 0, tile(column, 1), DMA, 0)
            packetflow(8 + column, tile(column, 1), DMA, 0, tile(0, 0), DMA, 0, column == 2)
            relay(tile(column, 1), 8, dimensions=dimensions, packet=(0, 8 + column))

    sends = [
        {"offset": 8 * n, "sizes": [8], "packet": (0, way)} for n, way in enumerate((1, packet_id))
    ]
    return run(body, sends, 17)


def test_packets_find_their_way_and_keep_or_lose_their_header():
    result = two_ways(2)
    assert (result[:8] == VALUES[:8]).all()
    assert int(result[8]) & 0x7FFFFFFF == 3 << 21 | 1 << 16 | 10  # NPU1's columns count from 1
    assert (result[9:] == VALUES[8:16].reshape(2, 4).T.ravel()).all()
    with pytest.raises(NpuError, match="sends packet 5, which has no packetflow"):
        two_ways(5)


@pytest.mark.parametrize("released", [1, 0])
def test_a_shims_lock_orders_two_transfers(released):
    """The second transfer reads what the first has written, though both are started at once."""

    def body():
        for way, ends in (("first", (0, 1)), ("second", (1, 0))):
            object_fifo(f"{way} in", tile(ends[0], 0), tile(ends[0], 1), 1, array(32))
            object_fifo(f"{way} out", tile(ends[0], 1), tile(ends[1], 0), 1, array(32))
            object_fifo_link(f"{way} in", f"{way} out")

        @aiex.runtime_sequence(*[array(32)] * 3)
        def sequence(source, middle, result):
            shared = {"column": 1, "ddr_id": 1, "buffer_length": 32}
            aiex.npu_writebd(bd_id=0, lock_acq_enable=1, lock_acq_id=3, lock_acq_val=127, **shared)
            aiex.npu_writebd(bd_id=1, lock_rel_id=3, lock_rel_val=released, **shared)
            aiex.npu_push_queue(1, 0, MM2S, 0, False, 0, bd_id=0)
            aiex.npu_push_queue(1, 0, S2MM, 0, False, 0, bd_id=1)
            aiex.npu_dma_memcpy_nd("first in", 0, source)
            aiex.npu_dma_memcpy_nd("second out", 1, result)
            aiex.dma_wait("second out")

    middle, result = np.zeros((2, 32), np.int32)
    if released:
        simulate(placed(body), VALUES, middle, result)
        assert (result == VALUES).all()
    else:
        with pytest.raises(NpuError, match="waits for lock '3' to go from 0 to 1"):
            simulate(placed(body), VALUES, middle, result)


def test_a_mem_tile_pads_with_zeros():
    padding = [(1, 2), (3, 1)]

    def body():
        object_fifo("in", tile(0, 0), tile(0, 1), 2, array(4, 8))
        object_fifo(
            "out", tile(0, 1), tile(0, 0), 2, array(7, 12), [(4, 8), (8, 1)], padDimensions=padding
        )
        object_fifo_link("in", "out")

    assert (run(body, [{}], 84) == np.pad(VALUES.reshape(4, 8), padding).ravel()).all()


def test_initial_values_are_there_to_be_consumed():
    def body():
        object_fifo("out", tile(0, 1), tile(0, 0), 2, array(16), initValues=VALUES.reshape(2, 16))

    assert (run(body, [], 32) == VALUES).all()


@pytest.mark.parametrize(
    ("producer", "depth", "acquired", "expected"),
    [
        ((0, 1), 7, 1, [7, 2]),
        ((0, 1), 2, 3, [2, 4]),
        ((0, 1), 1, 1, [1, 1]),
        ((0, 1), [7, 5], 1, [7, 5]),
        ((0, 3), 7, 1, [7, 7]),
        ((2, 3), 7, 2, [2, 3]),
    ],
)
def test_a_fifo_has_the_depth_that_upstreams_lowering_gives(producer, depth, acquired, expected):
    def body():
        fifo = object_fifo("f", tile(*producer), tile(0, 2), depth, array(4))
        core(tile(0, 2))(lambda: fifo.acquire(CONSUME, acquired))
        if producer[1] > 1:
            core(tile(*producer))(lambda: fifo.acquire(PRODUCE, 1))

    (fifo,) = from_xclbin(placed(body).xclbin).fifos
    assert [end.depth for end in fifo.ends] == expected


def test_a_full_mem_tile_spills_into_its_neighbour():
    def body():
        object_fifo("in", tile(0, 0), tile(0, 1), 3, array(50_000))
        object_fifo("out", tile(0, 1), tile(0, 0), 3, array(50_000))
        object_fifo_link("in", "out")

        @aiex.runtime_sequence(array(200_000), array(200_000))
        def sequence(source, result):
            aiex.npu_dma_memcpy_nd("in", 1, source)
            aiex.npu_dma_memcpy_nd("out", 0, result)
            aiex.dma_wait("out")

    source, result = np.arange(200_000, dtype=np.int32), np.zeros(200_000, np.int32)
    simulate(placed(body), source, result)
    assert (result == source).all()
