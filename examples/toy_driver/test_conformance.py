from xsched_toy.queues import ToyCommand, ToyQueue

from xsched.conformance import Conformance, Rig


class ToyRig(Rig):
    platform = "toy"

    def open(self):
        self.queue = ToyQueue()
        return self.queue

    def command(self, number):
        return ToyCommand(self.queue, [number], pieces=1, piece_us=100)

    def long_command(self, number, level):
        pieces = 40 if level == 2 else 1
        return ToyCommand(self.queue, [number], pieces, piece_us=200_000 // pieces)

    def history(self):
        return self.queue.sums()


class TestConformance(Conformance):
    rig = ToyRig
