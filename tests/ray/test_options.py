"""What `xsched.ray` does with no cluster."""

import json
import venv

import pytest

from tests.support import run
from xsched import Hints, XschedError
from xsched._queues.hints import hints_from

pytest.importorskip("ray")
from xsched.ray import options, queues, steer

pytestmark = pytest.mark.frameworks


def start_worker(given, before=""):
    """As Ray does, through bash. Returns the worker's variables and its errors."""
    code = "'import json, os; print(json.dumps(dict(os.environ)))'"
    result = run("bash", "-c", f"{before}\nexec {given['runtime_env']['py_executable']} -c {code}")
    return json.loads(result.stdout), result.stderr


def test_every_hint_reaches_the_worker(server):
    hints = Hints(-7, 30, 40_000, 5000, 0, 2, 9, 3, 50)._asdict()
    variables, _ = start_worker(options(level=2, platform="opencl", **hints))
    assert hints_from(variables) == (hints, [])
    assert variables["XSCHED_AUTO_XQUEUE_LEVEL"] == "2"
    assert "OPENCL_LAYERS" in variables


@pytest.mark.parametrize("is_named", [False, True], ids=["activated", "named"])
def test_a_worker_keeps_its_own_python_and_starts_even_without_xsched(is_named, tmp_path):
    venv.create(tmp_path, symlinks=True)
    python = tmp_path / "bin" / "python"
    given = options(priority=1, runtime_env={"py_executable": str(python)} if is_named else None)
    activate = "" if is_named else ". bin/activate"
    variables, errors = start_worker(given, f"cd {tmp_path}; {activate}")
    assert "XSCHED_AUTO_XQUEUE_PRIORITY" not in variables
    assert errors == f"xsched: running unscheduled: not installed for {python}\n"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: options(priority=256), "from -256 to 255"),
        (lambda: options(priority="1"), "whole number"),
        (lambda: options(share=50), "no hint is called 'share'"),
        (lambda: options(level=4), "1, 2 or 3"),
        (lambda: options(platform="opencl; true"), "no platform is called"),
        (lambda: options(runtime_env={"image_uri": "model"}), "image_uri starts workers"),
        (lambda: queues(), "call ray.init first"),
        (lambda: steer([]), "give something to change"),
        (lambda: steer({"id": 1}, priority=1), "give a list"),
        (lambda: steer([1], priority=1), "rows of queues"),
    ],
)
def test_a_mistake_is_refused_in_the_driver(call, cause):
    with pytest.raises(XschedError, match=cause):
        call()
