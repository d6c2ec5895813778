"""Runs other projects' programs in each mode. tools/fetch_clients.sh fetches them."""

import contextlib
import os
import subprocess
import zlib

import pytest

from tests.clients.support import FETCHED, MODES, YARDSTICK, Runner
from tests.conftest import private_socket
from tests.support import XSCHED, Server

SAMPLE = float(os.environ.get("XSCHED_CLIENTS_PERCENT", "100"))
SUITES = {"test_piglit", "test_clblast", "test_pyopencl"}


def pytest_collection_modifyitems(config, items):
    """The large suites can be sampled by name, so that a larger sample includes a smaller."""

    def is_left_out(item):
        if getattr(item, "originalname", None) not in SUITES:
            return False
        name = str(item.callspec.params["name"])  # a placeholder, if the suite is not installed
        return zlib.crc32(name.encode()) % 100 >= SAMPLE

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(scope="session")
def habits(compile_c):
    return compile_c(YARDSTICK / "habits.c")


@pytest.fixture(scope="session")
def bare():
    assert FETCHED.is_dir(), "run tools/fetch_clients.sh first"
    return Runner()


@pytest.fixture(scope="session", params=MODES)
def scheduled(request, bare, compile_c):
    mode = MODES[request.param]
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:  # other tests may run while this fixture lives
            server = Server(stack.enter_context(private_socket(patch)))
            server.start()
            stack.callback(server.kill)
            if mode.has_rival:
                cltask = compile_c(YARDSTICK / "cltask.c")
                shape = ["2", "128", "100", "1e6", "p"]
                command = [XSCHED, "run", "--priority=1", "--", cltask, *shape]
                rival = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
                stack.callback(rival.kill)
                assert rival.stdout.readline() == b"ready\n"
        yield Runner(mode, server)
        assert not mode.has_rival or rival.poll() is None, "the urgent program ended"


@pytest.fixture(scope="session")
def passing_bare():
    """By test, for all modes."""
    return {}


@pytest.fixture
def assert_passes_as_bare(request, scheduled, bare, passing_bare):
    """Takes a function that runs a program with a runner, and tells which checks passed."""
    params = request.node.callspec.params
    test = (request.function, params.get("driver"), params["name"])

    def compare(verdicts):
        got = verdicts(scheduled)
        if got and all(got.values()):
            return
        if test not in passing_bare:
            passing_bare[test] = {check for check, passed in verdicts(bare).items() if passed}
        lost = sorted(check for check in passing_bare[test] if not got.get(check))
        assert not lost, f"these pass only bare: {lost}\n{scheduled.history[-1]}"
        if not passing_bare[test]:
            pytest.skip("nothing in it passes on the bare driver")

    return compare
