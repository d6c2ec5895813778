"""The device's memory size, and moving a process's memory to the host and back."""

import sys
import threading

import pytest
from xsched_sim_transport import stop_devices
from xsched_systolic_sim import (
    NATIVE_FOLDER,
    Array,
    Context,
    Memory,
    Program,
    Queue,
    SystolicError,
    compile_layers,
    swap_in,
    swap_out,
)

from tests.support import XSCHED, run, wait_until
from tests.systolic.oracle import interpret

ARRAY, OTHER = Array(2, 3, 5, 32), Array(2, 3, 6, 32)
MIB = 1 << 20
BIG = 7 * MIB // 10 // 4  # words, of a device that has 1 MiB
# Takes 70% of ARRAY's device, and prints the status of that and of each call that it is told to
# make. Then it checks what it wrote.
HOG = r"""
#include <stdio.h>
#include <systolic.h>
#define SAY(status) (printf("%d\n", status), fflush(stdout))
int main(void) {
    systolic_context context;
    systolic_memory memory;
    systolic_queue queue;
    uint32_t word = 77;
    systolic_open(&(systolic_config){2, 3, 5, 32}, &context);
    systolic_queue_create(context, &queue);
    systolic_status status = systolic_memory_create(context, WORDS, &memory);
    SAY(status);
    if (status) return status != SYSTOLIC_OUT_OF_MEMORY;
    systolic_write(queue, memory, 999, &word, 1);
    for (char line[9]; fgets(line, sizeof line, stdin);)
        SAY(*line == 'o' ? systolic_swap_out() : systolic_swap_in());
    word = 0;
    return systolic_read(queue, memory, 999, &word, 1) || word != 77;
}
"""


@pytest.fixture(scope="module", autouse=True)
def small_devices():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XSCHED_SIM_MEMORY_MIB", "1")
        yield
    stop_devices()


@pytest.fixture
def context():
    with Context(ARRAY) as opened:
        wait_until(lambda: opened.memory_info() == (MIB, MIB), "an empty device")
        yield opened
    swap_in()


@pytest.fixture(scope="module")
def hog(tmp_path_factory):
    program = tmp_path_factory.mktemp("swap") / "hog"
    link = [f"-L{NATIVE_FOLDER}", "-lsystolic", f"-Wl,-rpath,{NATIVE_FOLDER}"]
    run("cc", f"-DWORDS={BIG}", f"-I{NATIVE_FOLDER}", "-o", program, "-xc", "-", *link, input=HOG)
    return program


def ask(process, call=None):
    if call:
        print(call, file=process.stdin, flush=True)
    return int(process.stdout.readline())


def launched(context, rng):
    """A queue with a launch of four tiles, its memory, and the DRAM that it must leave."""
    case = compile_layers(ARRAY, rng.integers(-9, 9, (4, 9)), [rng.integers(-9, 9, (6, 9))])
    queue, memory = Queue(context), Memory(context, len(case.dram))
    queue.write(memory, case.dram)
    queue.launch(Program(context, case.instructions, case.layers), memory)
    return queue, memory, interpret(case)[0]


@pytest.mark.parametrize(
    "prefix",
    [(), pytest.param((XSCHED, "run", "--"), marks=pytest.mark.long)],
    ids=["bare", "shim"],
)
def test_two_big_programs_fit_only_in_turn(context, hog, spawn, prefix, request):
    if prefix:
        request.getfixturevalue("server")
    first = spawn(*prefix, hog)
    assert ask(first) == 0
    assert context.memory_info() == (MIB, MIB - 4 * BIG)
    assert run(*prefix, hog).stdout == "7\n"

    assert ask(first, "out") == 0
    second = spawn(*prefix, hog)
    assert ask(second) == 0
    assert ask(first, "in") == 7
    assert [ask(second, "out"), ask(second, "out"), ask(first, "in"), ask(first, "in")] == [0] * 4
    assert context.memory_info().free == MIB - 4 * BIG
    for process in (first, second):
        process.stdin.close()
        assert process.wait() == 0


@pytest.mark.parametrize("calls", [[], ["out"]])
def test_a_killed_program_frees_what_it_had_on_the_device_and_no_more(context, hog, spawn, calls):
    process = spawn(hog)
    assert [ask(process, call) for call in (None, *calls)] == [0] * (1 + len(calls))
    process.kill()
    process.wait()
    wait_until(lambda: context.memory_info().free == MIB)
    with Memory(context, MIB // 4), pytest.raises(SystolicError, match="4 bytes are needed, and 0"):
        Memory(context, 1)


def test_a_launch_keeps_its_memory_counted_until_it_ends(context, rng):
    context.step(0)
    queue, memory, _ = launched(context, rng)
    taken = context.memory_info()
    memory.close()
    assert context.memory_info() == taken != (MIB, MIB)
    context.step(None)
    queue.synchronize()
    assert context.memory_info().free == MIB


@pytest.mark.parametrize("cycles", [0, 5, 33, 90, 250])
def test_a_launch_stops_for_a_swap_and_goes_on_with_the_same_bits(context, rng, cycles):
    context.step(0)
    queue, memory, expected = launched(context, rng)
    context.step(cycles)
    swapping = threading.Thread(target=swap_out)
    swapping.start()
    wait_until(lambda: context.memory_info().free == MIB or context.step(1))
    swapping.join()
    stopped = queue.stats()
    context.step(10**6)
    assert (queue.stats().cycles, stopped.completed) == (stopped.cycles, 0)
    swap_in()
    context.step(None)
    assert (queue.read(memory) == expected).all()


def test_a_held_launch_does_not_delay_a_swap_and_stays_held(context, rng):
    context.step(0)
    queue, memory, expected = launched(context, rng)
    queue.deactivate()
    swap_out()
    swap_in()
    context.step(10**6)
    assert queue.stats().cycles == 0
    queue.reactivate()
    context.step(None)
    assert (queue.read(memory) == expected).all()


def test_what_is_made_while_swapped_out_starts_on_the_host(context, rng):
    swap_out()
    with Context(ARRAY) as later:
        queue, memory, expected = launched(later, rng)
        later.step(10**6)
        assert (context.memory_info().free, queue.stats().cycles) == (MIB, 0)
        with pytest.raises(SystolicError, match="out of device memory"):
            Memory(later, MIB // 4)  # it could never come back
        swap_in()
        later.step(None)
        assert (queue.read(memory) == expected).all()


def test_all_contexts_come_back_or_none(context, hog, spawn):
    with Context(OTHER) as other, Memory(context, BIG), Memory(other, BIG):
        swap_out()
        assert other.memory_info().free == MIB
        assert ask(spawn(hog)) == 0
        with pytest.raises(SystolicError, match=f"out of device memory: {4 * BIG} bytes"):
            swap_in()
        assert other.memory_info().free == MIB


def test_a_forked_child_moves_nothing_of_its_parents(context):
    program = """if True:
        import os, xsched_systolic_sim as systolic
        context = systolic.Context(systolic.Array(2, 3, 5, 32))
        memory = systolic.Memory(context, 1000)
        if not os.fork():
            systolic.swap_out()
            os._exit(0)
        print(os.wait()[1], context.memory_info().free)
    """
    assert run(sys.executable, "-c", program).stdout == f"0 {MIB - 4000}\n"


def test_a_bad_size_is_named(monkeypatch):
    monkeypatch.setenv("XSCHED_SIM_MEMORY_MIB", "1GB")
    with pytest.raises(SystolicError, match="must be a whole number of MiB, not '1GB'"):
        Context(Array(2, 3, 7, 32))
