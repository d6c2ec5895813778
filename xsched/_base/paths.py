"""Where one user's socket, cache, settings and history live."""

import fcntl
import os
from pathlib import Path
from typing import IO, Any

from xsched._base.errors import XschedError

SHARED_SOCKET = Path("/run/xsched/socket")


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


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return private_folder(Path(os.environ.get("XSCHED_CACHE_DIR") or f"{base}/xsched").absolute())


def data_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")).absolute()


def kept_folder() -> Path:
    """For the shims that `xsched env` names. Unlike a cache, nobody deletes it to make room."""
    return private_folder(data_home() / "xsched")


def system_path(path: str) -> Path:
    """With XSCHED_ROOT, a folder of your own stands for the machine's /etc, /usr and /var."""
    return Path(os.environ.get("XSCHED_ROOT") or "/", path.lstrip("/")).absolute()


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")).absolute()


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
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(base, "xsched").absolute()


def make_state_folder(path: Path) -> None:
    """Others may pass through, so that each file's own mode says who can read it."""
    if not path.exists():
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o711)


def socket_path() -> Path:
    """Agrees with native/client/connection.c.

    XDG_RUNTIME_DIR plays no part: a user's cron jobs lack it, and must meet the same server.
    Whoever may enter the shared server's folder uses that server.
    """
    if chosen := os.environ.get("XSCHED_SOCKET"):
        return Path(chosen).absolute()
    if os.access(SHARED_SOCKET.parent, os.X_OK):
        return SHARED_SOCKET
    return private_folder(Path(f"/tmp/xsched-{os.geteuid()}")) / "socket"
