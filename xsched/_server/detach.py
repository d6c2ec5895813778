"""Parts a background server from the program that happened to start it."""

import contextlib
import os
import resource

from xsched._base.paths import open_own

_UNLIMITED = resource.RLIM_INFINITY
_ALL_CPUS = range(8192)  # the kernel keeps those that exist, and that the cgroup allows
# What a server needs of each limit, under the option of `ulimit` that sets it.
_NEEDS = {
    "-t": (resource.RLIMIT_CPU, _UNLIMITED),
    "-v": (resource.RLIMIT_AS, _UNLIMITED),
    "-d": (resource.RLIMIT_DATA, _UNLIMITED),
    "-f": (resource.RLIMIT_FSIZE, _UNLIMITED),
    "-n": (resource.RLIMIT_NOFILE, 1024),
    "-u": (resource.RLIMIT_NPROC, 64),
}


def lift_limits() -> list[str]:
    """Returns those that stay too low, since only root may raise a hard limit."""
    kept = []
    for option, (limit, need) in _NEEDS.items():
        hard = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (hard, hard))
        if hard != _UNLIMITED and (need == _UNLIMITED or hard < need):
            try:
                resource.setrlimit(limit, (need, need))
            except ValueError:
                kept.append(f"ulimit {option}")
    return kept


def shed_inheritance() -> None:
    """A background job may be what started us. The kernel lets only some users undo all of that."""
    os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    os.umask(0o077)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, _ALL_CPUS)
    with contextlib.suppress(OSError):
        if os.getpriority(os.PRIO_PROCESS, 0) > 0:
            os.setpriority(os.PRIO_PROCESS, 0, 0)
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def detach(log: str) -> None:
    """Only the child returns, with nothing left of whoever started it."""
    streams = [
        os.open(os.devnull, os.O_RDONLY),
        open_own(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    ]
    if os.fork():
        os._exit(0)  # without the clean-up, which would remove the child's socket
    os.setsid()
    os.chdir("/")
    for target, source in enumerate([*streams, streams[1]]):
        os.dup2(source, target)
    for stream in streams:
        os.close(stream)
