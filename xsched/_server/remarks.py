"""Points out the hints that will not do what their giver expects."""

from collections.abc import Collection, Mapping

from xsched._base.sizes import format_size
from xsched._plugins import registry
from xsched._plugins.policy import Policy
from xsched._queues.hints import HINTS, NEVER_PRIORITY
from xsched._server.queues import Process

_PRIORITIES = ("priority", "lax_priority", "critical_priority")


def on_policy(hints: Mapping[str, int], policy: type[Policy]) -> list[str]:
    ignored = [name for name in hints if name not in policy.hints and name in HINTS]
    if hints.get("priority") == NEVER_PRIORITY and "priority" in ignored:  # every policy heeds it
        ignored.remove("priority")
    if not ignored:
        return []
    names = ", ".join(name.removesuffix("_us").replace("_", " ") for name in ignored)
    heeders = [p.name for p in registry.policies().values() if p.hints >= set(ignored)]
    cure = f", unlike {', '.join(heeders)}: see `xsched policy`" if heeders else ""
    return [f"the policy {policy.name} ignores {names}{cure}"]


def on_ceiling(hints: Mapping[str, int], process: Process) -> list[str]:
    standing, remarks = process.standing, []
    who = "this server" if len(process.jobs) == 1 else "this server or the job around it"
    if any(hints.get(name, NEVER_PRIORITY) > standing.max_priority for name in _PRIORITIES):
        remarks.append(f"using priority {standing.max_priority}, the most that {who} allows")
    shares = [job.max_utilization for job in standing.jobs if job.max_utilization is not None]
    if shares and hints.get("utilization", 0) > min(shares):
        remarks.append(f"using utilization {min(shares)}%, the most that {who} allows")
    cap = min((size for _, size in standing.caps), default=0)
    if cap and "memory" in hints and not 0 < hints["memory"] <= cap:
        remarks.append(f"using a cap of {format_size(cap)}, the most that {who} allows")
    return remarks


def on_class(process: Process, known: Collection[str]) -> list[str]:
    unknown = [job.class_name for job in process.jobs if job.class_name not in (None, *known)]
    return [f"there is no class {name!r}: choose from {', '.join(known)}" for name in unknown]
