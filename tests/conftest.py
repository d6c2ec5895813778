import contextlib
import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT, XSCHED, Server, run
from xsched._launch.enable.record import ENABLED_FOLDER
from xsched._server.client import NoServerError, stop_server

LONGEST_FILES = (
    "tests/opencl/test_habits.py",
    "tests/engine/test_sanitizers.py",
    "tests/ray/test_cluster.py",
    "tests/conformance/test_porting_guide.py",
    "tests/vulkan/",
)


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST_FILES))


@pytest.fixture(scope="session")
def reference_dir():
    folder = os.environ.get("XSCHED_REFERENCE_DIR")
    if not folder or not Path(folder).is_dir():
        pytest.skip("XSCHED_REFERENCE_DIR names no folder of reference data")
    return Path(folder)


@contextlib.contextmanager
def private_socket(patch):
    """Whatever server a test leaves at the socket is stopped."""
    # Not under pytest's own folder, whose paths can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="xs-", ignore_cleanup_errors=True) as folder:
        socket = Path(folder, "socket")
        patch.setenv("XSCHED_SOCKET", str(socket))
        patch.setenv("XSCHED_STATE_DIR", str(socket.with_name("state")))
        try:
            yield socket
        finally:
            with contextlib.suppress(NoServerError):
                stop_server(socket)


@pytest.fixture(scope="session", autouse=True)
def isolation():
    """Keeps tests away from the user's own server, cache, settings, history and devices."""
    from xsched_sim_transport import stop_devices

    # A shell starts its background jobs with this ignored, and our children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - {"XSCHED_REFERENCE_DIR", "XSCHED_CFLAGS"}:
            if name.startswith("XSCHED_"):
                patch.delenv(name)
        for name, value in list(os.environ.items()):  # what `xsched enable` has added
            if ENABLED_FOLDER in value:
                patch.delenv(name)
                if others := [item for item in value.split(":") if ENABLED_FOLDER not in item]:
                    patch.setenv(name, ":".join(others))
        patch.setenv("PATH", f"{Path(XSCHED).parent}:{os.environ['PATH']}")
        patch.setenv("XSCHED_CHECKS", "1")
        patch.setenv("XSCHED_CACHE_DIR", str(ROOT / "build" / "test-cache"))
        patch.setenv("XDG_DATA_HOME", str(ROOT / "build" / "test-data"))
        # Vulkan's own tests choose a driver. The rest would build its layer in each fresh cache.
        patch.setenv("VK_DRIVER_FILES", "/nonexistent")
        with private_socket(patch) as socket:
            for variable in ("XSCHED_ROOT", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
                patch.setenv(variable, str(socket.with_name(variable.lower())))
            devices = socket.with_name("devices")
            devices.mkdir(mode=0o700)
            patch.setenv("XSCHED_SIM_DIR", str(devices))
            yield
            stop_devices(devices)


@pytest.fixture
def socket_path(monkeypatch):
    """A socket with no server yet."""
    with private_socket(monkeypatch) as socket:
        yield socket


@pytest.fixture
def server(socket_path):
    server = Server(socket_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    """Builds an OpenCL program, once."""

    @functools.cache
    def compile_once(source, *flags):
        binary = tmp_path_factory.mktemp("opencl") / source.stem
        run("cc", "-O2", "-pthread", "-o", binary, source, *flags, "-lOpenCL")
        return binary

    return compile_once


@pytest.fixture
def spawn():
    """Starts a process with piped text streams, and ends it with the test."""
    processes = []

    def start(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(list(map(str, command)), **pipes | options))
        return processes[-1]

    yield start
    for process in processes:
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()
