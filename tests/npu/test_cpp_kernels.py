"""Compiled kernels: which source is taken, their cycles, their faults, and their preemption."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from xsched_npu_sim import DesignError, DeviceError, NpuError, driver, toolchain
from xsched_npu_sim._array import partition, process
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.aie import (
    WireBundle,
    buffer,
    cascade_flow,
    core,
    flow,
    object_fifo,
    tile,
)
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.utils.trace import configure_simple_tracing_aie2

from tests.npu.support import (
    CONSUME,
    EXAMPLES,
    FOREVER,
    PRODUCE,
    Loaded,
    apply_cpp,
    array,
    cpp,
    decoded,
    intervals,
    one_core,
    placed,
    simulate,
)
from tests.support import wait_until, xsched

SOURCE = Path(__file__).with_name("kernels.cc").read_text()
VALUES = np.random.default_rng(0).integers(-9999, 9999, 4096, np.int16)
OWN_SCALE = """
extern "C" void scale(short *in, short *out, int *factor, int count) {
    for (int i = 0; i < count; i++) out[i] = in[i] - *factor + OFFSET;
}
"""

pytestmark = pytest.mark.long


def scaled_by_3(built):
    result = np.zeros(4096 + 4096, np.int16)
    simulate(built, VALUES, np.array([3], np.int32), result)
    return result[:4096]


@pytest.fixture
def design(tmp_path):
    return Path(shutil.copy(EXAMPLES / "vector_scale" / "design.py", tmp_path))


@pytest.mark.parametrize("name", ["scale.cc", "another_name.cc"])
def test_a_kernel_named_like_one_of_ours_gives_its_own_result(design, name, caplog):
    design.with_name(name).write_text(OWN_SCALE)
    built = toolchain.build(design, cflags=["-DOFFSET=10"])
    assert (scaled_by_3(built) == VALUES + 7).all()
    assert not caplog.messages


def test_sources_that_are_given_are_linked_together(design):
    sources = [design.with_name("first.cpp"), design.with_name("second.cpp")]
    sources[0].write_text(f"extern int OFFSET;{OWN_SCALE}")
    sources[1].write_text("int OFFSET = 4;")
    assert (scaled_by_3(toolchain.build(design, sources=sources)) == VALUES + 1).all()


def test_with_no_source_numpy_stands_in_and_the_build_says_so(design, caplog):
    assert (scaled_by_3(toolchain.build(design)) == VALUES * 3).all()
    (message,) = caplog.messages
    assert "no C++ source was found for 'scale'" in message


def test_a_source_without_the_function_is_not_passed_over(design):
    design.with_name("scale.cc").write_text("void scale() {}")
    with pytest.raises(DesignError, match=r"scale\.cc has no extern \"C\" function named 'scale'"):
        toolchain.build(design)


def test_the_compilers_error_is_shown_and_nothing_is_written(design, tmp_path):
    (tmp_path / "elsewhere.cpp").write_text(OWN_SCALE)
    build = ("npu", "build", design, "--out", "out", "--source", "elsewhere.cpp")
    result = xsched(*build, "--cflags=-DOFFSET=nonsense", cwd=tmp_path, check=False)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "cannot compile elsewhere.cpp" in result.stderr and "nonsense" in result.stderr
    assert not (tmp_path / "out").exists()


def test_scalars_of_every_kind_arrive():
    numbers = (-5, 2.5, -0.75, 1 << 31, -300, 77, -9)
    types = (np.int8, np.float32, bfloat16, np.uint32, np.int16, np.int32, np.int32)
    objects = (array(1), array(7, dtype=np.float32))
    kernel, result = cpp(SOURCE, "mixed", *objects, *types), np.zeros(7, np.float32)
    simulate(
        one_core(lambda *given: kernel(*given, *numbers), *objects), np.zeros(1, np.int32), result
    )
    assert tuple(result) == numbers


def traced(name, count=1024):
    """Four objects, with a preempt point after each, and a trace in a third buffer."""

    def body():
        line = array(1024, dtype=np.int16)
        shim, place = tile(0, 0), tile(0, 2)
        fifo_in, fifo_out = (
            object_fifo("in", shim, place, 2, line),
            object_fifo("out", place, shim, 2, line),
        )
        flow(place, WireBundle.Trace, 0, shim, WireBundle.DMA, 1)

        @core(place)
        def program():
            for _ in range_(FOREVER):
                objects = fifo_in.acquire(CONSUME, 1), fifo_out.acquire(PRODUCE, 1)
                cpp(SOURCE, name, line, line, np.int32)(*objects, count)
                fifo_in.release(CONSUME, 1)
                fifo_out.release(PRODUCE, 1)

        @aiex.runtime_sequence(*[array(4096, dtype=np.int16)] * 2)
        def sequence(source, result):
            configure_simple_tracing_aie2(place, shim)
            aiex.npu_dma_memcpy_nd(fifo_in, 1, source)
            for piece in range(4):
                aiex.npu_dma_memcpy_nd(fifo_out, 0, result, offsets=[1024 * piece], sizes=[1024])
                aiex.dma_wait(fifo_out)
                aiex.npu_preempt(2)

    return placed(body), VALUES, np.zeros_like(VALUES), np.zeros(2048, np.uint32)


def test_cycles_come_from_the_operations_executed():
    def measure(count):
        built, *buffers = traced("triple", count)
        counters = simulate(built, *buffers).counters
        events = intervals(decoded(buffers[2], built))
        cycles = events["INSTR_EVENT_1"][0][0] - events["INSTR_EVENT_0"][0][0]
        return cycles, len(events["INSTR_VECTOR"]) // 4, counters["operations"] // 4

    (cycles, *whole), (half_cycles, *half) = measure(1024), measure(512)
    assert (whole, half) == ([32, 2 * 1024], [16, 2 * 512])
    # A store of 64 bytes takes two cycles. The NPU1 capture of such a loop took 72 in all.
    assert cycles - half_cycles == 2 * 16
    assert 64 <= cycles <= 80


def test_a_kernel_reads_the_clock_that_the_trace_shows():
    built, *buffers = traced("timed")
    simulate(built, *buffers)
    before, after = buffers[1].view(np.int64).reshape(4, -1)[:, :2].T
    events = intervals(decoded(buffers[2], built))
    begun, ended = (np.array(events[f"INSTR_EVENT_{n}"])[:, 0] for n in (0, 1))
    assert list(np.diff(before)) == list(np.diff(begun))
    assert all(0 < overhead < 16 for overhead in (after - before) - (ended - begun))


@pytest.mark.parametrize("level", [1, 2, 3])
def test_preemption_changes_no_result_and_no_trace(context, level):
    calm, victim, rival = (Loaded(context, *traced(name)) for name in ("churn", "churn", "triple"))
    expected, rng = [calm.run(), calm.run()], random.Random(level)
    assert expected[0][1] != expected[1][1] and any(expected[0][2])
    cycles = calm.queue.stats().cycles // 2
    queue = victim.queue
    hold = {1: [], 2: [queue.deactivate], 3: [queue.deactivate, queue.interrupt]}[level]
    for contents in expected:
        context.step(0)
        ticket = victim.launch()
        while not queue.wait(ticket, 0):
            context.step(cycles // 20 + rng.randrange(cycles // 10))
            for action in hold:
                action()
            rivals_ticket = rival.launch()
            while not rival.queue.wait(rivals_ticket, 0):
                context.step(cycles // 100)
            queue.restore()
            queue.reactivate()
        assert victim.contents() == contents
    context.step(None)
    assert queue.stats().cycles == 2 * cycles
    assert queue.stats().preemptions >= {1: 0, 2: 6, 3: 12}[level]


def misbehaving():
    return one_core(cpp(SOURCE, "misbehave", array(1), array(1)), array(1), array(1))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (1, "crashed: Segmentation fault"),
        (2, r"crashed: Aborted .*\*in != 2"),
        (3, "exited with 5"),
        (6, "exited with 1 .*calls put_ms, and the simulator has no streams that a core writes"),
    ],
)
def test_a_kernel_that_dies_fails_only_its_own_command(context, fault, cause):
    with driver.Context("npu1") as other:
        guilty, bystander = (
            Loaded(c, misbehaving(), *np.zeros((2, 1), np.int32)) for c in (context, other)
        )
        same_process = bystander.run()
        guilty.buffers[0].data[0] = fault
        with pytest.raises(DeviceError, match=rf"the kernel misbehave on core \(0,2\) {cause}"):
            guilty.run()
        assert bystander.run() == same_process
    guilty.buffers[0].data[0] = 0
    assert any(guilty.run()[1])


def test_others_run_beside_a_kernel_that_never_ends_and_its_process_goes_with_it(context):
    with driver.Context("npu1") as other:
        guilty = Loaded(other, misbehaving(), *np.zeros((2, 1), np.int32))
        kernel_process = Path("/proc", str(int.from_bytes(guilty.run()[1], "little")))
        guilty.buffers[0].data[0] = 4
        other.step(0)
        ticket = guilty.launch()
        bystander = Loaded(context, misbehaving(), *np.zeros((2, 1), np.int32))
        bystanders_ticket = bystander.launch()
        other.step(1 << 20)
        assert bystander.queue.wait(bystanders_ticket, 0) and not guilty.queue.wait(ticket, 0)
        assert kernel_process.exists()
    wait_until(lambda: not kernel_process.exists(), "the kernel's process to end")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (4, r"(?s)hung: .*core \(0,2\) is still in the kernel misbehave"),
        (5, "blocked in a system call"),
    ],
)
def test_a_kernel_that_never_ends_is_named(monkeypatch, fault, cause):
    monkeypatch.setattr(partition, "WATCHDOG_S", 0.01)
    monkeypatch.setattr(process, "SILENCE_S", 0.2 if fault == 5 else 60)
    with pytest.raises(NpuError, match=cause):
        simulate(misbehaving(), np.array([fault], np.int32), np.zeros(1, np.int32))


def cascade(sent, summed, sender=(1, 3)):
    def body():
        shim, upper, lower = tile(0, 0), tile(*sender), tile(1, 2)
        fifo_in, fifo_out = (
            object_fifo("in", shim, upper, 1, array(16)),
            object_fifo("out", lower, shim, 1, array(16)),
        )
        if upper.row == lower.row:
            cascade_flow(upper, lower)
        send, sum_up = (
            cpp(SOURCE, name, array(16), array(16), np.int32) for name in ("send", "sum_up")
        )
        unused = buffer(upper, array(16))
        core(upper)(lambda: send(fifo_in.acquire(CONSUME, 1), unused, sent))

        @core(lower)
        def program():
            sum_up(unused, fifo_out.acquire(PRODUCE, 1), summed)
            fifo_out.release(PRODUCE, 1)

        @aiex.runtime_sequence(array(16), array(16))
        def sequence(source, result):
            aiex.npu_dma_memcpy_nd(fifo_in, 1, source)
            aiex.npu_dma_memcpy_nd(fifo_out, 0, result)
            aiex.dma_wait(fifo_out)

    result = np.zeros(16, np.int32)
    simulate(placed(body), np.arange(16, dtype=np.int32), result)
    return result


@pytest.mark.parametrize("sender", [(1, 3), (0, 2)], ids=["south by default", "east"])
def test_a_cascade_carries_every_word(sender):
    assert (cascade(3000, 3000, sender) == 3000 * np.arange(16) + sum(range(3000))).all()


def test_a_cascade_that_runs_dry_or_is_missing_is_named():
    with pytest.raises(NpuError, match=r"core \(1,2\) waits for the cascade in the kernel sum_up"):
        cascade(5, 6)
    with pytest.raises(NpuError, match="uses a cascade that goes to no core"):
        apply_cpp(SOURCE, "send", *np.zeros((2, 16), np.int32), 1)
