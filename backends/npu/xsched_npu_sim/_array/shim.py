"""The shim tiles' DMA channels, which run descriptors over the host's buffers."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xsched_npu_sim._array.clock import Actor, Clock
from xsched_npu_sim._array.rings import Semaphore
from xsched_npu_sim._array.streams import Channel
from xsched_npu_sim._array.tracing import DmaEvent
from xsched_npu_sim._design import Dims, UseLock
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import (
    DESCRIPTOR_BYTES,
    DIRECTION_NAMES,
    MM2S,
    SHIM_DESCRIPTORS,
    Tile,
)
from xsched_npu_sim._insts import DESCRIPTOR_WORDS, TaskWord, pack_descriptor, unpack_descriptor
from xsched_npu_sim._patterns import Places, visit
from xsched_npu_sim._words import Words

_ITERATION_WORD = 6


def host_address(argument: int, offset: int) -> int:
    """Where the device sees a command's buffer. Address 0 is nobody's, so a missed patch shows."""
    return (argument + 1 << 32) + offset


class Transfer(NamedTuple):
    """One pass of a descriptor. Places and lengths are in words."""

    argument: int
    memory: Words
    start: int
    length: int
    dims: Dims
    """Empty when the words are in order."""
    next_descriptor: int | None
    packet: tuple[int, int] | None

    @property
    def end(self) -> int:
        """Just past the last word that it touches."""
        if not self.dims:
            return self.start + self.length
        # The furthest word is at the last step, or at the end of an earlier turn of some loop.
        sizes = [size for size, _ in self.dims[1:]]
        turns = [math.prod(sizes[level:]) for level in range(len(sizes) + 1)]
        steps = [self.length // turn * turn - 1 for turn in turns if turn <= self.length]
        return self.start + 1 + max(int(visit(self.dims, step, 1)[0]) for step in steps)


def _fields(registers: dict[int, int], tile: Tile, number: int) -> tuple[int, dict[str, int]]:
    """A descriptor's address, and its fields."""
    base = tile.address(SHIM_DESCRIPTORS + number * DESCRIPTOR_BYTES)
    return base, unpack_descriptor(
        [registers.get(base + 4 * n, 0) for n in range(DESCRIPTOR_WORDS)]
    )


def _lock_uses(fields: dict[str, int], where: str) -> tuple[UseLock | None, UseLock | None]:
    """Values have 7 bits and a sign. Acquiring a negative one subtracts, and any other compares."""
    wanted, given = ((fields[name] ^ 64) - 64 for name in ("lock_acq_val", "lock_rel_val"))
    acquire = UseLock(
        fields["lock_acq_id"], "acquire" if wanted < 0 else "equal", abs(wanted), where
    )
    release = UseLock(fields["lock_rel_id"], "release", given, where)
    return acquire if fields["lock_acq_enable"] else None, release if given else None


def read_descriptor(
    registers: dict[int, int], tile: Tile, number: int, arguments: Sequence[Words]
) -> Transfer:
    """The descriptor's next pass. This steps its iteration counter, as the hardware does."""
    base, fields = _fields(registers, tile, number)
    argument = fields["address_high"] - 1
    name = f"descriptor {number} of {tile}"
    if not fields["valid_bd"] or not fields["buffer_length"]:
        raise NpuError(f"{name} is started, but it is {'empty' if fields['valid_bd'] else 'unset'}")
    if argument < 0:
        raise NpuError(f"{name} points at no host buffer: it needs an address patch")
    if argument >= len(arguments):
        raise NpuError(
            f"{name} uses host buffer {argument}, counting from 0, "
            f"and the command was given {len(arguments)}"
        )

    iteration = fields["iteration_current"]
    start = fields["buffer_offset"] // 4 + iteration * (fields["iteration_stride"] + 1)
    fields["iteration_current"] = (iteration + 1) % (fields["iteration_size"] + 1)
    registers[base + 4 * _ITERATION_WORD] = pack_descriptor(fields)[_ITERATION_WORD]

    dims: Dims = []
    for level in ("d0", "d1", "d2"):
        size = fields.get(f"{level}_size", 0)
        dims.insert(0, (size, fields[f"{level}_stride"] + 1))
        if not size:  # this loop never wraps, so those outside it never step
            break
    following = fields["next_bd"] if fields["use_next_bd"] else None
    dims = [] if dims == [(0, 1)] else dims
    packet = (fields["packet_type"], fields["packet_id"]) if fields["enable_packet"] else None
    length = fields["buffer_length"]
    return Transfer(argument, arguments[argument], start, length, dims, following, packet)


@dataclass
class Task:
    word: TaskWord
    arguments: Sequence[Words]
    passes: int = 0
    next_descriptor: int | None = None
    """Inside a chain, the descriptor that comes next."""


class ShimChannel(Channel):
    def __init__(
        self,
        tile: Tile,
        direction: int,
        number: int,
        purpose: str,
        registers: dict[int, int],
        locks: list[Semaphore],
        clock: Clock,
    ) -> None:
        self.tile = tile
        self.direction = direction
        self.name = f"{DIRECTION_NAMES[direction]} {number} of {tile}, for {purpose},"
        self.counter = "link_read_bytes" if direction == MM2S else "link_write_bytes"
        self.tasks: deque[Task] = deque()
        """The first is the one that runs."""
        self.tokens = 0
        self.touched: set[tuple[int, int, int]] = set()
        """The argument, first word and end of what this command's transfers have covered."""
        self.stream: Actor
        self.controller: Actor
        self._registers = registers
        self._clock = clock
        self._locks = locks
        self._stalled_on: UseLock | None = None
        self._release: UseLock | None = None
        self._transfer: Transfer

    def connect(self, stream: Actor) -> None:
        self.stream = stream
        for lock in self._locks:
            lock.users.append(stream)

    def push(self, task: Task) -> None:
        self.tasks.append(task)
        self._clock.wake(self.stream)

    def will_read(self, descriptor: int) -> bool:
        """Whether a task has yet to load this descriptor, so that writing it would corrupt it."""
        return any(
            task.word.descriptor == descriptor and task.passes <= task.word.repeat
            for task in self.tasks
        )

    def load(self) -> bool:
        if not self.tasks:
            return False
        task = self.tasks[0]
        number = task.word.descriptor if task.next_descriptor is None else task.next_descriptor
        fields = _fields(self._registers, self.tile, number)[1]
        acquire, self._release = _lock_uses(fields, f"descriptor {number} of {self.tile}")
        stalled = acquire is not None and not self._locks[acquire.lock].try_acquire(acquire)
        self._stalled_on = acquire if stalled else None
        if self.probe:
            self.probe.set_lock_stall(stalled)
        if stalled:
            return False
        if task.next_descriptor is None:
            task.passes += 1
            if self.probe and task.passes == 1:
                self.probe.pulse(DmaEvent.START_TASK)
        transfer = read_descriptor(self._registers, self.tile, number, task.arguments)
        end = transfer.end
        if end > len(transfer.memory):
            raise NpuError(
                f"{self.name} reaches byte {4 * end} of host buffer {transfer.argument}, "
                f"which has {4 * len(transfer.memory)}"
            )
        self.touched.add((transfer.argument, transfer.start, end))
        task.next_descriptor = transfer.next_descriptor
        self._transfer, self.left, self.packet = transfer, transfer.length, transfer.packet
        return True

    def take(self, count: int) -> tuple[Words, Places]:
        transfer = self._transfer
        done = transfer.length - self.left
        if transfer.dims:
            return transfer.memory, transfer.start + visit(transfer.dims, done, count)
        return transfer.memory, slice(transfer.start + done, transfer.start + done + count)

    def finish(self) -> None:
        if self._release:
            self._locks[self._release.lock].release(self._release)
        task = self.tasks[0]
        ended = task.next_descriptor is None and task.passes > task.word.repeat
        if ended:
            self.tasks.popleft()
            self.tokens += task.word.token
            self._clock.wake(self.controller)
        if self.probe:
            self.probe.pulse(DmaEvent.FINISHED_BD)
            if ended:
                self.probe.pulse(DmaEvent.FINISHED_TASK)

    def progress(self) -> str:
        if self._stalled_on:
            return f"waits for {self._locks[self._stalled_on.lock].explain(self._stalled_on)}"
        length = self._transfer.length
        return f"has moved {4 * (length - self.left)} of {4 * length} bytes"

    def awaited(self) -> Iterator[Actor]:
        yield self.controller
        if self._stalled_on:
            yield from self._locks[self._stalled_on.lock].users

    def explain(self) -> str:
        return f"{self.name} {self.progress() if self.tasks else 'has no transfer left to run'}"
