"""Scheduling, with a real server, device and shim."""

import sys

import pytest
from xsched_systolic.hal import SystolicCommand, SystolicQueue
from xsched_systolic_sim import Array, Context, Memory, Program, Queue

from tests.support import XSCHED, run, wait_until, xsched
from tests.systolic.oracle import interpret, random_case
from xsched import XQueue, XschedError

ARRAY = Array(4, 4, 4, 16)
# For each line of input, launches 100 tiles, or a bad instruction, and reports. Given a level, it
# also says when its queue is held at that level.
PROGRAM = """if True:
    import sys, time, numpy as np, xsched_systolic_sim as systolic
    ones = np.ones((40, 8))
    case = systolic.compile_layers(systolic.Array(4, 4, 4, 16), ones, [ones])
    context = systolic.Context(case.array)
    queue, memory = systolic.Queue(context), systolic.Memory(context, len(case.dram))
    queue.write(memory, case.dram)
    for line in sys.stdin:
        words = case.instructions if line == "good\\n" else np.array([5 << 28, 0])
        program = systolic.Program(context, words, case.layers)
        queue.launch(program, memory)
        if sys.argv[1:]:
            while queue.stats().held_level != int(sys.argv[1]):
                time.sleep(0.005)
            print("held", flush=True)
        program.close()  # this waits for the launch, and must not swallow its fault
        try:
            assert (case.layers[0].output(queue.read(memory)) == 8).all()
        except systolic.SystolicError as error:
            print(error, flush=True)
        else:
            stats = queue.stats()
            print(stats.preemptions, stats.preemption_delay, stats.last_start, flush=True)
"""


def tell(process, line):
    print(line, file=process.stdin, flush=True)


def test_an_unmodified_c_program_is_scheduled(server, spawn, c_example, rng):
    with Context(ARRAY) as context, XQueue(SystolicQueue(Queue(context)), priority=9) as urgent:
        queue, case = urgent.hw_queue.queue, random_case(rng, ARRAY)
        program, memory = Program(context, case.instructions, case.layers), Memory(context, 999)
        context.step(0)
        urgent.submit(SystolicCommand(queue, program, memory))
        wait_until(lambda: queue.stats().submitted)
        process = spawn(XSCHED, "run", "--", c_example, 50)
        listed = server.queue_of(process, platform="systolic", device=queue.device, level=3)
        assert listed["priority"] == 0
        context.step(None)
    assert process.stdout.read() == run(c_example, 50).stdout
    assert process.wait() == 0


@pytest.mark.parametrize(("level", "delay"), [(2, 94 - 30), (3, 36 - 30 + 56)])
def test_an_unmodified_python_program_gives_way_in_the_modelled_cycles(
    server, spawn, rng, level, delay
):
    """It is 30 cycles into a tile of 94, in a GEMM that ends at 36. A save takes 56."""
    with Context(ARRAY) as context, XQueue(SystolicQueue(Queue(context)), priority=9) as urgent:
        queue, case = urgent.hw_queue.queue, random_case(rng, ARRAY)
        program, memory = Program(context, case.instructions, case.layers), Memory(context, 999)
        context.step(30)
        start = queue.stats().clock
        slow = spawn(XSCHED, "run", "--level", level, "--", sys.executable, "-c", PROGRAM, level)
        tell(slow, "good")
        wait_until(lambda: queue.stats().clock == start + 30, "the launch")

        urgent.submit(SystolicCommand(queue, program, memory))
        wait_until(lambda: queue.stats().submitted)
        assert slow.stdout.readline() == "held\n"
        context.step(None)
        urgent.wait_all()
        assert queue.stats().last_start == start + 30 + delay
    assert slow.stdout.readline().split() == ["1", str(delay), str(start)]


def test_a_fault_keeps_its_message_through_the_shim(server):
    output = xsched("run", "--", sys.executable, "-c", PROGRAM, input="bad\ngood\n").stdout
    fault, after = output.splitlines()
    assert fault == "instruction 1: unknown opcode 0000"
    assert after.startswith("0 0 ")


def test_the_python_classes_run_a_command_and_refuse_a_strangers(server, rng):
    case = random_case(rng, ARRAY)
    with Context(ARRAY) as context:
        queue, memory = Queue(context), Memory(context, len(case.dram))
        program = Program(context, case.instructions, case.layers)
        queue.write(memory, case.dram)
        with XQueue(SystolicQueue(queue)) as xqueue:
            xqueue.submit(SystolicCommand(queue, program, memory))
            with pytest.raises(XschedError, match="another queue"):
                xqueue.wait(xqueue.submit(SystolicCommand(Queue(context), program, memory)))
        assert (queue.read(memory) == interpret(case)[0]).all()
