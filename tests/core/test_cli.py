import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support import XSCHED, run, wait_until, xsched


def test_the_program_keeps_its_pid_streams_and_status(server, spawn):
    process = spawn(XSCHED, "run", "--", "sh", "-c", "read word; echo $$ $word; exit 7")
    assert process.communicate("hello\n")[0] == f"{process.pid} hello\n"
    assert process.returncode == 7


def test_the_program_gets_no_signal_setting_locale_or_descriptor_of_ours(socket_path):
    signals = ["grep", "-E", "SigIgn|SigBlk", "/proc/self/status"]  # a shell changes its own mask
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("LC", "LA"))}
    for probe in signals, ["ls", "/proc/self/fd"], ["sh", "-c", "echo $LC_CTYPE"]:
        assert xsched("run", "--", *probe, env=plain).stdout == run(*probe, env=plain).stdout


def test_a_missing_program_gives_127(server):
    result = xsched("run", "--", "no-such-program", check=False)
    assert result.returncode == 127
    assert result.stderr == "xsched: cannot run no-such-program: No such file or directory\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--priority", "256", "--", "true"], "from -256 to 255"),
        (["run", "--priority", "high", "--", "true"], "not 'high'"),
        (["run", "--level", "4", "--", "true"], "choose from 1, 2, 3"),
        (["run", "--platform", "abacus", "--", "true"], "no platform is called 'abacus'"),
        (["run", "--prio", "1", "--", "true"], "--prio"),
        (["run"], "name a program"),
        (["lsit"], "invalid choice"),
        (["server", "--status"], "no server is running"),
    ],
)
def test_a_mistake_gets_one_line(socket_path, arguments, cause):
    result = xsched(*arguments, check=False)
    assert result.returncode != 0
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_racing_starts_give_one_server_that_holds_no_stream(socket_path, spawn):
    racers = [spawn(XSCHED, "run", "--", "xsched", "server", "--status") for _ in range(6)]
    # communicate() would wait for ever if the server had kept a pipe.
    assert len({racer.communicate(timeout=200)[0] for racer in racers}) == 1
    assert "serving at" in Path(f"{socket_path}.log").read_text()
    xsched("server", "--stop")
    assert not socket_path.exists()


def test_a_second_server_is_refused(server):
    assert "already running" in xsched("server", check=False).stderr


def test_a_stale_socket_is_taken_over(server):
    server.process.kill()
    server.process.wait()
    assert server.socket.exists()
    assert xsched("run", "--", "true").stderr == ""
    assert "0 queues" in xsched("server", "--status").stdout


@pytest.mark.parametrize("ending", ["idle", "signal"])
def test_a_server_leaves_cleanly(socket_path, spawn, ending):
    process = spawn(XSCHED, "server", "--idle-exit", 0.2 if ending == "idle" else 1000)
    if ending == "signal":
        wait_until(lambda: xsched("server", "--status", check=False).returncode == 0)
        process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert not socket_path.exists()


def test_a_program_runs_when_it_cannot_be_scheduled(monkeypatch):
    monkeypatch.setenv("XSCHED_SOCKET", "/" + "long" * 40)
    result = xsched("run", "--", "echo", "ran")
    assert result.stdout == "ran\n"
    assert "too long" in result.stderr


def test_list_shows_a_queue_and_keeps_its_name_as_text(server, spawn):
    script = "import tests.core.device as d, xsched; q = xsched.XQueue(d.Queue([])); input()"
    command = [sys.executable, "-c", script, "\x1b[31m"]
    process = spawn(XSCHED, "run", "--priority", "4", "--", *command)
    server.queue_of(process, priority=4)
    (row,) = json.loads(xsched("list", "--json").stdout)
    assert {
        "pid": process.pid,
        "device": "bench",
        "level": 1,
        "state": "idle",
    }.items() <= row.items()
    assert "\x1b" in row["command"]
    assert "\x1b" not in xsched("list").stdout
    process.kill()
    wait_until(lambda: not server.queues())


def test_priority_warns_once_where_nothing_is_scheduled():
    script = "import xsched\nfor _ in range(3):\n  with xsched.priority(1): pass"
    assert run(sys.executable, "-c", script).stderr.count("has no effect") == 1
