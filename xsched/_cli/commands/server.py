"""Run the server in the foreground, or act on a running one.

`xsched run` starts a server when it needs one, so most people never run this. XSCHED_SOCKET names
the Unix socket, for the server and for every client. These flags beat the settings of the same
names in config.toml: see `xsched rules`.

example:
  xsched server --policy PUP
"""

import argparse
import grp
import logging
import os
import resource
import signal
import stat
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import SHARED_SOCKET, config_paths, socket_path, state_folder
from xsched._base.terminal import warn
from xsched._cli.commands._options import hint_type, seconds
from xsched._plugins import registry
from xsched._server.choice import PolicyChoice
from xsched._server.client import NoServerError, is_listening, request, stop_server
from xsched._server.detach import detach, lift_limits, shed_inheritance
from xsched._server.listener import AlreadyRunningError, Listener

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
        metavar="N",
        help="the most that the group's members get (default 0)",
    )


def run(options: argparse.Namespace) -> int:
    path = _socket_for(options.group)
    if options.status:
        status = request("status", path)
        print(f"pid {status['pid']}, policy {status['policy']}, {status['queues']} queues, {path}")
        for trouble in filter(None, [status["failure"], *status["config_errors"]]):
            warn(trouble)
    elif options.stop:
        _stop(path)
    else:
        try:
            _serve(options)
        except AlreadyRunningError:
            if not options.detach or options.policy or options.group:
                raise
    return 0


def _socket_for(group: str | None) -> Path:
    return SHARED_SOCKET if group and not os.environ.get("XSCHED_SOCKET") else socket_path()


def _stop(path: Path) -> None:
    try:
        stop_server(path)
    except NoServerError as error:
        print(error)


def _group_id(name: str | None) -> int | None:
    try:
        return name if name is None else int(name) if name.isdecimal() else grp.getgrnam(name)[2]
    except KeyError:
        raise XschedError(f"there is no group {name!r}: make it with groupadd") from None


def _refuse_shared_place(path: Path) -> None:
    """A private server there would keep the shared one from starting, and its group out."""
    if os.path.realpath(path) == os.path.realpath(SHARED_SOCKET):
        raise XschedError(f"{path} is the shared server's: start xsched.service, or give --group")
    if path.is_socket() and path.stat().st_mode & stat.S_IWGRP and not is_listening(path):
        raise XschedError(f"{path} was a group's server's: start that again, or remove the socket")


def _serve(options: argparse.Namespace) -> None:
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    if options.detach:
        if kept := ", ".join(lift_limits()):
            cure = "start one where there is none, with `xsched server --detach`"
            warn(f"the server cannot shed this process's hard limit ({kept}): {cure}")
        shed_inheritance()
    # Loaded before we listen, so that no client waits for it.
    from xsched._launch.enable.upgrades import renew_in_background
    from xsched._server.ledger import Ledger
    from xsched._server.rulebook import Rulebook
    from xsched._server.server import Server

    known = registry.policies()
    flags = {"policy": options.policy, "max_priority": options.max_priority}
    flags = {name: value for name, value in flags.items() if value is not None}
    state = state_folder(_socket_for(options.group))
    rulebook = Rulebook(config_paths(), flags, state, bool(os.environ.get("XSCHED_CONFIG")))
    settings = rulebook.settings
    # Any user's program may start a server in the background, and that one is theirs alone.
    group = options.group or (None if options.detach else settings.get("group"))
    path, group_id = _socket_for(group), _group_id(group)
    is_on_demand = options.detach and not group
    if is_on_demand:
        _refuse_shared_place(path)
    choice = PolicyChoice(path)
    name = options.policy or (chosen if (chosen := choice.recall()) in known else None)
    policy = registry.choose("policy", name or settings.get("policy", "default"), known)
    idle_exit_s = options.idle_exit
    if is_on_demand:  # nobody else could start a group's server again
        idle_exit_s = idle_exit_s or settings.get("idle_exit", _IDLE_EXIT_S)
    ledger = Ledger(state_folder(path), group_id)
    with Listener(path, group_id) as listener:
        if options.policy:
            choice.keep(policy.name)
        if options.detach:
            detach(f"{path}.log")
        logging.basicConfig(level=logging.INFO, format="%(asctime)s xsched: %(message)s")
        server = Server(
            listener,
            policy,
            idle_exit_s=idle_exit_s,
            choice=choice,
            rulebook=rulebook,
            ledger=ledger,
            state=state_folder(path),
        )
        # One that a program started is ended with that program's service or session.
        end = server.die if is_on_demand else server.stop
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: end())
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        _log.info("serving at %s with the policy %s", path, policy.name)
        renew_in_background()
        server.serve()
        _log.info("stopped")
