"""Run the server in the foreground, or act on a running one.

`xsched run` starts a server when it needs one, so most people never run this. XSCHED_SOCKET names
the Unix socket, for the server and for every client.

example:
  xsched server --policy PUP
"""

import argparse
import grp
import logging
import os
import resource
import signal
import time
from pathlib import Path

from xsched import _plugins
from xsched._client import NoServerError, is_listening, request
from xsched._commands._options import hint_type, seconds
from xsched._errors import XschedError
from xsched._paths import SHARED_SOCKET, socket_path
from xsched._policy import Policy
from xsched._server.choice import PolicyChoice
from xsched._server.detach import detach, lift_limits, shed_inheritance
from xsched._server.listener import AlreadyRunningError, Listener
from xsched._terminal import warn

_IDLE_EXIT_S = 600
_log = logging.getLogger("xsched")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--status", action="store_true", help="describe the running server; fails if none runs")
    add("--stop", action="store_true", help="stop it; its clients go on unscheduled")
    add("--detach", action="store_true", help="run in the background until idle for ten minutes")
    add = parser.add_argument
    add("--policy", metavar="NAME", help="the first policy; `xsched policy` lists them")
    add("--idle-exit", type=seconds, metavar="SECONDS", help="leave after so long with no client")
    add("--group", metavar="NAME", help=f"serve this group's members too, at {SHARED_SOCKET}")
    add(
        "--max-priority",
        type=hint_type("lax_priority"),
        default=0,
        metavar="N",
        help="the most that the group's members get (default 0)",
    )


def run(options: argparse.Namespace) -> int:
    is_shared = options.group and not os.environ.get("XSCHED_SOCKET")
    path = SHARED_SOCKET if is_shared else socket_path()
    if options.status:
        status = request("status", path)
        print(f"pid {status['pid']}, policy {status['policy']}, {status['queues']} queues, {path}")
        if status.get("failure"):
            warn(status["failure"])
    elif options.stop:
        _stop(path)
    else:
        try:
            _serve(path, options)
        except AlreadyRunningError:
            if not options.detach or options.policy or options.group:
                raise
    return 0


def _stop(path: Path) -> None:
    try:
        request("stop", path)
    except NoServerError as error:
        print(error)
    deadline = time.monotonic() + 5
    while is_listening(path) and time.monotonic() < deadline:
        time.sleep(0.01)


def _group_id(name: str | None) -> int | None:
    try:
        return name if name is None else int(name) if name.isdecimal() else grp.getgrnam(name)[2]
    except KeyError:
        raise XschedError(f"there is no group {name!r}: make it with groupadd") from None


def _first_policy(name: str | None, choice: PolicyChoice) -> type[Policy]:
    known = _plugins.policies()
    if name is not None:
        return _plugins.choose("policy", name, known)
    return known.get(choice.recall() or "", known["default"])


def _serve(path: Path, options: argparse.Namespace) -> None:
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    if options.detach:
        if kept := ", ".join(lift_limits()):
            cure = "start one where there is none, with `xsched server --detach`"
            warn(f"the server cannot shed this process's hard limit ({kept}): {cure}")
        shed_inheritance()
    # Loaded before we listen, so that no client waits for it.
    from xsched._server.loop import Server

    choice = PolicyChoice(path)
    policy = _first_policy(options.policy, choice)
    idle_exit_s = options.idle_exit
    if options.detach and not options.group:  # nobody else could start a group's server again
        idle_exit_s = idle_exit_s or _IDLE_EXIT_S
    with Listener(path, _group_id(options.group)) as listener:
        if options.policy:
            choice.keep(policy.name)
        if options.detach:
            detach(f"{path}.log")
        logging.basicConfig(level=logging.INFO, format="%(asctime)s xsched: %(message)s")
        server = Server(
            listener,
            policy,
            idle_exit_s=idle_exit_s,
            max_priority=options.max_priority,
            choice=choice,
        )
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: server.stop())
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        _log.info("serving at %s with the policy %s", path, policy.name)
        server.serve()
        _log.info("stopped")
