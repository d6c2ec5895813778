"""The shared device, through its driver."""

import bisect
import itertools
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from xsched_sim_transport import running_devices, stop_devices
from xsched_systolic_sim import (
    Array,
    Context,
    Memory,
    Program,
    Queue,
    SystolicError,
    compile_layers,
)

from tests.support import run, wait_until
from tests.systolic.oracle import OUTPUT, STORE, bare_layer, encode, interpret, random_case

ARRAY = Array(3, 5, 4, 16)


class Tenant:
    """A context with one case loaded."""

    def __init__(self, case):
        self.case, self.context = case, Context(case.array)
        self.queue = Queue(self.context)
        self.memory = Memory(self.context, len(case.dram))
        self.program = Program(self.context, case.instructions, case.layers)
        self.expected, self.cycles = interpret(case)

    def launch(self):
        self.queue.write(self.memory, self.case.dram)
        self.queue.launch(self.program, self.memory)

    def check(self):
        assert (self.queue.read(self.memory) == self.expected).all()


@pytest.fixture
def tenant():
    made = []
    yield lambda case: made.append(Tenant(case)) or made[-1]
    for one in made:
        one.context.close()


def compiled_case(rng):
    return compile_layers(ARRAY, rng.integers(-9, 9, (5, 7)), [rng.integers(-9, 9, (8, 7))])


def test_a_run_is_counted(rng):
    case = compiled_case(rng)
    dram, counters = Queue(Context(ARRAY)).run(case)
    assert (dram == interpret(case)[0]).all()
    size = 2 * len(dram)
    assert (counters - case.counters).cycles == (counters - case.counters).operations == 0
    assert (counters.dram_read_bytes, counters.dram_write_bytes) == (8 * 8 * 4 * 2, 4 * 15 * 2)
    assert (counters.link_bytes, counters.link_cycles) == (2 * size, 2 * (1000 - -size // 16))


@pytest.mark.parametrize("kind", ["compiled", "random"])
@pytest.mark.parametrize(
    ("hold", "release"), [(Queue.interrupt, Queue.restore), (Queue.deactivate, Queue.reactivate)]
)
def test_stopping_everywhere_with_a_stranger_between_gives_the_same_bits(
    rng, tenant, kind, hold, release
):
    victim = tenant(compiled_case(rng) if kind == "compiled" else random_case(rng, ARRAY, 150))
    stranger = tenant(random_case(rng, ARRAY))
    victim.context.step(0)
    victim.launch()
    stops = []
    while (stats := victim.queue.stats()).completed == 0:
        stops.append(stats.instructions)
        while victim.queue.stats().cycles == stats.cycles:  # past the restore, into an instruction
            victim.context.step(9)
        hold(victim.queue)
        stranger.launch()
        victim.context.step(10**6)
        stranger.check()
        victim.context.step(0)
        release(victim.queue)
    victim.check()
    instructions = victim.case.instructions[:-1].tolist()
    everywhere = hold is Queue.interrupt
    assert stops[1:] == [
        i + 1 for i, w in enumerate(instructions) if everywhere or w >> 28 == STORE
    ]
    assert victim.queue.stats().cycles == sum(victim.cycles)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_preemption_delay_in_cycles(rng, tenant, level):
    slow, urgent = tenant(compiled_case(rng)), tenant(random_case(rng, ARRAY, 3))
    ends = list(itertools.accumulate(slow.cycles))
    tile_ends = ends[7::8]
    save = 10 + 10 + 10 + 12 + 12  # two LOADs, a DRAIN and two STOREs
    assert (tile_ends, ARRAY.switch_cycles) == ([90, 180, 270, 360], save)
    for now in range(1, 360, 7):
        slow.context.step(0)
        slow.launch()
        slow.context.step(now)
        arrival = slow.queue.stats().clock
        urgent.launch()
        for action in [slow.queue.deactivate, slow.queue.interrupt][: level - 1]:
            action()
        slow.context.step(None)
        urgent.check()

        places = {1: ends[-1:], 2: tile_ends, 3: ends}[level]
        stop = places[bisect.bisect_left(places, now)]
        delay = stop - now + (0 if stop in tile_ends else save)
        assert urgent.queue.stats().last_start - arrival == delay
        assert slow.queue.stats().preemption_delay == (delay if level > 1 else 0)
        slow.queue.restore()
        slow.queue.reactivate()
        slow.check()


def test_a_fault_fails_that_launch_alone(rng, tenant):
    good = tenant(compiled_case(rng))
    outside = encode(STORE, OUTPUT, len(good.case.dram))
    bad = Program(good.context, np.array([0x5 << 28, outside]), [bare_layer(3, 5, 0, 2)])
    good.queue.write(good.memory, good.case.dram)
    good.queue.launch(bad, good.memory)
    good.queue.launch(good.program, good.memory)
    with pytest.raises(SystolicError, match="instruction 1: STORE at address 188 reaches past"):
        good.queue.synchronize()
    good.check()
    assert (good.queue.stats().completed, good.queue.stats().failed) == (2, 1)


def test_a_context_cannot_reach_the_memory_or_buffers_of_another(rng, tenant):
    owner, other = tenant(compiled_case(rng)), tenant(compiled_case(rng))
    owner.launch()
    owner.check()
    with pytest.raises(SystolicError, match="another context"):
        other.queue.launch(other.program, owner.memory)
    with pytest.raises(SystolicError, match="another context"):
        other.queue.read(owner.memory)
    leak = Program(other.context, np.array([encode(STORE, OUTPUT)]), [bare_layer(3, 5, 0, 1)])
    other.queue.launch(leak, other.memory)
    assert not other.queue.read(other.memory).any()


def test_misuse_is_an_error_and_not_a_crash(rng, tenant):
    one = tenant(compiled_case(rng))
    for address, count in [(-1, 1), (0, 189), (189, None), (2**63, 2**63), (0, -1)]:
        with pytest.raises(SystolicError):
            one.queue.read(one.memory, address, count)
    for words in (0, 2**26 + 1):
        with pytest.raises(SystolicError, match="from 1 to 67108864 words"):
            Memory(one.context, words)
    with pytest.raises(SystolicError, match="begins at instruction 0"):
        Program(one.context, np.array([0, 0]), [bare_layer(3, 5, 1, 1)])
    one.context.close()
    with pytest.raises(SystolicError, match="closed"):
        one.launch()


def test_forgotten_objects_are_freed():
    def buffers():
        return Path(f"/proc/{pid}/maps").read_text().count("xsched-sim-buffer")

    memory = Memory(Context(Array(1, 2, 3, 32)), 10)
    pid = running_devices()["systolic-1x2x3-32"]
    assert buffers() == 1
    del memory
    wait_until(lambda: buffers() == 0)


def test_a_dead_device_is_an_error_and_then_starts_again(rng):
    case = random_case(rng, Array(2, 2, 7, 32))
    queue = Queue(Context(case.array))
    os.kill(running_devices()[queue.device], signal.SIGKILL)
    with pytest.raises(SystolicError, match="has ended"):
        queue.run(case)
    assert (Queue(Context(case.array)).run(case).dram == interpret(case)[0]).all()


def test_a_c_program_starts_the_device_with_no_python_on_its_path(c_example):
    folder = Path(os.environ["XSCHED_SIM_DIR"])
    stop_devices()
    output = run(c_example, env={"XSCHED_SIM_DIR": str(folder), "PATH": "/nowhere"}).stdout
    assert output.splitlines()[0].split() == ["30", "70", "110", "150"]
