"""Jobs of real processes, on a real server."""

import json
import os
import re
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.faults.tenants import build
from tests.faults.test_users import GROUP, MEMBER, connect_as, needs_root
from tests.faults.wire import Wire
from tests.support import XSCHED, run, wait_until

MIB = 1 << 20
RUN = f"{XSCHED} run --platform opencl"
TAKER = Path(__file__).with_name("taker.py")


@pytest.fixture
def spawn_shell(server, spawn):
    """Also waits for the shell's workers, which end with its stdin and share its stdout."""
    shells = []

    def start(*command, **options):
        shells.append(spawn(*command, **options))
        return shells[-1]

    yield start
    server.kill()  # so that no worker is held
    for shell in shells:
        shell.kill()
        shell.communicate(timeout=100)


@pytest.fixture
def script(spawn_shell, tmp_path):
    """Starts a script under `xsched run`, in which $WORKER makes a queue and waits."""

    def start(text, *flags, name="job.sh"):
        (tmp_path / name).write_text(f"exec 3<&0\nWORKER={build('opencl')}\n{text}\nwait\n")
        return spawn_shell(*RUN.split(), *flags, "--", "sh", tmp_path / name)

    return start


def rows(server, count):
    return wait_until(lambda: len(found := server.queues()) == count and found, f"{count} queues")


def test_a_run_is_one_job_with_its_orphans_and_outlasts_the_server(server, script, cli):
    job = script("$WORKER <&3 & (setsid $WORKER <&3 &); read _ <&3", "--utilization", 25)
    script("$WORKER <&3", name="other.sh")

    def by_job():
        names = [(row["job_id"], row["job"]) for row in rows(server, 3)]
        return sorted(names.count(each) for each in set(names))

    assert by_job() == [1, 2]
    server.kill()
    server.start()
    assert by_job() == [1, 2]
    cli("suspend", "--pid", job.pid)
    assert [row["utilization"] for row in server.queues() if row["state"] == "suspended"] == [
        25,
        25,
    ]


def test_steering_and_the_views_go_by_job(server, script, cli):
    def priorities():
        return [row["priority"] for row in server.queues()]

    script("$WORKER <&3 & $WORKER <&3 &")
    first, _ = rows(server, 2)
    cli("hint", "--pid", first["pid"], "--priority", 1)
    assert priorities() == [1, 1]
    cli("hint", "--pid", first["pid"], "--only", "--priority", 2)
    assert priorities() == [2, 1]
    for priority, target in enumerate(
        ["--job=job.sh", f"--job={first['job_id']}", "--name=job*"], 3
    ):
        cli("hint", target, "--priority", priority)
        assert priorities() == [priority] * 2
    assert "there is no job called x" in cli("suspend", "--job", "x", status=1).err

    label = f"job.sh#{first['job_id']}"
    views = cli("list"), cli("top", "--interval", 0.01), cli("top", "--jobs", "--interval", 0.01)
    assert [view.out.count(label) for view in views] == [2, 2, 1]
    assert len(re.findall(r'xsched_job_memory_bytes.*job_name="job.sh"', cli("metrics").out)) == 1
    (row,) = json.loads(cli("usage", "--json").out)
    assert (row["job"], row["command"]) == ("job.sh", "opencl-tenant")


def test_a_job_inside_another_gets_no_more(server, script, cli):
    inner = f"{RUN} --priority 5 --memory 1GiB --utilization 90 -- $WORKER <&3 2> /dev/null"
    outer = script(inner, "--priority", -2, "--memory", "64MiB", "--utilization", 20)
    (row,) = rows(server, 1)
    assert (row["job"], row["priority"], row["memory_cap_bytes"]) == (
        "job.sh>opencl-tenant",
        -2,
        64 * MIB,
    )
    cli("hint", "--pid", outer.pid, "--priority", 3, "--memory", "2GiB")
    (row,) = server.queues()
    assert (row["priority"], row["memory_cap_bytes"]) == (3, 1024 * MIB)


def test_a_rule_for_a_program_reaches_whatever_it_starts(server, script, configure):
    configure("[[rule]]\ncommand = 'train*'\npriority = -5\nmemory = '64MiB'")
    script("sh -c '$0; true' $WORKER <&3", name="train.sh")
    (row,) = rows(server, 1)
    assert (row["priority"], row["memory_cap_bytes"]) == (-5, 64 * MIB)


@pytest.mark.long
def test_programs_under_enable_are_jobs_of_their_own_below_a_login_shell(
    server, spawn_shell, tmp_path, cli
):
    lines = cli("env", "--platform", "opencl").out.splitlines()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    worker = build("opencl")
    (tmp_path / "pair.sh").write_text(f"{worker} <&3 & {worker} <&3 & wait")
    commands = f"exec 3<&0; sh {tmp_path}/pair.sh & {worker} <&3 & wait"
    spawn_shell("bash", "--noprofile", "--login", "-c", commands, env=environment)
    assert sorted(row["job"] for row in rows(server, 3)) == ["opencl-tenant", "pair.sh", "pair.sh"]
    assert len({row["job_id"] for row in server.queues()}) == 2


def test_a_cap_holds_across_racing_workers_and_a_killed_one_s_memory_comes_back(server):
    result = run(*RUN.split(), "--memory", "64MiB", "--", sys.executable, TAKER)
    assert result.stdout.split() == ["64"] * 10


def test_a_scribble_fails_no_allocation(server, spawn):
    train = Path(__file__).parents[1] / "shared_machine" / "train.py"
    program = spawn(*RUN.split(), "--memory", "64MiB", "--", sys.executable, train)
    job = server.queue_of(program)["job_id"]
    with Wire(server.socket) as wire:
        wire.hello()
        print(file=program.stdin, flush=True)
        assert program.stdout.readline().split()[0] == "4"
        own, other = wire.table.accounts[0], wire.table.accounts[1]
        other.id, other.jobs[0], other.device_hash, other.claim = 9, job, own.device_hash, 2**60
        wire.table.accounts_used = 2
        server.request("hint", pid=program.pid, hints={}, memory=80 * MIB)
        print(file=program.stdin, flush=True)
        assert program.stdout.readline().split()[0] == "1"


def test_no_flag_variable_or_hint_lifts_a_ceiling(server, start, configure, cli):
    configure("[[rule]]\nmax_memory = '64MiB'\nmax_utilization = 30")
    asking, silent = start("opencl", "--memory", 0, "--utilization", 90), start("opencl")
    assert "using utilization 30%" in asking.errors and "using a cap of 64MiB" in asking.errors
    assert "using a cap" in cli("hint", "--pid", silent.pid, "--memory", "1GiB").err
    shown = [(row["utilization"], row["memory_cap_bytes"]) for row in server.queues()]
    assert shown == [(30, 64 * MIB), (None, 64 * MIB)]


def test_a_user_s_jobs_share_one_cap_where_a_rule_says_so(server, spawn, configure):
    configure(f"[[rule]]\nuser = {os.geteuid()}\nper = 'user'\nmax_memory = '80MiB'")
    train = Path(__file__).parents[1] / "shared_machine" / "train.py"
    taken = []
    for _ in range(2):
        program = spawn(*RUN.split(), "--memory", "48MiB", "--", sys.executable, train)
        print(file=program.stdin, flush=True)
        taken.append(program.stdout.readline().split()[0])
    assert taken == ["3", "2"]


@needs_root
def test_the_servers_own_ceilings_bind_members_only(server, configure):
    server.kill()
    configure(f"group = {GROUP}\nmax_memory = '1GiB'\nmax_utilization = 10")
    server.start()
    with connect_as(MEMBER, server) as member, Wire(server.socket) as operator:
        for wire in (member, operator):
            wire.hello(XSCHED_AUTO_XQUEUE_UTILIZATION="50")
            wire.add()
        shown = [(row["utilization"], row["memory_cap_bytes"]) for row in server.queues()]
    assert shown == [(10, 1024 * MIB), (50, None)]


def test_a_class_gives_its_values_and_holds_a_job_to_them(server, configure):
    configure("[class.Night]\npriority = -3\nutilization = 20\nmemory = '1GiB'")
    with Wire(server.socket) as wire, Wire(server.socket) as lost:
        wire.hello(XSCHED_CLASS="night", XSCHED_JOB="1.a", XSCHED_AUTO_XQUEUE_PRIORITY="2")
        wire.add()
        (row,) = server.queues()
        assert [row[key] for key in ("class", "priority", "utilization")] == ["night", -3, 20]
        server.request("hint", job=row["job_id"], hints={"priority": 4})  # as the operator
        assert server.queues()[0]["priority"] == 4
        warning = lost.hello(XSCHED_CLASS="day", XSCHED_JOB="2.a")["warning"]
        assert "no class 'day': choose from default, batch, night" in warning


def test_root_at_the_containers_socket_is_nobody_special(server, start):
    tenant = start("opencl")
    door = Path(server.request("admit_containers")["socket"])
    assert (door.parents[1].stat().st_mode & 0o777, door.stat().st_mode & 0o777) == (0o700, 0o666)
    server.kill()
    server.start()
    number = server.queue_of(tenant)["id"]
    with Wire(door) as guest:
        assert "only root" in guest.ask("stop")["error"]
        for target in ({"queue": number}, {"pid": tenant.pid}):
            assert "another user" in guest.ask("suspend", suspended=True, **target)["error"]
        assert guest.ask("list")["queues"] == []


def test_overlapping_time_is_billed_once(server, start, cli):
    pair = [start("opencl") for _ in range(2)]
    (before,) = json.loads(cli("usage", "--json", "--by", "device").out)
    began = time.monotonic()
    for tenant in pair:
        tenant.do("hog")
    wait_until(lambda: all(row["busy_us"] > 700_000 for row in server.queues()))
    (after,) = json.loads(cli("usage", "--json", "--by", "device").out)
    clock_us = (time.monotonic() - began) * 1e6
    assert 500_000 < after["busy_us"] - before["busy_us"] < clock_us + 50_000


def test_jobs_that_have_ended_are_forgotten(server):
    for number in range(200):
        with Wire(server.socket) as wire:
            wire.hello(XSCHED_JOB=f"{2**23}.{number:x}")  # whose first process has ended
            wire.add()
    wait_until(lambda: server.request("status")["queues"] == 0)
    with Wire(server.socket) as wire:
        wire.hello()
        assert server.request("status")["jobs"] == 1


def test_the_endpoint_serves_metrics_on_the_loopback_and_nothing_else(server, spawn):
    endpoint = spawn(XSCHED, "metrics", "--listen", 0)
    port = re.fullmatch(r"serving /metrics at 127.0.0.1, port (\d+)\n", endpoint.stdout.readline())[
        1
    ]
    open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with open_url(f"http://127.0.0.1:{port}/metrics") as answer:
        assert b"\nxsched_up 1\n" in answer.read()
    for path, body, code in (("/metrics", b"x", 501), ("/", None, 404)):
        with pytest.raises(urllib.error.HTTPError, match=str(code)):
            open_url(f"http://127.0.0.1:{port}{path}", body)
    assert "cannot listen" in run(XSCHED, "metrics", "--listen", port, check=False).stderr
