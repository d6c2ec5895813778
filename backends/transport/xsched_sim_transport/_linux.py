"""System calls that a Python lacks when it was built for old systems, as conda's is."""

import ctypes
import fcntl
import os
import signal

_LIBC = ctypes.CDLL(None, use_errno=True)
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN = 424, 434
_MFD_CLOEXEC_AND_SEALING = 3
_F_ADD_SEALS, _F_SEAL_SHRINK_AND_GROW = 1033, 6


def _call(function: str, *arguments: object) -> int:
    if (result := getattr(_LIBC, function)(*arguments)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return int(result)


def memfd_create(name: bytes) -> int:
    return _call("memfd_create", name, _MFD_CLOEXEC_AND_SEALING)


def seal_size(memfd: int) -> None:
    fcntl.fcntl(memfd, _F_ADD_SEALS, _F_SEAL_SHRINK_AND_GROW)


def pidfd_open(pid: int) -> int:
    return _call("syscall", _SYS_PIDFD_OPEN, pid, 0)


def pidfd_kill(pidfd: int) -> None:
    _call("syscall", _SYS_PIDFD_SEND_SIGNAL, pidfd, int(signal.SIGKILL), None, 0)
