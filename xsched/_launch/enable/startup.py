"""The files that give later programs their variables, and the block that we add to each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import msgspec
import safer

from xsched._base.errors import XschedError
from xsched._base.paths import config_home, system_path
from xsched._launch.environment import DEFAULT_LISTS

Syntax = Literal["sh", "fish", "environment.d", "pam", "systemd"]
_FIRST, _LAST = "# >>> xsched enable >>>", "# <<< xsched enable <<<"
_BLOCK = re.compile(rf"(?ms)^{_FIRST}\r?$(?:(?!^{_FIRST}).)*?^{_LAST}\r?$\n?")
_PYTHON = "XSCHED_PYTHON"


class StartupFile(msgspec.Struct, frozen=True):
    path: str
    syntax: Syntax
    is_ours: bool
    """We made it, so it goes when nothing else is left in it."""
    lacked_newline: bool

    @classmethod
    def at(cls, path: Path, syntax: Syntax) -> StartupFile:
        text = _read(path)
        is_ours = not os.path.lexists(path) or bool(_BLOCK.fullmatch(text))
        return cls(str(path), syntax, is_ours, text[-1:] not in ("", "\n"))

    def has_block(self) -> bool:
        return bool(_BLOCK.search(_read(Path(self.path))))

    def add_block(self, variables: Mapping[str, str]) -> None:
        """In the place of an earlier one, if there is one."""
        text = _read(Path(self.path))
        lines = _lines(self.syntax, variables, _BLOCK.sub("", text))
        block = "\n".join([_FIRST, "# `xsched disable` removes this.", *lines, _LAST, ""])
        changed, count = _BLOCK.subn(lambda _: block, text)
        if not count:
            changed += block if text[-1:] in ("", "\n") else f"\n{block}"
        if changed != text:
            _write(Path(self.path), changed)

    def remove_block(self) -> bool:
        """Returns whether it was there."""
        path = Path(self.path)
        text = _read(path)
        if not (found := _BLOCK.search(text)):
            return False
        rest = _BLOCK.sub("", text)
        if self.lacked_newline and found.end() == len(text):
            rest = rest.removesuffix("\n")
        if self.is_ours and not rest:
            path.unlink()
        else:
            _write(path, rest)
        return True


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def _write(path: Path, text: str) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise XschedError(f"{path} is read-only")
    is_new = not path.exists()
    with safer.open(path.resolve(), "wb", temp_file=True) as file:
        file.write(os.fsencode(text))
    if is_new:
        path.chmod(0o644)


def users_files() -> Iterator[tuple[Path, Syntax]]:
    home = Path.home()
    yield config_home() / "environment.d" / "60-xsched.conf", "environment.d"
    yield home / ".profile", "sh"
    # Bash passes over .profile if it finds either of the first two, so we never make them.
    for name in (".bash_profile", ".bash_login", ".bashrc"):
        if (home / name).exists():
            yield home / name, "sh"
    zsh_home = Path(os.environ.get("ZDOTDIR") or home).absolute()
    if (zsh_home / ".zshrc").exists() or (zsh_home / ".zshenv").exists():
        yield zsh_home / ".zshenv", "sh"
    if (config_home() / "fish").is_dir():
        yield config_home() / "fish" / "conf.d" / "xsched.fish", "fish"


def systems_files() -> Iterator[tuple[Path, Syntax]]:
    yield system_path("/etc/environment"), "pam"
    yield system_path("/etc/profile.d/xsched.sh"), "sh"
    if system_path("/etc/systemd").is_dir():
        yield system_path("/etc/systemd/system.conf.d/xsched.conf"), "systemd"


def _lines(syntax: Syntax, variables: Mapping[str, str], others: str) -> list[str]:
    """`others` is the rest of the file. A shell that is under xsched already is left as it is."""
    for value in variables.values():
        if not value.isprintable() or set(value) & set("\"'`$\\#%"):
            raise XschedError(f"the path {value} has a character that start-up files cannot hold")
    joined = {name: _joined(syntax, name, value, others) for name, value in variables.items()}
    settings = [f'{name}="{value}"' for name, value in joined.items()]
    match syntax:
        case "sh":
            exports = [f"    export {setting}" for setting in settings]
            return [f'if [ -z "${{{_PYTHON}-}}" ]; then', *exports, "fi"]
        case "fish":
            return [f"if not set -q {_PYTHON}", *_for_fish(variables), "end"]
        case "systemd":
            return ["[Manager]", *(f'DefaultEnvironment="{n}={v}"' for n, v in joined.items())]
    return settings


def _joined(syntax: Syntax, name: str, value: str, others: str) -> str:
    """Our value, and then what the variable would hold without us."""
    default = DEFAULT_LISTS.get(name)
    if name == _PYTHON:
        return value
    if syntax in ("sh", "environment.d"):
        return f"{value}:${{{name}:-{default}}}" if default else f"{value}${{{name}:+:${name}}}"
    # These files expand nothing.
    earlier = re.findall(rf"""(?m)^\s*(?:export\s+)?{name}=["']?([^"'\n]*)""", others)
    rest = earlier[-1] if earlier else default
    return f"{value}:{rest}" if rest else value


def _for_fish(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        if name in DEFAULT_LISTS:
            yield f"    set -q {name}; or set -g {name} {DEFAULT_LISTS[name]}"
        yield f'    set -gx {name} (string join : "{value}" ${name})'
