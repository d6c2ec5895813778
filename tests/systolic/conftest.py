import shutil

import numpy as np
import pytest
from xsched_systolic_sim import NATIVE_FOLDER

from tests.support import ROOT, run
from xsched._cli.main import main


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def icarus():
    if not shutil.which("iverilog"):
        pytest.skip("Icarus Verilog is not installed")


@pytest.fixture
def cli(capsys):
    """Runs `xsched systolic ...` in this process, and gives its status, output and errors."""

    def call(*arguments):
        status = main(["systolic", *map(str, arguments)])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def c_example(tmp_path_factory):
    program = tmp_path_factory.mktemp("systolic") / "multiply"
    source = ROOT / "examples" / "systolic" / "multiply.c"
    link = [f"-L{NATIVE_FOLDER}", "-lsystolic", f"-Wl,-rpath,{NATIVE_FOLDER}"]
    run("cc", "-Wall", "-Wextra", "-Werror", f"-I{NATIVE_FOLDER}", "-o", program, source, *link)
    return program
