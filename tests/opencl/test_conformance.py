import numpy as np
import pytest
from xsched_opencl.hal import Kernel, OpenCLQueue

from xsched.conformance import Conformance, Rig

# The log's first word is its length. The last work-item appends to it.
SOURCE = """
kernel void append(global uint *log, uint number, uint rounds) {
    uint v = number;
    for (uint n = 0; n < rounds; n++) v = v * 1664525u + n;
    log[255] = v;
    if (get_global_id(0) + 1 == get_global_size(0)) log[++log[0]] = number;
}
"""
LONG_ROUNDS = 300_000_000

pytestmark = pytest.mark.long


class OpenCLRig(Rig):
    platform = "opencl"

    def open(self):
        import pyopencl as cl

        context = cl.create_some_context(interactive=False)
        self.queue = OpenCLQueue(cl.CommandQueue(context))
        self.kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "append")
        # A CPU device works in this memory itself, so the log is read with no command.
        self.log = np.zeros(256, np.uint32)
        self.buffer = cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=self.log)
        return self.queue

    def command(self, number, groups=1, rounds=1):
        arguments = [self.buffer, np.uint32(number), np.uint32(rounds)]
        return Kernel(self.queue, self.kernel, [groups], [1], arguments)

    def long_command(self, number, level):
        groups = 4000 if level == 2 else 1
        return self.command(number, groups, 2 * LONG_ROUNDS // max(groups, 2))

    def history(self):
        return self.log[1 : 1 + self.log[0]].tolist()


class TestConformance(Conformance):
    rig = OpenCLRig
