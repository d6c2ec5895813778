"""Devices with little memory, and programs that fill it. See tenant.h."""

import contextlib
import fcntl
import functools
import os
import signal
import tempfile
from pathlib import Path

from tests.faults.tenants import Tenant
from tests.support import ROOT, XSCHED, run, wait_until
from tests.vulkan.support import YARDSTICK, build
from xsched._plugins import registry

HERE = Path(__file__).parent
MIB = 1 << 20
ENGINE_LOCKS = 16, 65 * 8  # their length and place in smallgpu's state file
MESA = ROOT / "build" / "lavapipe"
SPARSE_LAVAPIPE = MESA / "lib" / "libvulkan_lvp.so"
DEVICE_MIB = {"vulkan": 100, "systolic": 100, "cuda": 1024}


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="xs-swap-")


@functools.cache
def program(name):
    source, folder = HERE / f"{name}.c", Path(_folder().name)
    if name.startswith("vulkan"):
        return build(source, folder, "-lm")
    plugin = registry.platforms()[name.partition("_")[0]]
    run("cc", "-O1", "-o", folder / name, source, *plugin.compile_flags(), *plugin.link_flags())
    return folder / name


def smallgpu(folder, mib, lavapipe=SPARSE_LAVAPIPE):
    """The variables that put programs on a new device with so much memory."""
    settings = {"SMALLGPU_DRIVER": lavapipe, "SMALLGPU_STATE": Path(folder, "smallgpu")}
    # conda-forge's Mesa keeps its memory in a file there, which must not be written to a disk.
    settings |= {"SMALLGPU_MIB": mib, "XDG_RUNTIME_DIR": "/dev/shm"}
    if lavapipe == SPARSE_LAVAPIPE:
        assert SPARSE_LAVAPIPE.exists(), "run tools/fetch_lavapipe.sh first"
        # Or a program that has loaded the system's could not load this Mesa.
        settings["LD_PRELOAD"] = MESA / "lib" / "libxcb-dri3.so.0"
    variables = {name: str(value) for name, value in settings.items()}
    cache = {"XDG_CACHE_HOME": str(ROOT / "build" / "test-cache")}
    show = (YARDSTICK / "smallgpu", "printenv", "VK_DRIVER_FILES")
    manifest = run(*show, env=os.environ | variables | cache).stdout.strip()
    return variables | dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), manifest)


class Holder(Tenant):
    """A tenant of tenant.h. With None for its flags, it runs bare."""

    def __init__(self, platform, flags=(), prefix=(), **variables):
        wrap = [XSCHED, "run", f"--platform={platform}", *flags, "--"] if flags is not None else []
        settings = {name: str(value) for name, value in variables.items()}
        super().__init__([*wrap, *prefix, program(f"{platform}_tenant")], env=os.environ | settings)
        self.expect("ready")
        self.one_percent = int(variables.get("SMALLGPU_MIB", DEVICE_MIB[platform])) / 100

    def ask_for(self, percent):
        """Asks for so much of the device, and does not wait."""
        self.tell(f"allocate {percent * self.one_percent // 1}")
        return self

    def take(self, percent):
        return self.ask_for(percent).expect("ok")

    def stop(self):
        """Stops it, but not while it has smallgpu's one engine, which it would keep."""
        with contextlib.ExitStack() as stack:
            if path := os.environ.get("SMALLGPU_STATE"):
                fcntl.lockf(stack.enter_context(open(path, "r+b")), fcntl.LOCK_EX, *ENGINE_LOCKS)
            self.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def work(self):
        return float(self.ask("work"))

    def spin(self):
        self.tell("spin")
        return self.expect("ok")

    def check(self):
        return self.do("check")


def account_of(server, process):
    """Its row of the server's list of memory."""

    def find():
        return [row for row in server.request("list")["memory"] if row["pid"] == process.pid]

    return wait_until(find, "an account")[0]


def percent_out(server, holder):
    return account_of(server, holder)["swapped_bytes"] / MIB / holder.one_percent


def await_out(server, holder):
    wait_until(lambda: not account_of(server, holder)["swappable_bytes"], "its memory to leave")


def await_work(server, holder, commands=20):
    """Waits until it has done some more."""

    def done():
        return sum(queue["commands_completed"] for queue in server.queues(holder.pid))

    goal = done() + commands
    wait_until(lambda: done() >= goal, "it to work")
