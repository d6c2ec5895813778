import itertools
import json
import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from tests.faults.tenants import build, hog, hold
from tests.faults.wire import Wire
from tests.support import XSCHED, run, wait_until, xsched
from xsched import XschedError
from xsched._cli.main import main
from xsched._plugins import builtin
from xsched._queues.hints import parse_hint

HOSTILE = '[bold]\x1b[31m"\\\n[/x]'


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which is quicker. Returns its stdout and stderr."""

    def cli(*arguments, status=0):
        try:
            outcome = main(list(map(str, arguments)))
        except SystemExit as leaving:
            outcome = leaving.code
        printed = capsys.readouterr()
        assert outcome == status, printed.err
        return printed

    return cli


@pytest.mark.parametrize("command", [command.name for command in builtin.xsched_commands()])
def test_every_help_has_an_example(cli, command):
    assert f"xsched {command}" in cli(command, "--help").out.partition("example")[2]


@pytest.mark.parametrize(
    ("text", "value_us"),
    [("5ms", 5000), ("1.5 S", 1_500_000), ("250us", 250), (".5ms", 500), ("2min", 120_000_000)],
)
def test_durations_take_units(text, value_us):
    assert parse_hint("deadline_us", text) == parse_hint("deadline_us", str(value_us)) == value_us


@pytest.mark.parametrize("text", ["soon", "-1ms", "5 parsecs", "61min", "nan", "1e9s", "9" * 5000])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(XschedError):
        parse_hint("deadline_us", text)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("env --deadline 5", 2, "us, ms, s or min"),
        ("env --timeslice 1us", 2, "from 100us to 10s"),
        ("env --utilization 101", 2, "from 0 to 100"),
        ("hint --priority 1", 2, "--pid --queue"),
        ("hint --pid 1", 1, "give a hint"),
        ("hint --pid 1 --priority 1", 1, "the process 1 has no queue"),
        ("suspend --queue 9", 1, "there is no queue 9"),
        ("level 4 --queue 1", 2, "choose from 1, 2, 3"),
        ("policy fastest", 1, "choose from default, HPF"),
        ("server --group no-such-group", 1, "there is no group"),
        ("trace --seconds nan --out x", 2, "above 0"),
        ("trace --out /no/such/folder/x", 1, "cannot write"),
    ],
)
def test_a_mistake_gets_one_line(server, cli, arguments, status, cause):
    errors = cli(*arguments.split(), status=status).err
    assert cause in errors
    assert errors.count("\n") == 1


def test_flags_beat_variables_and_ignored_hints_are_pointed_out_once(server, start):
    variables = {"PRIORITY": "3", "UTILIZATION": "10", "TIMESLICE": "7000", "KDEADLINE": "2"}
    environment = os.environ | {f"XSCHED_AUTO_XQUEUE_{k}": v for k, v in variables.items()}
    flags = ["--utilization", "40%", "--deadline", "5ms", "--laxity", "1.5ms"]
    tenant = start("opencl", *flags, env=environment)
    server.queue_of(
        tenant, priority=3, utilization=40, timeslice_us=7000, k=2, deadline_us=5000, laxity_us=1500
    )
    assert tenant.errors == "xsched: the policy default ignores deadline, laxity, k\n"


def test_a_running_program_can_be_steered(server, start, platform, cli):
    tenant = start(platform)
    number = server.queue_of(tenant)["id"]
    assert cli("hint", "--queue", number, "--priority", 2).err == ""
    assert "unlike KEDF" in cli("hint", "--pid", tenant.pid, "--deadline", "3ms").err
    cli("hint", "--pid", tenant.pid, "--priority", 5)
    tenant.do("open-second")
    assert [(q["priority"], q["deadline_us"]) for q in server.queues()] == [(5, 3000)] * 2

    cli("suspend", "--pid", tenant.pid)
    hold(server, tenant)
    assert {queue["state"] for queue in server.queues()} == {"suspended"}
    cli("resume", "--pid", tenant.pid)
    tenant.expect()

    tenant.tell("busy")
    for policy, level in zip(
        ["PUP", "hhpf", "CFS", "MLFQ", "default"], [1, 2, 3, 1, 2], strict=True
    ):
        cli("policy", policy)
        cli("level", level, "--queue", number)
        done = server.queue_of(tenant, id=number, level=level)["commands_completed"]
        wait_until(lambda done=done: server.queue_of(tenant)["commands_completed"] > done)
    tenant.rest()


def test_a_script_stands_for_the_programs_that_it_started(server, spawn, cli):
    script = spawn(XSCHED, "run", "--", "sh", "-c", f"{build('opencl')}; true")
    assert script.stdout.readline() == "ready\n"
    cli("hint", "--pid", script.pid, "--priority", 4)
    assert [(q["pid"] != script.pid, q["priority"]) for q in server.queues()] == [(True, 4)]


def test_a_chosen_policy_outlasts_an_idle_exit_but_not_a_stop(socket_path, cli):
    def active():
        return re.search(r"\* +(\w+)", cli("policy").out)[1]

    xsched("server", "--policy", "kedf", "--idle-exit", 0.05)
    xsched("run", "--", "true")
    assert "policy KEDF" in cli("server", "--status").out
    cli("policy", "cfs")
    assert active() == "CFS"
    cli("server", "--stop")
    assert active() == "default"


@pytest.mark.parametrize("policy", ["default", "CHPF", "SPUP", "LAX", "MLFQ"])
@pytest.mark.long
def test_the_server_sleeps_while_its_clients_are_idle(server, start, policy):
    def wakings():
        tasks = os.scandir(f"/proc/{server.process.pid}/task")
        return [run("grep", "ctxt", f"{task.path}/status").stdout for task in tasks]

    server.request("policy", name=policy)
    tenants = [start("systolic", "--utilization", 30, "--laxity", "1ms") for _ in range(2)]

    def slept_through_a_while():
        before = wakings()
        assert not tenants[0].has_answered(0.35)
        return wakings() == before

    wait_until(slept_through_a_while, "the server to stop waking", timeout=20)


def test_top_and_metrics_show_names_as_plain_text(server, start, cli):
    tenant = start("opencl")
    rival = hog(server, start("opencl", "--priority", 1))
    hold(server, tenant)
    with Wire(server.socket) as wire:
        wire.hello()
        wire.add(device=HOSTILE)
        view, metrics = cli("top", "--interval", 0.1).out, cli("metrics").out
    assert "[bold]\\x1b[31m" in view
    assert re.search(rf"{tenant.pid} .* 0% +100% +1 +0 waiting .*opencl-tenant", view)
    # Whatever else runs on the CPU meanwhile takes from its share.
    assert re.search(rf"{rival.pid} .* \d+% +0% +0 +\d+ running", view)

    text = r'"(?:[^"\\\n]|\\["\\])*"'
    for line in metrics.splitlines():
        assert re.fullmatch(rf"# (HELP|TYPE) .+|\w+(\{{(\w+={text},?)+\}})? -?[\d.e-]+", line)
    assert "\x1b" not in view + metrics
    assert "xsched_queues 3\n" in metrics
    assert re.search(rf'xsched_queue_preemptions_total{{.*pid="{tenant.pid}".*}} 1\n', metrics)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("list", rb"\u65e5\udc80"),
        ("top --interval 0.01", rb"\u65e5\udc80"),
        ("metrics", "日".encode() + rb"\\udc80"),
        ("trace --seconds 0.01 --out 日", rb"\u65e5"),
        ("env --platform systolic --bundle \udcff", b"/\xff"),
    ],
)
def test_no_name_is_too_foreign_for_the_terminal(server, tmp_path, command, shown):
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUTF8": "1"}
    with Wire(server.socket) as wire:
        wire.hello()
        wire.add(device="日\udc80")
        output = subprocess.check_output([XSCHED, *command.split()], env=ascii_only, cwd=tmp_path)
    assert shown in output


def test_metrics_say_when_there_is_no_server(socket_path, cli):
    assert cli("metrics").out.endswith("\nxsched_up 0\n")


def test_top_is_live_on_a_terminal_and_gives_it_back(server, spawn, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    top = spawn(XSCHED, "top", "--interval", 0.05, stdout=theirs)
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal:
        for shown, then in [
            (b"policy default", lambda: server.request("policy", name="PUP")),
            (b"policy PUP", server.kill),
            (b"no server is running", lambda: top.send_signal(signal.SIGINT)),
            (b"\x1b[?1049l", top.wait),
        ]:
            while shown not in screen:
                screen += terminal.read(4096)
            then()
    assert top.returncode == 130


def test_a_trace_says_who_ran_who_waited_and_why(server, start, spawn, tmp_path):
    tenant, out = start("opencl"), tmp_path / "trace.json"
    with Wire(server.socket) as wire:
        wire.hello()
        assert wire.table.events_written == 0
        tracer = spawn(XSCHED, "trace", "--seconds", 200, "--out", out)
        wait_until(lambda: wire.table.traced_until_ns, "the trace to begin")
    rival = hog(server, start("opencl", "--priority", 1))
    ours, theirs = (server.queue_of(each)["id"] for each in (tenant, rival))
    hold(server, tenant)
    server.request("suspend", pid=tenant.pid, suspended=True)
    rival.kill()
    assert not tenant.has_answered(0.3)
    server.request("suspend", pid=tenant.pid, suspended=False)
    tenant.expect()
    tracer.send_signal(signal.SIGINT)
    assert tracer.wait(60) == 0

    events = json.loads(out.read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X" and event["tid"] == ours]
    spans = [event for event in slices if "cat" not in event]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in itertools.pairwise(spans))
    story = [span["name"] for span in spans if span["name"] != "waiting to launch"]
    assert story[0].startswith(f"waiting for queue {theirs}, pid {rival.pid}: ")
    assert story[1] == "suspended"
    assert set(story[2:]) == {"running"}
    kernels = [event for event in slices if event.get("cat") == "kernel"]
    assert {kernel["name"] for kernel in kernels} - {"clEnqueueReadBuffer"} == {"mix_all"}
    runs = [(s["ts"], s["ts"] + s["dur"] + 0.01) for s in spans if s["name"] == "running"]
    assert all(any(a <= k["ts"] and k["ts"] + k["dur"] <= b for a, b in runs) for k in kernels)
    assert any(event["name"] == "running" and event["tid"] == theirs for event in events)


def test_env_schedules_a_program_with_no_wrapper_and_no_server_yet(socket_path, platform):
    script = f'eval "$(xsched env --export --verbose --platform {platform})"; {build(platform)}'
    result = run("sh", "-c", script, input="")
    assert f"scheduling {platform} queue 1" in result.stderr


def test_a_bundle_needs_no_python_compiler_or_cache(server, start, platform, tmp_path, cli):
    lines = cli("env", "--priority", 2, "--bundle", tmp_path / "bundle").out.splitlines()
    environment = dict(line.split("=", 1) for line in lines)
    environment |= {"XSCHED_SIM_DIR": os.environ["XSCHED_SIM_DIR"], "PATH": "/usr/bin:/bin"}
    start(platform)  # the simulated device itself is written in Python
    tenant = start(platform, wrapped=False, env=environment).do("batch")
    server.queue_of(tenant, priority=2)
    with open(f"/proc/{tenant.pid}/maps") as maps:
        mapped = maps.read()
    assert os.environ["XSCHED_CACHE_DIR"] not in mapped
    own = tmp_path / "bundle/shims/libxsched.so"
    assert set(re.findall(r"\S+/libxsched\.so", mapped)) == {str(own.resolve())}

    server.kill()
    stranded = start(platform, wrapped=False, env=environment).do("batch")
    assert "no xsched command here to start a server" in stranded.errors


def test_doctor_proves_interception(socket_path, platform):
    report = xsched("doctor", "--platform", platform).stdout
    assert re.search(rf"^ok +{platform} +a tiny program was scheduled on ", report, re.MULTILINE)


def test_doctor_names_each_fault_and_its_cure(monkeypatch, cli):
    monkeypatch.setenv("CC", "no-such-cc")
    monkeypatch.setenv("XSCHED_CACHE_DIR", "/proc/none")
    monkeypatch.setenv("XSCHED_SOCKET", "/" + "long" * 40)
    monkeypatch.setenv("XSCHED_AUTO_XQUEUE_PRIORITY", "high")
    failures = dict(re.findall(r"FAIL +(\w+) +(.*)", cli("doctor", status=1).out))
    assert "install gcc" in failures["compiler"]
    assert "set XSCHED_CACHE_DIR" in failures["cache"]
    assert "set XSCHED_SOCKET" in failures["server"]
    assert "XSCHED_AUTO_XQUEUE_PRIORITY" in failures["variables"]


@pytest.mark.parametrize(
    ("variables", "listed"),
    [
        ({"XSCHED_SCHEDULER": "LCL"}, [("LCL", "default")]),
        ({"XSCHED_SCHEDULER": "GLB", "XSCHED_POLICY": "hpf"}, [("LCL", "HPF")]),
        ({"XSCHED_SCHEDULER": "APP"}, []),
        ({"XSCHED_AUTO_XQUEUE": "OFF"}, []),
    ],
)
@pytest.mark.long
def test_a_program_outside_the_global_scheduler_is_not_held(
    server, start, platform, variables, listed
):
    server.request("policy", name="HHPF")
    hog(server, start("opencl"))
    tenant = start(platform, "--priority", -1, env=os.environ | variables).do("step")
    assert [(q["scheduler"], q["policy"]) for q in server.queues(tenant.pid)] == listed
    assert tenant.errors == ""


def test_a_program_chooses_its_scheduler(server):
    script = """
import pytest, xsched
from tests.core.device import Queue, Step, occupy, wait_until_held
from tests.support import wait_until
from xsched._server.client import request

def queues():
    return request("list")["queues"]

def scopes():
    return {(queue["scheduler"], queue["policy"]) for queue in queues()}

log = []
xsched.set_scheduler("LCL", "KEDF")
late, soon = (xsched.XQueue(Queue(log), deadline_us=us) for us in (10**8, 10))
finish = occupy(soon, log, "soon")
done = late.submit(Step(log, "late"))
wait_until_held(queues, late)
with pytest.raises(xsched.XschedError, match="no policy called 'x'"):
    xsched.set_scheduler("LCL", "x")
assert scopes() == {("LCL", "KEDF")}
xsched.set_scheduler("APP")
late.wait(done)
wait_until(lambda: not queues())
xsched.set_scheduler("glb")
assert scopes() == {("GLB", "default")}
assert sorted(queue["deadline_us"] for queue in queues()) == [10, 10**8]
finish.set()
"""
    run(sys.executable, "-c", script)


def test_a_c_program_chooses_its_scheduler(server, tmp_path):
    (tmp_path / "main.c").write_text(
        """#include <xsched.h>
        int main(void) {
            return XHintSetScheduler(kSchedulerLocal, kPolicyLaxity) != kXSchedSuccess ||
                   XHintSetLocalPolicy("none") != kXSchedErrorNotFound ||
                   XHintSetScheduler(7, kPolicyUnknown) != kXSchedErrorInvalidValue ||
                   XHintSetScheduler(kSchedulerGlobal, kPolicyUnknown) != kXSchedSuccess;
        }"""
    )
    run("sh", "-c", "cc main.c $(xsched config --cflags --libs) && ./a.out", cwd=tmp_path)
