"""Run the server in the foreground, or act on a running one.

`xsched run` starts a server when it needs one, so most people never run this. XSCHED_SOCKET names
the Unix socket, for the server and for every client.

example:
  xsched server --status
"""

import argparse
import logging
import os
import resource
import signal
import time
from pathlib import Path

from xsched import _plugins
from xsched._client import NoServerError, is_listening, request
from xsched._paths import socket_path
from xsched._server.listener import AlreadyRunningError, listen

_IDLE_EXIT_S = 600
_log = logging.getLogger("xsched")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--status", action="store_true", help="describe the running server; fails if none runs")
    add("--stop", action="store_true", help="stop it; its clients go on unscheduled")
    add("--detach", action="store_true", help="run in the background until idle for ten minutes")
    parser.add_argument(
        "--idle-exit", type=float, metavar="SECONDS", help="leave after so long with no client"
    )


def run(options: argparse.Namespace) -> int:
    path = socket_path()
    if options.status:
        status = request("status")
        print(f"pid {status['pid']}, policy {status['policy']}, {status['queues']} queues, {path}")
    elif options.stop:
        _stop(path)
    else:
        try:
            _serve(path, options)
        except AlreadyRunningError:
            if not options.detach:
                raise
    return 0


def _stop(path: Path) -> None:
    try:
        request("stop")
    except NoServerError as error:
        print(error)
    deadline = time.monotonic() + 5
    while is_listening(path) and time.monotonic() < deadline:
        time.sleep(0.01)


def _detach(log: str) -> None:
    """Only the child returns, with nothing left of whoever started it."""
    streams = [
        os.open(os.devnull, os.O_RDONLY),
        os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    ]
    if os.fork():
        os._exit(0)  # without the clean-up, which would remove the child's socket
    os.setsid()
    os.chdir("/")
    for target, source in enumerate([*streams, streams[1]]):
        os.dup2(source, target)
    for stream in streams:
        os.close(stream)


def _serve(path: Path, options: argparse.Namespace) -> None:
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    if options.detach:
        os.closerange(3, open_files)
        os.umask(0o077)
    # Loaded before we listen, so that no client waits for it.
    from xsched._server.loop import Server

    policy = _plugins.choose("policy", "default", _plugins.policies())
    idle_exit_s = options.idle_exit or (_IDLE_EXIT_S if options.detach else None)
    with listen(path) as listener:
        if options.detach:
            _detach(f"{path}.log")
        logging.basicConfig(level=logging.INFO, format="%(asctime)s xsched: %(message)s")
        server = Server(listener, policy, idle_exit_s)
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: server.stop())
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        _log.info("serving at %s with the policy %s", path, policy.name)
        server.serve()
        _log.info("stopped")
