"""The files that give later programs their variables."""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from xsched._base.paths import config_home, home_folder, system_path
from xsched._launch.enable.blocks import BLOCK, Syntax, make_block, users_lines


class StartupFile(msgspec.Struct, frozen=True):
    path: str
    syntax: Syntax
    is_ours: bool
    """We made it, so it goes when nothing else is left in it."""
    lacked_newline: bool

    @classmethod
    def at(cls, path: Path, syntax: Syntax) -> StartupFile:
        text = _read(path)
        is_ours = not os.path.lexists(path) or bool(BLOCK.fullmatch(text))
        return cls(str(path), syntax, is_ours, text[-1:] not in ("", "\n"))

    def has_block(self) -> bool:
        return bool(BLOCK.search(_read(Path(self.path))))

    def add_block(self, variables: Mapping[str, str]) -> None:
        """Puts it in the place of an earlier one, or else near the top: a script may end early."""
        text = _read(Path(self.path))
        block = make_block(self.syntax, variables, self._without_block(text))
        if BLOCK.search(text):
            changed = BLOCK.sub(lambda found: block + users_lines(found, self.syntax), text)
        elif self.syntax == "sh":
            changed = re.sub(r"\A(#.*\n)*", lambda comments: comments[0] + block, text)
        else:
            changed = text + (block if text[-1:] in ("", "\n") else f"\n{block}")
        if changed != text:
            _write(Path(self.path), changed)

    def remove_block(self) -> bool:
        """Returns whether it was there."""
        path = Path(self.path)
        text = _read(path)
        if not (found := BLOCK.search(text)):
            return False
        rest = self._without_block(text)
        if self.lacked_newline and found.end() == len(text):
            rest = rest.removesuffix("\n")
        _write(path, rest)
        if self.is_ours and not rest and not path.is_symlink():
            path.unlink()
        return True

    def _without_block(self, text: str) -> str:
        return BLOCK.sub(lambda found: users_lines(found, self.syntax), text)


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def _write(path: Path, text: str) -> None:
    """Writes in place, which keeps the file's links, owner and attributes."""
    content = os.fsencode(text)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        try:  # so that a full disk is met before any of the file is overwritten
            os.posix_fallocate(file.fileno(), 0, len(content) or 1)
        except OSError:
            file.truncate(size)
            raise
        file.seek(0)
        file.write(content)
        file.truncate()


def users_shell() -> Path:
    try:
        return Path(os.environ.get("SHELL") or pwd.getpwuid(os.geteuid()).pw_shell or "/bin/sh")
    except KeyError:
        return Path("/bin/sh")


def users_files() -> Iterator[tuple[Path, Syntax]]:
    """Yields the usual places too where a variable names another, since a login may lack it."""
    home, shell = home_folder(), users_shell().name
    yield home / ".profile", "sh"
    # Bash passes over .profile if it finds either of the first two, so we never make them.
    for name in (".bash_profile", ".bash_login", ".bashrc"):
        if (home / name).exists():
            yield home / name, "sh"
    zsh_homes = dict.fromkeys([home, Path(os.environ.get("ZDOTDIR") or home).absolute()])
    zsh_files = [folder / name for folder in zsh_homes for name in (".zshrc", ".zshenv")]
    if shell == "zsh" or any(map(Path.exists, zsh_files)):
        yield from ((folder / ".zshenv", "sh") for folder in zsh_homes)
    for folder in dict.fromkeys([home / ".config", config_home()]):
        yield folder / "environment.d" / "60-xsched.conf", "environment.d"
        if shell == "fish" or (folder / "fish").is_dir():
            yield folder / "fish" / "conf.d" / "xsched.fish", "fish"


def systems_files() -> Iterator[tuple[Path, Syntax]]:
    yield system_path("/etc/environment"), "pam"
    yield system_path("/etc/profile.d/xsched.sh"), "sh"
    if system_path("/etc/systemd").is_dir():
        yield system_path("/etc/systemd/system.conf.d/xsched.conf"), "systemd"
