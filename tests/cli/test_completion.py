"""Completion in the real shells, with a real Tab key."""

import os
import shutil

import pytest

from tests.cli.terminal import Terminal
from tests.faults.wire import Wire
from xsched._cli.commands import completion

SHELLS = {
    "bash": ["bash", "--norc", "--noprofile", "+o", "history"],
    "zsh": ["zsh", "--no-rcs"],
    # Its grey suggestions would look like completions.
    "fish": ["fish", "--no-config", "--private", "-C", "set fish_autosuggestion_enabled 0"],
}


def line_from_the_help(shell):
    (line,) = (line for line in completion.__doc__.splitlines() if f"completion {shell}" in line)
    return line.partition("#")[0].strip()


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.long
def test_tab_completes(server, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "data-file.txt").touch()
    cases = {
        "sus": "suspend",
        "run --prio": "run --priority",
        "run -p 1 --platform openc": "run -p 1 --platform opencl",
        "run -p 1 -- xsched-py": "run -p 1 -- xsched-python",
        "run -- cat data-": "run -- cat data-file.txt",
        "policy KE": "policy KEDF",
        "hint --pid ": f"hint --pid {os.getpid()}",
        "hint --queue 1 --reset prio": "hint --queue 1 --reset priority",
        "systolic cycles --js": "systolic cycles --json",
    }
    home = os.environ | {"HOME": str(tmp_path / "home")}
    with Wire(server.socket) as wire, Terminal(*SHELLS[shell], cwd=tmp_path, env=home) as terminal:
        wire.hello()
        wire.add()
        before = "autoload compinit; compinit -D -u; " if shell == "zsh" else ""
        terminal.type(f"{before}{line_from_the_help(shell)}; echo 'is' ready\n")
        terminal.expect("is ready")
        for typed, completed in cases.items():
            terminal.type(f"\x15xsched {typed}\t")
            terminal.expect(f"xsched {completed}$", timeout=30)
