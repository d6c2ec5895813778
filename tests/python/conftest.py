import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.conftest import private_socket
from tests.support import XSCHED, Server
from xsched import PythonPlatform

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def server():
    """One for a whole file, so that its programs start by saved plans."""
    with pytest.MonkeyPatch.context() as patch, private_socket(patch) as socket:
        server = Server(socket)
        server.start()
        yield server
        server.kill()


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """One that has the toy SDK, and no other package. TEST_PYTHON chooses its version."""
    PythonPlatform("any").shims()  # if that fails to build, no test need wait for its time limit
    folder = tmp_path_factory.mktemp("environment")
    base = os.environ.get("TEST_PYTHON", sys.executable)
    subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
    shutil.copy(HERE / "sand.py", next(folder.glob("lib/*/site-packages")))
    return folder / "bin" / "python"


@pytest.fixture(scope="session")
def plugin_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copy(HERE / "xsched_sand.py", folder)
    (folder / "sand-1.dist-info").mkdir()
    (folder / "sand-1.dist-info/entry_points.txt").write_text("[xsched]\nsand = xsched_sand\n")
    return folder


@pytest.fixture
def plugin(plugin_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(plugin_folder))


@pytest.fixture
def script(tmp_path):
    def save(text):
        path = tmp_path / f"program{len(list(tmp_path.glob('program*')))}.py"
        path.write_text(textwrap.dedent(text))
        return path

    return save


@pytest.fixture
def start(server, plugin, python, script, spawn):
    """Starts a program of the toy SDK's under `xsched run`."""

    def start_program(text, *flags):
        command = [XSCHED, "run", "--platform=sand", *flags, "--", python, "-u", script(text)]
        return spawn(*command, stderr=subprocess.PIPE)

    return start_program
