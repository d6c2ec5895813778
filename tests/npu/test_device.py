"""The shared device: columns, counters and preemption, in exact modelled cycles."""

import random

import numpy as np
import pytest
from xsched_npu.plugin import NpuPlatform
from xsched_npu_sim import DeviceError, driver, toolchain
from xsched_npu_sim._array.controller import INSTRUCTION_CYCLES
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import core, object_fifo, object_fifo_link, tile
from xsched_npu_sim.aie.iron.controlflow import range_

from tests.npu.support import CONSUME, EXAMPLES, FOREVER, PRODUCE, Loaded, array, example, placed
from tests.support import XSCHED, run, xsched

RANDOM = np.random.default_rng(0)
PIECES = 8


def noise(count):
    return RANDOM.integers(0, 256, count, np.uint8)


def add_one(context, size=4800):
    built = example("add_one/design.py", "--cores", 3, "--size", size)
    return Loaded(context, built, noise(4 * size), np.zeros(size, np.int32))


def matmul(context, columns=4):
    built = example("matmul/design.py", "--size", 128, "--columns", columns)
    return Loaded(context, built, noise(2 << 14), noise(2 << 14), np.zeros(1 << 14, np.int32))


def in_pieces(context):
    """Four columns wide, with a preempt point after each of its pieces."""

    def body():
        shim, memory, place = (tile(0, row) for row in range(3))
        object_fifo("in", shim, memory, 2, array(1024))
        inner = object_fifo("inner", memory, place, 2, array(1024))
        fifo_out = object_fifo("out", place, shim, 2, array(1024))
        object_fifo_link("in", inner)

        @core(place)
        def program():
            for _ in range_(FOREVER):
                values, results = inner.acquire(CONSUME, 1), fifo_out.acquire(PRODUCE, 1)
                for i in range_(1024):
                    results[i] = values[i] * 3
                inner.release(CONSUME, 1)
                fifo_out.release(PRODUCE, 1)

        @aiex.runtime_sequence(array(PIECES * 1024), array(PIECES * 1024))
        def sequence(source, result):
            for piece in range(PIECES):
                part = {"offsets": [0, 0, 0, 1024 * piece], "sizes": [1, 1, 1, 1024]}
                aiex.npu_dma_memcpy_nd("in", 1, source, **part)
                aiex.npu_dma_memcpy_nd("out", 0, result, **part)
                aiex.dma_wait("out")
                aiex.npu_preempt(1)

    return Loaded(context, placed(body), noise(PIECES << 12), np.zeros(PIECES << 10, np.int32))


def starts_of(context, designs):
    context.step(0)
    origin = designs[0].queue.stats().clock
    for design in designs:
        design.launch()
    context.step(None)
    for design in designs:
        design.queue.synchronize()
    stats = [design.queue.stats() for design in designs]
    return [s.last_start - origin for s in stats], [s.cycles for s in stats]


def test_contexts_run_side_by_side_where_their_columns_fit(context):
    with driver.Context("npu1") as other:
        designs = [add_one(context), add_one(other), matmul(context, columns=2), add_one(other)]
        starts, cycles = starts_of(context, designs)
    assert starts == [0, 0, 0, min(cycles[:3])]


def test_wide_contexts_take_turns(context):
    starts, cycles = starts_of(context, [matmul(context), add_one(context), matmul(context)])
    assert starts == [0, cycles[0], cycles[0] + cycles[1]]


def test_the_counters_are_exact_and_under_the_peaks(context):
    design = matmul(context)
    design.run()
    before = design.queue.stats()
    design.run()
    stats, peaks = design.queue.stats() - before, design.queue.peaks
    assert stats.operations == 2 * 128**3
    assert (stats.link_read_bytes, stats.link_write_bytes) == (2 * 2 * 128**2, 4 * 128**2)
    assert peaks == driver.peaks("npu1") == (4 * 2048, 1984, 64, 1_600_000_000, 2048, 4096, 16)
    assert driver.peaks("npu2").operations_per_cycle == 8 * 4096
    assert stats.operations < stats.cycles * peaks.operations_per_cycle
    assert stats.link_read_bytes < stats.memory_bytes < stats.cycles * peaks.memory_bytes_per_cycle


@pytest.mark.parametrize("level", [1, 2, 3])
def test_how_long_a_newcomer_waits_at_each_level(context, level):
    victim, newcomer = in_pieces(context), add_one(context)
    expected = victim.run()
    whole = victim.queue.stats().cycles
    piece, asked_at = whole // PIECES, whole // PIECES + 1000
    assert whole == PIECES * piece > 10 * INSTRUCTION_CYCLES
    victim.buffers[1].data[:] = 0

    context.step(0)
    victim.launch()
    context.step(asked_at)
    now = victim.queue.stats().clock
    if level >= 2:
        victim.queue.deactivate()
    if level == 3:
        victim.queue.interrupt()
    ticket = newcomer.launch()
    context.step(None)
    newcomer.queue.wait(ticket)

    # A column copies 8 bytes a cycle, after 256 cycles of set-up.
    save_mem_tile = 256 + 2 * 4096 // 8
    save_all = save_mem_tile + (4 * 4096 + 1024 + 2048) // 8
    delay = {1: whole - asked_at, 2: piece - 1000 + save_mem_tile, 3: save_all}[level]
    assert newcomer.queue.stats().last_start - now == delay
    if level > 1:
        stats = victim.queue.stats()
        assert (stats.preemption_delay, stats.preemptions, stats.completed) == (delay, 1, 1)
    victim.queue.restore()
    victim.queue.reactivate()
    victim.queue.synchronize()
    stats = victim.queue.stats()
    assert victim.contents() == expected
    assert stats.cycles == 2 * whole
    assert stats.switch_cycles == 2 * {1: 0, 2: save_mem_tile, 3: save_all}[level]


def test_level_2_without_points_ends_the_command_and_holds_the_next(context):
    design = add_one(context)
    context.step(0)
    first, second = design.launch(), design.launch()
    context.step(500)
    design.queue.deactivate()
    context.step(1 << 30)
    assert (design.queue.wait(first, 0), design.queue.wait(second, 0)) == (True, False)
    stats = design.queue.stats()
    assert stats.preemption_delay == stats.cycles - 500


def traced_scale(context):
    return Loaded(context, example("vector_scale/design.py"), noise(8192), noise(4), noise(16384))


def convolution(context):
    return Loaded(context, example("conv2d/design.py"), noise(8192), noise(3456), noise(12288))


@pytest.mark.parametrize("make", [add_one, matmul, traced_scale, convolution, in_pieces])
def test_random_interrupts_with_another_context_in_between_change_no_bit(context, make):
    calm, design, rng = make(context), make(context), random.Random(1)
    for ours, theirs in zip(design.buffers, calm.buffers, strict=True):
        ours.data[:] = theirs.data
    expected, cycles = calm.run(), calm.queue.stats().cycles
    with driver.Context("npu1") as other:
        rival = in_pieces(other)
        rival_expected = rival.run()
        context.step(0)
        ticket = design.launch()
        while not design.queue.wait(ticket, 0):
            restoring = design.queue.stats().preemption_delay
            context.step(restoring + rng.randint(1, cycles // 6))
            design.queue.interrupt()
            rival.buffers[1].data[:] = 0
            rival.launch()
            context.step(1 << 30)
            assert rival.contents() == rival_expected
            context.step(0)
            design.queue.restore()
    stats = design.queue.stats()
    assert stats.preemptions >= 5
    assert (design.contents(), stats.cycles) == (expected, cycles)


def test_a_held_queue_is_busy_and_counts_its_wait(context):
    held, other = add_one(context), matmul(context)
    held.queue.deactivate()
    held.launch()
    other.run()
    assert not held.queue.is_idle()
    assert held.queue.stats().held_level == 2
    held.queue.reactivate()
    held.queue.synchronize()
    assert held.queue.is_idle()
    stats = held.queue.stats()
    assert (stats.held_level, stats.wait_cycles) == (0, other.queue.stats().cycles)


def test_a_fault_fails_one_launch_and_the_design_starts_afresh(context):
    design = add_one(context)
    short = driver.Buffer(context, 8)
    bad = design.queue.launch(design.program, [design.buffers[0], short])
    source, result = design.run()
    assert np.array_equal(np.frombuffer(result, np.int32), np.frombuffer(source, np.int32) + 1)
    with pytest.raises(DeviceError, match="of host buffer 1, which has 8"):
        design.queue.wait(bad)
    with pytest.raises(DeviceError, match="was given 1"):
        design.queue.wait(design.queue.launch(design.program, design.buffers[:1]))


def test_handles_are_checked(context):
    design = add_one(context)
    with driver.Context("npu1") as other, pytest.raises(DeviceError, match="has no buffer"):
        design.queue.launch(design.program, [driver.Buffer(other, 8)])
    with pytest.raises(DeviceError, match="starts with 06030100 or 06040100"):
        driver.Program(context, [1, 2, 3, 4])
    context.close()
    with pytest.raises(DeviceError, match="closed"):
        design.launch()


def test_the_probe_runs_one_command():
    assert run(*NpuPlatform().probe()).stderr == ""


@pytest.mark.long
def test_an_unmodified_host_script_is_scheduled_by_the_shim(server, spawn, tmp_path):
    toolchain.save(example("add_one/design.py"), tmp_path)
    host = [EXAMPLES / "add_one" / "host.py", "-x", "final.xclbin", "-i", "insts.txt", "-k", "MLIR"]
    command = (
        XSCHED,
        "run",
        "--platform",
        "npu",
        "--priority",
        -256,
        "--",
        XSCHED,
        "npu",
        "python",
    )
    process = spawn(*command, *host, cwd=tmp_path)
    queue = server.queue_of(process, platform="npu", device="npu1", level=3)
    assert process.poll() is None
    xsched("hint", "--pid", queue["pid"], "--priority", 0)
    assert process.communicate()[0] == "PASS\n"
