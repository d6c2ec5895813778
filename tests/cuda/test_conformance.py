import ctypes
import struct

import pytest
from xsched_cuda._driver import call, handle_from
from xsched_cuda.hal import CudaQueue, Kernel

from xsched.conformance import Conformance, Rig

pytestmark = pytest.mark.long


class CudaRig(Rig):
    platform = "cuda"

    def open(self):
        call("cuInit", 0)
        call("cuCtxSetCurrent", handle_from("cuDevicePrimaryCtxRetain", 0))
        self.kernel = handle_from("cuModuleGetFunction", 0, b"append")
        self.log = (ctypes.c_uint32 * 256)()  # the stand-in's kernels can reach any memory
        self.queue = CudaQueue(handle_from("cuStreamCreate", 0))
        return self.queue

    def command(self, number):
        arguments = struct.pack("P", ctypes.addressof(self.log)), struct.pack("I", number)
        return Kernel(self.queue, self.kernel, [1], [1], *arguments)

    def history(self):
        return self.log[1 : 1 + self.log[0]]


class TestConformance(Conformance):
    rig = CudaRig
