"""Starts the user's shell as a login would, to see whether its programs will be scheduled."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import data_home, home_folder
from xsched._launch.enable.blocks import PYTHON
from xsched._launch.enable.record import Record
from xsched._launch.enable.startup import users_shell

_PATIENCE_S = 10
_FROM_LOGIN = ("PATH", "USER", "LOGNAME", "LANG", "XDG_DATA_HOME", "XDG_RUNTIME_DIR")


def try_login(record: Record, is_system: bool) -> str:
    """Says what a login, and a terminal within it, were found to have. Raises if they lack any."""
    shell = users_shell()
    variables = {name: os.environ[name] for name in _FROM_LOGIN if name in os.environ}
    variables |= {"HOME": str(home_folder()), "SHELL": str(shell), "TERM": "dumb"}
    if is_system:  # as PAM gives them
        variables |= record.variables
    for name, what in ((f"-{shell.name}", "a login"), (shell.name, "a terminal")):
        variables = _variables_after(shell, name, variables)
        if lost := missing(record, variables):
            settings = " ".join(f"{name}={record.variables[name]}" for name in lost)
            cause = "its start-up files reset it, or are not ones that xsched knows"
            raise XschedError(f"{what} with {shell} lacks {settings}: {cause}: set it there")
    theirs = Path(variables.get("XDG_DATA_HOME") or home_folder() / ".local/share")
    if record.manifests and not is_system and theirs != data_home():
        cure = "run `xsched disable` here, and `xsched enable` there"
        raise XschedError(f"a login has XDG_DATA_HOME={theirs}, unlike this shell: {cure}")
    if (python := variables.get(PYTHON, sys.executable)) != sys.executable and not _serves(python):
        cure = f"unset it, or make it {sys.executable}"
        raise XschedError(f"a login has {PYTHON}={python}, which cannot start a server: {cure}")
    return f"a login with {shell} has xsched's variables"


def missing(record: Record, variables: Mapping[str, str]) -> list[str]:
    """Lists the variables that lack one of the shims."""
    return [
        name
        for name, ours in record.variables.items()
        if name != PYTHON and not set(ours.split(":")) <= set(variables.get(name, "").split(":"))
    ]


def _variables_after(shell: Path, name: str, variables: Mapping[str, str]) -> dict[str, str]:
    """A shell takes a name that starts with a dash to mean a login."""
    # Not a pipe, which an agent that the shell starts would keep open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [name, "-i", "-c", "/usr/bin/env -0"],
            executable=shell,
            env=variables,
            cwd=variables.get("HOME"),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            process.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        items = os.fsdecode(output.read()).split("\0")[:-1]
    if not items:
        cure = "run `xsched doctor` in a new terminal"
        raise XschedError(f"{shell} ran no command after its start-up files: {cure}")
    items[0] = items[0].rpartition("\n")[2]  # after whatever those files print
    return {name: value for name, _, value in (item.partition("=") for item in items)}


def _serves(python: str) -> bool:
    try:
        command = [python, "-P", "-m", "xsched", "--version"]
        return not subprocess.run(command, capture_output=True, timeout=_PATIENCE_S).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False
