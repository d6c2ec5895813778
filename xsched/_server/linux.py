"""System calls that Python lacks, or lacks when it was built for old systems, as conda's is."""

import ctypes
import fcntl
import os
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 1, 2, 4
_SYS_PIDFD_OPEN = 434
_IN_ATTRIB, _IN_MOVE_SELF = 0x4, 0x800


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_sealed_memory(name: str, size: int) -> int:
    """A file in memory whose size nobody can change."""
    descriptor = _checked(_LIBC.memfd_create(name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING))
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SEAL | _F_SEAL_SHRINK | _F_SEAL_GROW)
    return descriptor


def open_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    return _checked(_LIBC.syscall(_SYS_PIDFD_OPEN, pid, 0))


def watch_for_removal(*paths: Path) -> int:
    """A descriptor that becomes readable when one of the files may have lost its name."""
    descriptor = _checked(_LIBC.inotify_init1(os.O_CLOEXEC))
    for path in paths:
        # A bound socket is never quite deleted, but its count of links is an attribute.
        _LIBC.inotify_add_watch(descriptor, bytes(path), _IN_ATTRIB | _IN_MOVE_SELF)
    return descriptor
