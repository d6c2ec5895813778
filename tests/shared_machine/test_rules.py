"""Rules, on a real server with real programs."""

import json
import os
from pathlib import Path

from tests.faults.test_users import GROUP, MEMBER, OTHER_MEMBER, connect_as, needs_root
from tests.support import Server, xsched

LOW = "[[rule]]\ncommand = 'opencl-*'\npriority = -5\nutilization = 20\n"


def test_edits_reach_running_programs_and_a_flag_beats_a_rule(server, start, configure, cli):
    ruled, flagged = start("opencl"), start("opencl", "--priority", 2)
    path = configure(LOW)
    server.queue_of(ruled, priority=-5, utilization=20, rules=[f"{path}:2"])
    server.queue_of(flagged, priority=2, utilization=20)
    rows = {line.split()[0]: line for line in cli("rules").out.splitlines() if line}
    assert rows["1"].split()[1:3] == ["command", "opencl-*"]
    assert rows[str(ruled.pid)].endswith("opencl-tenant  1     priority -5, utilization 20%")
    assert rows[str(flagged.pid)].endswith("was given priority 2")

    # A program takes its own hints to the next server, and a rule's are not its own.
    server.kill()
    configure(f"policy = 'HPF'\n{LOW.replace('-5', '-6')}")
    server.start()
    server.queue_of(ruled, priority=-6, policy="HPF")
    assert "the policy HPF ignores utilization" in cli("rules").err
    path.unlink()
    server.queue_of(ruled, priority=0, utilization=None, rules=[], policy="default")


def test_the_last_good_file_stays_even_for_the_next_server(server, start, configure, cli):
    path = configure(LOW)
    tenant = start("opencl")
    configure(LOW.replace("20", "200"))
    complaint = f"{path}, line 5: utilization must be"
    assert complaint in cli("rules", status=1).err
    assert complaint in cli("server", "--status").err
    assert [complaint in start("opencl").errors for _ in range(2)] == [True, False]
    server.kill()
    server.start()
    server.queue_of(tenant, priority=-5, utilization=20)
    configure(LOW.replace("20", "30"))
    assert cli("rules").err == ""
    server.queue_of(tenant, utilization=30)


def test_a_users_file_comes_before_the_systems_and_a_variable_replaces_both(
    configure, cli, monkeypatch
):
    def book():
        return json.loads(cli("rules", "--json").out)

    systems = configure(f"policy = 'PUP'\nmax_priority = 3\n{LOW}", "root/etc")
    users = configure(f"policy = 'CFS'\n{LOW}")
    assert book()["settings"] == {"policy": "CFS", "max_priority": 3, "history": True}
    assert [rule["place"] for rule in book()["rules"]] == [f"{users}:3", f"{systems}:4"]
    assert "*  CFS" in cli("policy").out
    monkeypatch.setenv("XSCHED_CONFIG", str(systems))
    assert (book()["files"], book()["policy"]) == ([str(systems)], "PUP")
    monkeypatch.setenv("XSCHED_CONFIG", f"{systems}.gone")
    assert "No such file" in cli("rules", status=1).err


def test_a_draft_is_checked_without_taking_effect(server, tmp_path, cli):
    draft = tmp_path / "draft.toml"
    draft.write_text('version = 1\n[[rule]]\nuser = "no\\u001bbody"\npriority = 1')
    printed = cli("rules", "--check", draft)
    assert "user no\\x1bbody" in printed.out and "there is no user" in printed.err
    assert server.request("rules")["rules"] == []
    draft.write_text("[[rule]]")
    assert cli("rules", "--check", draft, status=1).out == ""


def test_a_rule_matches_the_cgroup_that_the_kernel_gives(server, start, configure):
    own = Path("/proc/self/cgroup").read_text().split(":")[-1].strip()
    configure(f"[[rule]]\ncgroup = '/elsewhere'\npriority = 1\n{LOW}cgroup = '{own}'")
    server.queue_of(start("opencl"), priority=-5)


def test_the_servers_flags_beat_its_settings(socket_path, configure):
    configure("policy = 'PUP'\nidle_exit = '0.01s'\ngroup = 'no-such-group'")
    assert "there is no group" in xsched("server", check=False).stderr
    xsched("server", "--detach", "--policy", "HPF", "--idle-exit", 100)
    configure("policy = 'CFS'")
    assert Server(socket_path).request("status")["policy"] == "HPF"


@needs_root
def test_one_user_is_allowed_more_than_the_rest(server, configure):
    server.kill()
    name = "[[rule]]\ncommand = 'no-such-program'\nmax_priority = 9\n"
    configure(
        f"group = {GROUP}\nmax_priority = 1\n{name}[[rule]]\nuser = {MEMBER}\nmax_priority = 4"
    )
    server.start()
    with connect_as(MEMBER, server) as favoured, connect_as(OTHER_MEMBER, server) as other:
        for wire, ceiling in ((favoured, 4), (other, 1)):
            reply = wire.hello(XSCHED_AUTO_XQUEUE_PRIORITY="7", XSCHED_HINTS_CHECKED="1")
            assert f"using priority {ceiling}" in reply["warning"]
            wire.add()
        assert [queue["priority"] for queue in server.queues(os.getpid())] == [4, 1]
        configure("max_priority = 6")
        server.request("status")
        assert [queue["priority"] for queue in server.queues()] == [6, 6]


def test_the_doctor_names_a_bad_file(configure):
    path = configure("[[rule]]\npriorty = 1\n")
    report = xsched("doctor", "--platform", "opencl", check=False)
    assert f"FAIL  rules      {path}, line 3: there is no key 'priorty'" in report.stdout
    assert report.returncode == 1
