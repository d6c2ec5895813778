"""`xsched top` on a real pseudo-terminal."""

import signal

import pytest

from tests.cli.terminal import DOWN, UP, Terminal
from tests.faults.tenants import hold
from tests.faults.wire import Wire
from tests.support import XSCHED
from xsched._cli.top.watch import Watch, _shared_out

LEAVE_THE_SCREEN = b"\x1b[?1049l"


def top(**options):
    # So long an interval that the rows keep their order, and only a key makes it draw.
    return Terminal(XSCHED, "top", "--interval", 1000, **options)


def choose(terminal, process):
    terminal.expect("q quit")
    terminal.type(UP * 50)
    for _ in range(50):
        terminal.read(0.1)
        if f" {process.pid} " in terminal.highlighted:
            return
        terminal.type(DOWN)
    pytest.fail(f"{process.pid} cannot be chosen:\n{terminal.text}")


def test_keys_steer_the_chosen_program_and_no_other(server, start):
    first, second = start("opencl"), start("opencl", "--priority", -254)
    outsider = start("opencl", wrapped=False)
    with top() as terminal:
        terminal.expect(rf" {first.pid} ", "highlighted")
        terminal.type("+++-")
        terminal.expect(rf" {first.pid} .* priority 2 ")
        terminal.type(f"{DOWN}---")
        terminal.expect(rf"pid {second.pid}\): priority -255")
        terminal.type("s")
        terminal.expect(rf" {second.pid} .* suspended ")
        hold(server, second)
        states = [(queue["priority"], queue["state"]) for queue in server.queues()]
        assert states == [(2, "idle"), (-255, "suspended")]
        terminal.type("r")
        second.expect()

        second.kill()
        terminal.type("s")
        terminal.expect("has no queue|not started under|choose a program first|no process")
        terminal.type("s")
        terminal.expect("choose a program first")
        choose(terminal, outsider)
        terminal.type("s")
        terminal.expect(rf"cannot steer .*{outsider.pid}\): not started under xsched")
        assert [queue["state"] for queue in server.queues()] == ["idle"]


@pytest.mark.parametrize(("ending", "status"), [("q", 0), ("\x03", 130), (signal.SIGTERM, -15)])
def test_it_gives_the_terminal_back(socket_path, ending, status):
    with top() as terminal:
        terminal.expect("(?s)no server is running.*q quit")
        assert terminal.mode != terminal.first_mode
        terminal.type(ending) if isinstance(ending, str) else terminal.process.send_signal(ending)
        assert terminal.status() == status
        assert terminal.mode == terminal.first_mode
        assert LEAVE_THE_SCREEN in terminal.output


def test_it_goes_on_after_ctrl_z_and_fg(socket_path):
    with Terminal("bash", "--norc", "--noprofile", "+o", "history") as terminal:
        terminal.type("xsched top --interval 1000\n")
        terminal.expect("q quit")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        assert LEAVE_THE_SCREEN in terminal.output
        terminal.type("clear; fg; echo ended with $?\n")
        terminal.expect(r"\Ano server is running(?s:.*)q quit")
        terminal.type("q")
        terminal.expect("ended with 0")


def test_a_small_terminal_scrolls_and_keeps_the_columns_that_matter(server):
    with Wire(server.socket) as wire:
        wire.hello(XSCHED_MEMORY="1000.5GiB", XSCHED_AUTO_XQUEUE_UTILIZATION="30")
        for priority in [0] * 29 + [-7]:
            wire.add(device="a-device", priority=priority)
        with top(columns=80, lines=12) as terminal:
            terminal.expect("PRIO .*SHARE +WAIT +STATE .*COMMAND")
            assert "PREEMPT" not in terminal.text
            terminal.type("j" * 29)
            terminal.expect(" -7 ", "highlighted")
            assert terminal.text.startswith("policy default") and terminal.text.endswith("q quit")
            terminal.resize(160, 50)
            terminal.expect("PREEMPT")


def test_queues_divide_what_unscheduled_processes_leave():
    def row(pid, share, scheduled):
        return {"pid": pid, "id": None, "share": share, "scheduled": scheduled}

    rows = [row(1, 1, True), row(2, 1, True), row(3, 0.6, False), row(4, None, False)]
    shares = [(row["pid"], row["share"]) for row in _shared_out(rows)]
    assert shares == [(3, 0.6), (1, 0.2), (2, 0.2), (4, None)]


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_program_has_a_share_in_the_interval_that_it_arrives_in(server, start, wrapped):
    watch = Watch()
    tenant = start("opencl", wrapped=wrapped).do("batch")
    watch.advance()
    (row,) = (row for device in watch.devices() for row in device.rows if row["pid"] == tenant.pid)
    assert row["share"] > 0
