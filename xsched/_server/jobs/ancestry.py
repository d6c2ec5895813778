"""A process and its ancestors, and which of those start jobs without being part of them."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

from xsched._server import processes
from xsched._server.names import name_of

_MOST_ANCESTORS = 64
_SHELL = re.compile(r"(ba|da|a|k|mk|z|c|tc|fi|xon|pw|elvi)?sh|nu")
_SHELL_OPTION = re.compile(r"[-+][a-zA-Z]+|--[\w-]+")
# What people start their programs from. A name here need only begin the process's own.
_SESSIONS = re.compile(
    r"(systemd|init|login|sshd.*|dropbear|crond?|atd|anacron|tmux.*|screen|SCREEN|zellij)$"
    r"|(dbus-(daemon|broker)|xinit|startx|[gs]d?dm|lightdm|gnome-shell|gsd-|plasma|kwin|krunner)"
    r"|(xfce4-|xfdesktop|cinnamon|mate-|lxqt-|lxsession|lxpanel|budgie-|cosmic-|nautilus|dolphin)"
    r"|(sway|i3|Hyprland|niri|river|labwc|wayfire|weston|openbox|[a-z]*wm|awesome|xmonad.*)$"
    r"|.*-session(-binary)?$"
)


class Ancestor(NamedTuple):
    identity: processes.Identity
    uid: int | None
    words: list[str]
    name: str
    pids: tuple[int, ...]
    """Its pid in our namespace, and then in each one inside that."""

    @property
    def pid(self) -> int:
        return self.identity.pid

    @property
    def is_session(self) -> bool:
        """Whether it is a login shell, an interactive shell, a desktop or the like."""
        program = name_of(self.words[:1])
        if not _SHELL.fullmatch(program):
            return bool(_SESSIONS.match(program))
        options = list(itertools.takewhile(_SHELL_OPTION.fullmatch, self.words[1:]))
        letters = "".join(word for word in options if not word.startswith("--"))
        is_login = self.words[0].startswith("-") or "--login" in options or "l" in letters
        has_script = "c" in letters or (self.name != program and "--init-file" not in options)
        return is_login or "i" in letters or not has_script


def ancestry(pid: int) -> list[Ancestor]:
    """The process itself, its parent, and so on, as far as /proc shows them."""
    found = []
    for each in itertools.islice(processes.lineage(pid), _MOST_ANCESTORS):
        words = processes.words(each)
        name, (uid, pids) = processes.name(each, words), processes.credentials(each)
        found.append(Ancestor(processes.identity(each), uid, words, name, pids))
    return found
