import ctypes
import tempfile
from pathlib import Path

import pytest
from xsched_vulkan.hal import Submit, VulkanQueue

from tests.vulkan.support import HERE, build
from xsched.conformance import Conformance, Rig

pytestmark = pytest.mark.long


class VulkanRig(Rig):
    platform = "vulkan"

    def open(self):
        with tempfile.TemporaryDirectory() as folder:
            self.library = ctypes.CDLL(build(HERE / "rig.c", Path(folder), "-shared", "-fPIC"))
        self.library.rig_record.restype = ctypes.c_void_p
        self.library.rig_open(handles := (ctypes.c_void_p * 3)())
        self.queue = VulkanQueue(handles[0], handles[1])
        self.log = (ctypes.c_uint32 * 256).from_address(handles[2])
        return self.queue

    def command(self, number, groups=1, rounds=1):
        return Submit(self.queue, self.library.rig_record(number, groups, rounds))

    def long_command(self, number, level):
        return self.command(number, *((2000, 100) if level == 2 else (1, 60_000)))

    def history(self):
        return self.log[1 : 1 + self.log[0]]


class TestConformance(Conformance):
    rig = VulkanRig
