"""Priorities and shares for Ray's tasks and actors, on whichever node they land.

Each node has a server of its own, which its first scheduled worker starts. Ray carries every
request between machines, so nothing here listens on the network.
"""

from __future__ import annotations

import contextlib
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from xsched._base.errors import XschedError
from xsched._base.paths import socket_path
from xsched._plugins import registry
from xsched._queues.hints import HINTS, check_hints
from xsched._server.client import NoServerError, ensure_server, request

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: install xsched[ray]", name=error.name) from None

__all__ = ["NodeWarning", "options", "queues", "set_policy", "steer"]

_Queue = dict[str, Any]

# Ray gives `py_executable` to bash, and this picks the interpreter there. The two shell functions
# exist only where Ray has just activated a pip, uv or conda environment for the worker.
_FIND_PYTHON = (
    '"$(if [ -n "$(declare -F deactivate conda)" ]; then echo python;'
    ' else command -v {driver} || echo python3; fi)"'
)
# A worker that fails to start is retried for minutes, so one without xsched must still start.
_LAUNCHER = " -c " + shlex.quote("""
import importlib.util, os, sys
split = sys.argv.index("--")
command = [sys.executable, *sys.argv[split + 1:]]
if getattr(importlib.util.find_spec("xsched"), "origin", None):
    command[:0] = [sys.executable, "-m", "xsched", "run", *sys.argv[1:split], "--"]
else:
    print("xsched: running unscheduled: not installed for", sys.executable, file=sys.stderr)
os.execv(command[0], command)
""")
_OTHER_LAUNCHERS = {"container", "image_uri", "nsight", "_nsight", "rocprof_sys", "_rocprof_sys"}


class NodeWarning(RuntimeWarning):
    """A node did not answer, or its server had a remark. The other nodes were served."""


def options(
    *,
    level: int | None = None,
    platform: str | Iterable[str] = (),
    runtime_env: Mapping[str, Any] | None = None,
    **hints: int,
) -> dict[str, Any]:
    """Keyword arguments for `.options`, `ray.remote` or `ray.init`, that schedule the workers.

    `hints` are the fields of `xsched.Hints`, such as `priority` and `utilization`. `level` and
    `platform` are as for `xsched run`. Give a `runtime_env` of your own here, to have it kept.
    """
    flags = [_flag(name, value) for name, value in check_hints(hints).items()]
    if level is not None:
        flags.append(f"--level={_check_level(level)}")
    for name in [platform] if isinstance(platform, str) else platform:
        # Checked here, since Ray would start a failing worker again and again.
        flags.append(f"--platform={registry.choose('platform', name, registry.platforms()).name}")
    own = dict(runtime_env or {})
    inherited = dict(ray.get_runtime_context().runtime_env) if ray.is_initialized() else {}
    if clash := _OTHER_LAUNCHERS & {name for name, value in (inherited | own).items() if value}:
        cure = "set the variables of `xsched env` in env_vars instead"
        raise XschedError(f"runtime_env's {min(clash)} starts workers in its own way: {cure}")
    python = (inherited | own).get("py_executable") or _FIND_PYTHON.format(
        driver=shlex.quote(sys.executable)
    )
    # The hints go here and not in env_vars, which Ray would merge with a parent task's. Ray reuses
    # a worker only for an equal runtime_env, so no task meets another's hints.
    launcher = f"{python.partition(_LAUNCHER)[0]}{_LAUNCHER} {shlex.join([*flags, '--'])}"
    return {"runtime_env": own | {"py_executable": launcher}}


def queues(*, timeout_s: float = 30) -> list[dict[str, Any]]:
    """Every node's queues, as in `xsched list --json`, each with Ray's `node_id` and `hostname`."""
    nodes = _live_nodes()
    found: dict[object, _Queue] = {}
    for node_id, (server, rows) in _ask(nodes, _list, dict.fromkeys(nodes, ()), timeout_s).items():
        for row in rows:
            # Several of Ray's nodes, such as pods, may share a machine and its server.
            place = {"node_id": node_id, "hostname": nodes[node_id]}
            found.setdefault((server, row["id"]), row | place)
    return list(found.values())


def steer(
    which: Iterable[Mapping[str, Any]] | Callable[[dict[str, Any]], object],
    *,
    suspended: bool | None = None,
    level: int | None = None,
    timeout_s: float = 30,
    **hints: int,
) -> list[dict[str, Any]]:
    """Change some rows of `queues()`, or the queues that a function picks, across the cluster.

    Returns those queues as they now are, less any that have ended. A change belongs to the queue
    and not to its worker, so the queues of the worker's next task start from that task's options.
    """
    requests: dict[str, dict[str, object]] = {}
    if hints:
        requests["hint"] = {"hints": check_hints(hints)}
    if level is not None:
        requests["level"] = {"level": _check_level(level)}
    if suspended is not None:
        requests["suspend"] = {"suspended": bool(suspended)}
    if not requests:
        raise XschedError("give something to change, such as priority=1 or suspended=True")
    if isinstance(which, Mapping):
        raise XschedError("give a list of queues, even for one")
    targets: dict[str, set[tuple[int, int]]] = {}
    if callable(which):
        which = [queue for queue in queues(timeout_s=timeout_s) if which(queue)]
    for queue in which:
        if not isinstance(queue, Mapping) or not {"node_id", "pid", "id"} <= queue.keys():
            raise XschedError(f"give rows of queues(), not {queue!r}")
        targets.setdefault(queue["node_id"], set()).add((queue["pid"], queue["id"]))
    nodes = _live_nodes()
    arguments = {node_id: (chosen, requests) for node_id, chosen in targets.items()}
    return [
        row | {"node_id": node_id, "hostname": nodes[node_id]}
        for node_id, rows in _ask(nodes, _steer, arguments, timeout_s).items()
        for row in rows
    ]


def set_policy(name: str, *, timeout_s: float = 30) -> None:
    """Switch the server of every present node to this policy, and start any that is missing."""
    nodes = _live_nodes()
    _ask(nodes, _set_policy, dict.fromkeys(nodes, (name,)), timeout_s)


def _outlast_uv_hook() -> None:
    """Under `uv run`, ray.init overwrites the job's py_executable, with no way to add to it."""
    with contextlib.suppress(ImportError):
        from ray._private.runtime_env import uv_runtime_env_hook

        overwrite = uv_runtime_env_hook.hook

        def hook(runtime_env: dict[str, Any] | None) -> dict[str, Any]:
            _, launcher, flags = ((runtime_env or {}).get("py_executable") or "").partition(
                _LAUNCHER
            )
            changed: dict[str, Any] = overwrite(runtime_env)
            if launcher and launcher not in changed["py_executable"]:
                changed["py_executable"] += launcher + flags
            return changed

        uv_runtime_env_hook.hook = hook


_outlast_uv_hook()


def _flag(hint: str, value: int) -> str:
    return f"{HINTS[hint].flag}={value}{'us' if hint.endswith('_us') else ''}"


def _check_level(level: int) -> int:
    if type(level) is not int or level not in (1, 2, 3):
        raise XschedError(f"level must be 1, 2 or 3, not {level!r}")
    return level


def _live_nodes() -> dict[str, str]:
    if not ray.is_initialized():
        raise XschedError("this process has joined no cluster: call ray.init first")
    return {node["NodeID"]: node["NodeManagerHostname"] for node in ray.nodes() if node["Alive"]}


def _ask(
    nodes: Mapping[str, str],
    action: Callable[..., object],
    arguments: Mapping[str, tuple[object, ...]],
    timeout_s: float,
) -> dict[str, Any]:
    """Runs an action on several nodes at once. Refusals are raised after all have had a turn."""
    task = ray.remote(num_cpus=0, max_retries=0)(_answer)  # it must run on a full node too
    calls = {
        node_id: task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False)
        ).remote(action, *given)
        for node_id, given in arguments.items()
        if node_id in nodes
    }
    _, late = ray.wait(list(calls.values()), num_returns=len(calls), timeout=timeout_s)
    answers, refusals = {}, []
    for node_id in arguments:
        label = f"node {node_id[:8]} ({nodes.get(node_id, 'gone')})"
        if node_id not in calls:
            remarks = ["it has left the cluster"]
        elif calls[node_id] in late:
            ray.cancel(calls[node_id])
            remarks = [f"no answer in {timeout_s:g} s"]
        else:
            try:
                answers[node_id], remarks = ray.get(calls[node_id])
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or error
                remarks = [str(cause).strip().rpartition("\n")[2]]
                if isinstance(cause, _RefusedError):
                    refusals.append(f"{label}: {remarks.pop()}")
        for remark in remarks:
            warnings.warn(f"{label}: {remark}", NodeWarning, stacklevel=3)
    if refusals:
        raise XschedError("; ".join(refusals))
    return answers


# The rest runs on the nodes.


class _RefusedError(Exception):
    pass


def _answer(action: Callable[..., object], *arguments: object) -> tuple[object, list[str]]:
    remarks: list[str] = []
    return action(remarks, *arguments), list(dict.fromkeys(remarks))


def _local_queues() -> list[_Queue]:
    try:
        return list(request("list")["queues"])
    except NoServerError:
        return []


def _change(remarks: list[str], op: str, **fields: object) -> None:
    try:
        if warning := request(op, **fields).get("warning"):
            remarks.append(warning)
    except XschedError as error:
        raise _RefusedError(str(error)) from None


def _list(remarks: list[str]) -> tuple[object, list[_Queue]]:
    """What tells this node's server from all others, and its queues."""
    if not (rows := _local_queues()):
        return None, []
    boot, socket = Path("/proc/sys/kernel/random/boot_id").read_text(), socket_path().stat()
    return (boot, socket.st_dev, socket.st_ino), rows


def _steer(
    remarks: list[str], chosen: set[tuple[int, int]], requests: dict[str, dict[str, object]]
) -> list[_Queue]:
    def present() -> list[_Queue]:
        # By pid as well, since a server that was started again numbers its queues afresh.
        return [queue for queue in _local_queues() if (queue["pid"], queue["id"]) in chosen]

    for queue_id in [queue["id"] for queue in present()]:
        try:
            for op, fields in requests.items():
                _change(remarks, op, queue=queue_id, **fields)
        except _RefusedError:
            if any(queue["id"] == queue_id for queue in present()):  # else it has just ended
                raise
    return present()


def _set_policy(remarks: list[str], name: str) -> None:
    ensure_server()
    _change(remarks, "policy", name=name)
