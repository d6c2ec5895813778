from xsched_mill.queues import MillCommand, MillQueue

from xsched.conformance import Conformance, Rig


class MillRig(Rig):
    platform = "mill"

    def open(self):
        self.queue = MillQueue()
        return self.queue

    def command(self, number):
        return MillCommand(self.queue, number)

    def history(self):
        return self.queue.numbers()


class TestConformance(Conformance):
    rig = MillRig
