"""Who a row is, in `list`, `top` and `metrics`."""

import os
import pwd
import re
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.terminal import Terminal
from tests.support import XSCHED, wait_until
from xsched._cli.commands._cells import command

USER = pwd.getpwuid(os.geteuid()).pw_name
SCRIPT = """
from xsched_opencl import _driver as cl
context, queue = cl.open_queue(cl.first_device())
cl.create("clCreateBuffer", context, 0, 3 << 20, None)
print("ready", flush=True)
input()
"""


def script(spawn, path, *prefix, text=SCRIPT):
    path.write_text(text)
    process = spawn(*prefix, sys.executable, "-u", path, "--token=secret")
    assert process.stdout.readline() == "ready\n"
    return process


def samples(cli, process):
    families = text_string_to_metric_families(cli("metrics", "--all").out)
    found = (sample for family in families for sample in family.samples)
    return {sample.name: sample for sample in found if sample.labels.get("pid") == str(process.pid)}


def test_a_row_has_the_user_the_script_and_what_ranked_it(server, spawn, cli, tmp_path):
    server.request("policy", name="CHPF")
    process = script(spawn, tmp_path / "train.py", XSCHED, "run", "--", "nice", "-n", 19)
    ending = r" +train\.py --token=secret$"
    assert re.search(rf"(?m) {process.pid} .* nice 19 +{USER}{ending}", cli("list").out)
    view = cli("top", "--interval", 0.01).out
    assert re.search(rf"(?m) {process.pid} {USER[:12]} .* nice 19{ending}", view)
    labels = samples(cli, process)["xsched_queue_rank_info"].labels
    assert {"program": "train.py", "user": USER, "ranked_by": "nice 19"}.items() <= labels.items()
    assert "secret" not in cli("metrics", "--all").out


def test_a_name_stays_text(server, spawn, cli, tmp_path):
    name = '\x1b]0;x\x07\x9b2J[red]"} 1\n\\\u202e.py'
    shown = r'\x1b]0;x\x07\x9b2J[red]"} 1\n\\u202e.py'
    scheduled = script(spawn, tmp_path / name, XSCHED, "run", "--")
    unscheduled = script(spawn, tmp_path / name)
    assert cli("list", "--all").out.count(shown) == 3  # one of them names its job too
    assert samples(cli, scheduled)["xsched_queue_level"].labels["program"] == shown
    assert samples(cli, unscheduled)["xsched_unscheduled_info"].labels["program"] == shown
    with Terminal(XSCHED, "top", columns=200) as terminal:
        terminal.expect(rf" {unscheduled.pid} .*{re.escape(shown)}")
        terminal.type("s")
        terminal.expect(rf"^{re.escape(shown)} \(pid {scheduled.pid}\): suspended")
        assert terminal.screen.title == ""


@pytest.mark.parametrize(
    ("line", "name", "shown"),
    [
        ("/usr/bin/python3 -u src/train.py a/train.py", "train.py", "train.py a/train.py"),
        ("python -m serve --port 80", "serve", "serve --port 80"),
        ("/my files/run it -x", "run it", "run it -x"),
        ("python /a/path/that/was/cut/sho", "short.py", "short.py"),
    ],
)
def test_a_command_is_shown_from_its_name_on(line, name, shown):
    assert command({"command": line, "name": name}) == shown


def test_memory_is_shown_with_its_cap_and_counted_once(server, spawn, cli, tmp_path):
    two_queues = SCRIPT.replace("print(", "cl.open_queue(cl.first_device()); print(")
    no_queue = SCRIPT.replace("print(", 'cl.call("clReleaseCommandQueue", queue); print(')
    prefix = XSCHED, "run", "--memory", "1GiB", "--"
    busy = script(spawn, tmp_path / "busy.py", *prefix, text=two_queues)
    idle = script(spawn, tmp_path / "idle.py", *prefix, text=no_queue)
    wait_until(lambda: not server.queues(idle.pid))
    for view in cli("list", "--all").out, cli("top", "--interval", 0.01).out:
        rows = re.findall(r"(?m)^ *(\S+) +\w+\.py\S* +(\d+) .* 3MiB/1GiB ", view)
        assert sorted(rows) == [("-", str(idle.pid)), ("1", str(busy.pid)), ("2", str(busy.pid))]
    metrics = cli("metrics", "--all").out
    assert re.findall(r"(?m)^xsched_process_memory_bytes\{.* (\d+)$", metrics) == ["3145728"] * 2
