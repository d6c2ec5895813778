"""How the layer gets into a program, and what it says of the device."""

import json
import os
import re
import shlex
import sys

import pytest

from tests.faults.tenants import hog
from tests.support import XSCHED, run, xsched
from tests.vulkan.support import lavapipe

TINY = (1, 2, 10, 0)
VERBOSE = {"XSCHED_VERBOSE": "1"}
PYTHON_KEY = """
from xsched_vulkan import _driver
from xsched_vulkan.hal import VulkanQueue
real = _driver.call
def note(name, *arguments):
    if name == "vkCreateDevice":
        print(VulkanQueue(arguments[0], 0).device)
    real(name, *arguments)
_driver.call = note
_driver.open_first_queue()
"""


@pytest.mark.parametrize(
    ("driver", "key", "level"), [("lavapipe", "cpu", 3), ("gpulike", f"uuid:{'ab' * 16}", 2)]
)
def test_python_and_the_layer_give_a_device_one_key(server, drivers, driver, key, level):
    environment = os.environ | drivers[driver] | VERBOSE
    result = xsched("run", "--", sys.executable, "-c", PYTHON_KEY, env=environment)
    assert result.stdout.strip() == key
    assert f"on {key} at Level {level}" in result.stderr


def test_an_opencl_program_holds_a_vulkan_one_back(server, start, spawn, vktask):
    urgent = hog(server, start("opencl", "--priority=1"))
    batch = spawn(XSCHED, "run", "--", vktask, *TINY)
    assert server.queue_of(batch, state="waiting")["commands_completed"] == 0
    urgent.process.kill()
    assert '"correct": true' in batch.communicate()[0]


def test_doctor_and_platforms(socket_path):
    assert "a tiny program was scheduled on cpu" in xsched("doctor", "--platform=vulkan").stdout
    assert "vulkan" in xsched("platforms").stdout


def queues_taken(*command, **variables):
    return run(*command, env=os.environ | VERBOSE | variables).stderr.count("scheduling vulkan")


def test_a_script_may_choose_the_driver_and_its_own_layers(server, vktask):
    script = f'VK_DRIVER_FILES={lavapipe()} VK_INSTANCE_LAYERS= VK_LAYER_PATH=/ exec "$@"'
    command = [XSCHED, "run", "--", "sh", "-c", script, "sh", vktask, *TINY]
    assert queues_taken(*command, VK_DRIVER_FILES="/nonexistent") == 1


def test_a_run_leaves_later_programs_unscheduled(server, vktask):
    assert queues_taken(XSCHED, "run", "--", vktask, *TINY) == 1
    assert queues_taken(vktask, *TINY) == 0


def test_the_layer_gets_in_once_with_no_folder_for_a_manifest(server, vktask):
    assert queues_taken(XSCHED, "run", "--", vktask, *TINY, XDG_DATA_HOME="/proc/none") == 1
    lines = dict(item.split("=", 1) for item in shlex.split(xsched("env").stdout))
    assert queues_taken(XSCHED, "run", "--", vktask, *TINY, **lines) == 1
    assert queues_taken(vktask, *TINY, **lines, XSCHED_NO_VULKAN="1") == 0


def test_enable_reaches_it_beside_a_runs_manifest(server, vktask, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME")
    xsched("enable", "--platform=vulkan")
    login = ["sh", "-c", '. ~/.profile && exec "$@"', "sh"]
    for prefix in ([*login, XSCHED, "run", "--"], [XSCHED, "run", "--", *login], login):
        assert queues_taken(*prefix, vktask, *TINY) == 1
    manifests = (tmp_path / ".local/share/vulkan/implicit_layer.d").iterdir()
    assert len({json.loads(path.read_text())["layer"]["name"] for path in manifests}) == 2


def test_a_bundle_has_the_layer_and_its_manifest(server, vktask, tmp_path):
    lines = xsched("env", "--platform=vulkan", "--bundle", tmp_path / "bundle").stdout
    variables = dict(item.split("=", 1) for item in shlex.split(lines))
    result = run(vktask, *TINY, env=os.environ | variables | {"LD_DEBUG": "libs"})
    assert re.search(f"calling init: {tmp_path}/bundle/.*libxsched_vulkan.so", result.stderr)
    assert server.request("names")["queues"][0]["commands_completed"]


@pytest.mark.parametrize("name", ["~implicit~", "*XSCHED*"])
def test_a_setting_that_turns_the_layer_off_is_named(server, name):
    environment = os.environ | {"VK_LOADER_LAYERS_DISABLE": name}
    result = xsched("run", "--", "true", env=environment)
    assert "VK_LOADER_LAYERS_DISABLE turns our layer off" in result.stderr


def test_a_programs_handler_for_sigsys_is_kept_and_not_called(server):
    code = """
import signal
from xsched_vulkan import _driver
signal.signal(signal.SIGSYS, lambda *_: print("handled"))
_driver.open_first_queue()
print("opened")
signal.raise_signal(signal.SIGSYS)
"""
    result = xsched("run", "--verbose", "--", sys.executable, "-c", code)
    assert result.stdout == "opened\nhandled\n" and "at Level 3" in result.stderr


@pytest.mark.parametrize("cut", ["auto", "always"])
def test_vkcube_renders_and_counts_as_busy(server, cut):
    command = [XSCHED, "run", "--", "vkcube", "--c", "20", "--width", "64", "--height", "64"]
    result = run("xvfb-run", "-a", *command, env=os.environ | {"XSCHED_VULKAN_CUT": cut})
    assert "xsched: " not in result.stdout + result.stderr
    (queue,) = server.request("names")["queues"]
    assert queue["commands_completed"] > 20
