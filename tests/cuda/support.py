"""Builds the stand-in driver, and reads what it writes."""

import functools
import re
from collections import namedtuple
from pathlib import Path

from xsched_cuda._locate import NVML_SONAME, SONAME, find_header

from benchmarks.yardstick.contend import compile_program
from tests.cuda.stand_in import exports
from tests.support import ROOT, run
from xsched import HwQueue
from xsched.build import cached

HERE = Path(__file__).parent
YARDSTICK = ROOT / "benchmarks" / "yardstick"
KEY, OTHER_KEY = f"uuid:{'ab' * 16}", f"uuid:{'ac' * 16}"
LAUNCH = re.compile(r"cu(Launch(Cooperative)?Kernel(Ex)?|GraphLaunch|Mem(cpy|set)\w*Async)")
# What the shim calls for itself: its events, and questions that change nothing.
OURS = {
    *("cuEventCreate", "cuEventRecord", "cuEventQuery", "cuEventDestroy_v2"),
    *("cuStreamIsCapturing", "cuStreamGetCtx", "cuCtxGetDevice", "cuDeviceGetUuid_v2"),
    *("cuCtxGetCurrent", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"),
}
OUR_THREADS = {"cuEventQuery", "cuEventDestroy_v2"}
OUR_THREADS |= {"cuCtxSetCurrent", "cuThreadExchangeStreamCaptureMode"}
Command = namedtuple("Command", "pid name start end")


class Bystander(HwQueue):
    """A queue on the first device that never has work."""

    platform = "cuda"
    device = KEY

    def synchronize(self):
        pass


@functools.cache
def stand_in():
    """The folder of its libcuda.so.1, its NVML and its nvidia-smi."""
    header = find_header()

    def make(folder):
        exports.write(header, folder / "exports.c")
        flags = ["-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", "-Werror"]
        flags += ["-D_GNU_SOURCE", f"-I{header.parent}", f"-I{HERE / 'stand_in'}"]
        flags += [f"-Wl,-soname,{SONAME},-Bsymbolic,-z,nodelete"]
        run("cc", *flags, "-o", folder / SONAME, folder / "exports.c", *exports.SOURCES)
        (folder / "libcuda.so").symlink_to(SONAME)
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{NVML_SONAME}"]
        run("cc", *flags, "-o", folder / NVML_SONAME, exports.NVML)
        flags = [f"-I{header.parent}", f"-L{folder}", "-Wl,-rpath,$ORIGIN", "-lcuda"]
        run("cc", "-o", folder / "nvidia-smi", exports.NVIDIA_SMI, *flags)

    return cached("stand-in", [header, *sorted(HERE.glob("stand_in/*.*"))], make)


def build(source, folder, *flags):
    paths = [f"-I{find_header().parent}", f"-L{stand_in()}"]
    return compile_program(source, folder, "-O1", "-Wall", "-Werror", *paths, *flags, "-lcuda")


def timeline(path):
    rows = map(str.split, path.read_text().split("\n")[:-1])
    commands = [Command(int(pid), name, int(start), int(end)) for pid, name, start, end in rows]
    return sorted(commands, key=lambda command: command.start)


def assert_same_calls(bare, scheduled):
    """The logs of two runs differ only by calls of ours, put in between the program's."""
    expected = [line.partition(" ")[2] for line in bare.read_text().splitlines()]
    expected.reverse()
    for line in scheduled.read_text().splitlines():
        thread, name, *_ = line.split()
        if thread.startswith("xsched-"):
            assert name in OUR_THREADS
        elif expected and line.partition(" ")[2] == expected[-1]:
            expected.pop()
        else:
            assert name in OURS, f"{line}, where bare has {expected[-1:]}"
    assert not expected
