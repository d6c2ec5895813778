"""Where one user's socket, cache, settings and history live."""

import fcntl
import os
from pathlib import Path
from typing import IO, Any

from xsched._base.errors import XschedError
from xsched._base.settings import chosen_path

SHARED_SOCKET = chosen_path("xs_shared_socket")


def private_folder(path: Path) -> Path:
    """Make the folder if need be, and refuse one that somebody else could fill."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {path.lstat().st_uid, path.stat().st_uid} != {os.geteuid()}:
        raise XschedError(f"{path} belongs to another user: remove it, or choose another place")
    return path


def open_own(path: str, flags: int) -> int:
    """An opener for the files beside a socket, which may be in a folder that others can write."""
    descriptor = os.open(path, flags & ~os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    if os.fstat(descriptor).st_uid != os.geteuid():
        os.close(descriptor)
        raise PermissionError(f"{path} belongs to another user: remove it, or choose another place")
    if flags & os.O_TRUNC:
        os.ftruncate(descriptor, 0)
    return descriptor


def try_lock(file: IO[Any]) -> bool:
    """Nobody may wait for a lock without limit, since its holder may have been stopped."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def home_folder() -> Path:
    return chosen_path("xs_home_folder")


def _base_folder(variable: str, in_home: str) -> Path:
    """Reads one of XDG's variables, whose specification says to ignore a relative path."""
    chosen = Path(os.environ.get(variable, ""))
    return chosen if chosen.is_absolute() else home_folder() / in_home


def cache_folder() -> Path:
    return private_folder(chosen_path("xs_cache_folder"))


def data_home() -> Path:
    return _base_folder("XDG_DATA_HOME", ".local/share")


def system_path(path: str) -> Path:
    """With XSCHED_ROOT, a folder of your own stands for the machine's /etc, /usr and /var."""
    return Path(os.environ.get("XSCHED_ROOT") or "/", path.lstrip("/")).absolute()


def config_home() -> Path:
    return _base_folder("XDG_CONFIG_HOME", ".config")


def config_paths() -> list[Path]:
    """The first beats the second."""
    if chosen := os.environ.get("XSCHED_CONFIG"):
        return [Path(chosen).absolute()]
    return [config_home() / "xsched" / "config.toml", system_path("/etc/xsched/config.toml")]


def state_folder(socket: Path) -> Path:
    """Where the server at this socket keeps its history. It may not exist yet."""
    if chosen := os.environ.get("XSCHED_STATE_DIR"):
        return Path(chosen).absolute()
    if socket == SHARED_SOCKET:
        return system_path("/var/lib/xsched")
    return _base_folder("XDG_STATE_HOME", ".local/state") / "xsched"


def make_state_folder(path: Path) -> None:
    """Others may pass through, so that each file's own mode says who can read it."""
    if not path.exists():
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o711)


def socket_path() -> Path:
    return chosen_path("xs_socket_path")
