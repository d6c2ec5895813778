import functools

import pytest

from tests.faults.tenants import crowd
from tests.support import run


@pytest.fixture
def start():
    with crowd() as start:
        yield start


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    @functools.cache
    def compile_once(source, *flags):
        binary = tmp_path_factory.mktemp("opencl") / source.stem
        run("cc", "-O2", "-pthread", "-o", binary, source, *flags, "-lOpenCL")
        return binary

    return compile_once
