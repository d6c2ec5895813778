"""Pythons that were built for old systems lack some of the `os` module. conda-forge's are such."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, run

TAKE_AWAY = """
import fcntl, os, signal
for module in (fcntl, os, signal):
    for name in dir(module):
        if name.startswith(("memfd_", "MFD_", "pidfd_", "F_ADD_SEALS", "F_GET_SEALS", "F_SEAL_")):
            delattr(module, name)
"""


def check_scheduling(python, environment, folder):
    """The doctor starts a scheduler and each simulated device, all with this Python."""
    environment = environment | {"XSCHED_SIM_DIR": str(folder)}
    stop = "import xsched_sim_transport as t; t.stop_devices(); assert not t.running_devices()"
    try:
        report = run(python, "-m", "xsched", "doctor", env=environment, cwd="/")
    finally:
        run(python, "-c", stop, env=environment, cwd="/")
    return report.stdout.count("a tiny program was scheduled")


def test_a_python_without_memfd_or_pidfd(socket_path, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(TAKE_AWAY)
    lacking = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert run(sys.executable, "-c", "from os import pidfd_open", env=lacking, check=False).stderr
    assert check_scheduling(sys.executable, lacking, socket_path.parent) == 3


@pytest.mark.pythons
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_conda_forge(socket_path, tmp_path, monkeypatch, version):
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    assert conda, "install micromamba, mamba or conda"
    prefix = tmp_path / "a python"
    run(conda, "create", "-y", "-p", prefix, "-c", "conda-forge", f"python={version}", "pip")
    python, xsched = prefix / "bin" / "python", prefix / "bin" / "xsched"
    run(python, "-m", "pip", "install", ROOT)
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    assert check_scheduling(python, dict(os.environ), socket_path.parent) == 3

    program = [python, "-P", "-m", "xsched_opencl._tenant", "probe"]
    for _ in range(3):  # which start the server, make a plan and follow it
        result = run(xsched, "run", "--priority=1", "--verbose", "--", *program)
        assert result.stderr.startswith("xsched: scheduling opencl queue")
    (plan,) = Path(tmp_path, "cache", "plans").iterdir()
    for fact in (b"file\0/etc/OpenCL/vendors", b"absent\0OCL_ICD_VENDORS\0", b"/libnpu.so\0"):
        assert fact in plan.read_bytes()
