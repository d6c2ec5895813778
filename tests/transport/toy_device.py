"""The smallest useful Model: a command adds its cycles to the first word of its buffer."""

import struct

from xsched_sim_transport import DeviceError, Job, Model, Outcome, Progress, Until

PIECE_CYCLES = 100
SAVE_CYCLES = 7
RESTORE_CYCLES = 5


class Count(Job):
    def __init__(self, command):
        self.total, self.width = struct.unpack("=QQ", command.payload)
        self.command = command
        self.done = 0

    def run(self, cycles, until):
        to_stop = {
            Until.END: self.total,
            Until.PIECE_END: -self.done % PIECE_CYCLES,
            Until.INTERRUPTIBLE: 0,
        }[until]
        used = min(cycles, to_stop, self.total - self.done)
        self.done += used
        self.command.counters["additions"] += used
        for buffer in self.command.buffers:
            memoryview(buffer).cast("Q")[0] += used
        if self.done == self.total:
            return Progress(used, Outcome.DONE)
        return Progress(used, Outcome.STOPPED if used == to_stop else Outcome.RUNNING)

    def save(self):
        return SAVE_CYCLES if self.done % PIECE_CYCLES else 0

    def restore(self):
        return RESTORE_CYCLES if self.done % PIECE_CYCLES else 0


class Toy(Model):
    counter_names = ("additions",)

    def __init__(self, name):
        if not name.removeprefix("toy-").isdigit():
            raise DeviceError(f"there is no toy called {name}")
        self.capacity = int(name.removeprefix("toy-"))
        self.queues_share_state = self.capacity % 2 == 0

    def start(self, command):
        if not command.payload:
            raise DeviceError("the command is empty")
        return Count(command)

    def control(self, context, request):
        return request[::-1]
