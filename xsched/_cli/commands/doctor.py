"""Check the installation, server, history, `xsched enable` and drivers, and say how to mend them.

Each platform runs a tiny program under a server of its own, to prove that it is intercepted. The
exit status is 1 if anything failed. A platform whose driver is not installed is no failure.

example:
  xsched doctor
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import cache_folder, config_paths, socket_path, state_folder
from xsched._base.terminal import printable
from xsched._launch.enable.login import missing, try_login
from xsched._launch.enable.record import folder_for, load_record
from xsched._launch.environment import describe, register_for_user, shim_variables
from xsched._launch.store import check_loadable
from xsched._plugins import registry
from xsched._plugins.platform import Platform
from xsched._queues.hints import hints_from
from xsched._server.client import NoServerError, check_length, request
from xsched.build import LIBRARY, compile_library

_PROBE_TIMEOUT_S = 60


class _SkippedError(Exception):
    pass


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--platform", action="append", default=[], metavar="NAME", help="only this API; repeatable")


def run(options: argparse.Namespace) -> int:
    known = registry.platforms()
    named = [registry.choose("platform", name, known) for name in options.platform]
    passed = [
        _report("plugins", _check_plugins),
        _report("library", _check_library),
        _report("compiler", _check_compiler),
        _report("cache", _check_cache),
        _report("variables", _check_variables),
        _report("rules", _check_rules),
        _report("server", _check_server),
        _report("history", _check_history),
        _report("enable", _check_enable),
    ]
    for platform in named or known.values():
        passed.append(_report(platform.name, _check_platform, platform, bool(named)))
    return 0 if all(passed) else 1


def _report(subject: str, check: Callable[..., str], *arguments: object) -> bool:
    try:
        verdict, text = "ok", check(*arguments)
    except _SkippedError as error:
        verdict, text = "skip", str(error)
    except Exception as error:
        verdict, text = "FAIL", describe(error)
    print(f"{verdict:4}  {printable(subject):10} {printable(text)}", flush=True)
    return verdict != "FAIL"


def _check_plugins() -> str:
    platforms, policies = registry.platforms(), registry.policies()
    if registry.failures:
        raise XschedError(f"{'; '.join(registry.failures)}: mend it, or uninstall it")
    return f"{len(platforms)} platforms and {len(policies)} policies"


def _check_library() -> str:
    try:
        import xsched._base.native  # noqa: F401
    except OSError as error:
        raise XschedError(f"{error}: install xsched again") from None
    return str(LIBRARY)


def _check_compiler() -> str:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "check.c")
        source.write_text("#include <pthread.h>\nint check;\n")
        compile_library(Path(folder, "check.so"), [source])
    return f"{os.environ.get('CC', 'cc')} builds a shim"


def _check_cache() -> str:
    try:
        folder = cache_folder()
        check_loadable(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"room")
    except OSError as error:
        raise XschedError(f"{error}: set XSCHED_CACHE_DIR to a folder with room") from None
    except XschedError as error:
        raise XschedError(f"{error}: set XSCHED_CACHE_DIR") from None
    return str(folder)


def _check_variables() -> str:
    if complaints := hints_from(os.environ)[1]:
        raise XschedError("; ".join(complaints))
    if name := os.environ.get("XSCHED_POLICY"):
        registry.choose("policy", name, registry.policies())
        return "XSCHED_POLICY is set, so each program's queues compete only with one another"
    names = sorted(name for name in os.environ if name.startswith("XSCHED_"))
    return ", ".join(f"{name}={os.environ[name]}" for name in names) or "none is set"


def _check_rules() -> str:
    from xsched._server.rulebook import Rulebook

    book = Rulebook(config_paths(), must_exist=bool(os.environ.get("XSCHED_CONFIG"))).describe()
    if book["errors"]:
        raise XschedError("; ".join(book["errors"]))
    return f"{len(book['rules']) or 'none'} in {' and '.join(book['files'])}"


def _check_server() -> str:
    from xsched._base.native import lib

    path = socket_path()
    check_length(path)
    try:
        status = request("status")
    except NoServerError:
        nearest = next(folder for folder in path.parents if folder.exists())
        if not os.access(nearest, os.W_OK):
            cure = "start it as that folder's owner, or set XSCHED_SOCKET"
            raise XschedError(f"none is running, and {nearest} is not writable: {cure}") from None
        if path.exists() and not path.is_socket():
            raise XschedError(f"{path} is not a socket: set XSCHED_SOCKET") from None
        return f"none is running; `xsched run` will start one at {path}"
    if status.get("protocol") != lib.XS_PROTOCOL:
        raise XschedError("it is of another version: run `xsched server --stop`")
    if status["failure"]:
        raise XschedError(f"{status['failure']}; choose one with `xsched policy NAME`")
    return f"pid {status['pid']}, policy {status['policy']}, at {path}"


def _check_history() -> str:
    from xsched._server import history

    path = state_folder(socket_path()) / history.FILE_NAME
    if not os.access(path, os.R_OK):
        raise _SkippedError(f"there is none that you may read at {path}")
    history.check(path)
    return str(path)


def _check_enable() -> str:
    for is_system in (False, True):
        if record := load_record(is_system):
            if record.is_stale or not (folder_for(is_system) / "shims").exists():
                command = f"xsched enable{' --system' * is_system}"
                raise XschedError(f"its copy of the shims is out of date: run `{command}`")
            found = try_login(record, is_system)
            if lost := " and ".join(missing(record, os.environ)):
                return f"{found}; this shell lacks {lost}: it is older, or something resets that"
            return found
    raise _SkippedError("xsched is not enabled, so programs need `xsched run`")


@contextlib.contextmanager
def _own_server() -> Iterator[Path]:
    """On the user's server, a more urgent program could hold the probe for ever."""
    from xsched._queues.private_scheduler import Scheduler

    with Scheduler() as scheduler:
        yield scheduler.socket


def _check_platform(platform: Platform, is_required: bool) -> str:
    if why := registry.why_unavailable(platform):
        raise XschedError(why) if is_required else _SkippedError(why)
    if platform.opt_in and not is_required:
        raise _SkippedError(f"{platform.opt_in}: try it with --platform {platform.name}")
    shims = register_for_user(platform, platform.shims())
    if not shims:
        return "it is used from Python, and has no shim"
    if not (probe := platform.probe()):
        raise _SkippedError("its shim builds, but its plugin has no program to try it with")
    settings = ("XSCHED_AUTO_XQUEUE", "XSCHED_SCHEDULER", "XSCHED_POLICY")
    plain = {name: text for name, text in os.environ.items() if not name.startswith(settings)}
    with _own_server() as socket:
        variables = shim_variables(shims, plain) | {"XSCHED_SOCKET": str(socket)}
        if failure := _try(list(probe), plain | variables):
            if without := _try(list(probe), plain):
                raise XschedError(f"the driver fails even without xsched: {without}")
            raise XschedError(f"a tiny program fails under the shim, and not without: {failure}")
        queues = request("names", socket)["queues"]
    queues = [queue for queue in queues if queue["commands_completed"]]
    if not queues:
        names = " and ".join(sorted({shim.variable for shim in shims}))
        raise XschedError(f"a tiny program went unscheduled: install a loader that heeds {names}")
    return f"a tiny program was scheduled on {queues[0]['device']}"


def _try(command: list[str], environment: dict[str, str]) -> str | None:
    """Returns why it failed."""
    try:
        result = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return f"it did not end within {_PROBE_TIMEOUT_S} s"
    last_line = result.stderr.decode(errors="replace").strip().split("\n")[-1]
    return (last_line or f"exit status {result.returncode}") if result.returncode else None
