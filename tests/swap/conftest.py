import contextlib
import tempfile
from pathlib import Path

import pytest
from xsched_sim_transport import stop_devices

from tests.cuda.support import stand_in
from tests.swap.support import DEVICE_MIB, SPARSE_LAVAPIPE, Holder, smallgpu
from xsched import XschedError


@pytest.fixture
def use_smallgpu(monkeypatch, tmp_path):
    def use(mib, lavapipe=SPARSE_LAVAPIPE):
        for name, value in smallgpu(tmp_path, mib, lavapipe).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture(scope="session")
def small_arrays():
    """A folder for simulated devices of our size, which take a while to start."""
    with tempfile.TemporaryDirectory(prefix="xs-") as folder:
        yield folder
        stop_devices(Path(folder))


@pytest.fixture
def platform():
    """Tests that hold for every platform choose others."""
    return "systolic"


@pytest.fixture
def start(platform, server, use_smallgpu, small_arrays, monkeypatch, tmp_path):
    """Starts a tenant on a small device."""
    if platform == "vulkan":
        use_smallgpu(DEVICE_MIB[platform])
    elif platform == "systolic":
        monkeypatch.setenv("XSCHED_SIM_DIR", small_arrays)
        monkeypatch.setenv("XSCHED_SIM_MEMORY_MIB", str(DEVICE_MIB[platform]))
    else:
        try:
            monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in()))
        except XschedError as error:
            pytest.skip(str(error))
        monkeypatch.setenv("PATH", str(stand_in()), prepend=":")
        monkeypatch.setenv("STAND_IN_MEMORY", str(tmp_path / "memory"))

    with contextlib.ExitStack() as stack:

        def start(*flags, is_bare=False, **options):
            holder = Holder(platform, None if is_bare else flags, **options)
            stack.callback(holder.kill)
            return holder

        yield start
