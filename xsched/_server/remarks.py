"""Points out the hints that will not do what their giver expects."""

from collections.abc import Mapping

from xsched._plugins import registry
from xsched._plugins.policy import Policy
from xsched._queues.hints import NEVER_PRIORITY
from xsched._server.queues import Process

_PRIORITIES = ("priority", "lax_priority", "critical_priority")


def on_policy(hints: Mapping[str, int], policy: type[Policy]) -> list[str]:
    ignored = [name for name in hints if name not in policy.hints and name != "memory"]
    if hints.get("priority") == NEVER_PRIORITY and "priority" in ignored:  # every policy heeds it
        ignored.remove("priority")
    if not ignored:
        return []
    names = ", ".join(name.removesuffix("_us").replace("_", " ") for name in ignored)
    heeders = [p.name for p in registry.policies().values() if p.hints >= set(ignored)]
    cure = f", unlike {', '.join(heeders)}: see `xsched policy`" if heeders else ""
    return [f"the policy {policy.name} ignores {names}{cure}"]


def on_ceiling(hints: Mapping[str, int], process: Process) -> list[str]:
    if any(hints.get(name, NEVER_PRIORITY) > process.max_priority for name in _PRIORITIES):
        return [f"using priority {process.max_priority}, the most that this server allows"]
    return []
