"""Says in a few words what decides a queue's rank."""

from xsched._plugins.policy import Policy
from xsched._queues.hints import HINTS, NEVER_PRIORITY, format_hint
from xsched._server import processes
from xsched._server.queues import Queue
from xsched.policies.chpf import CpuPriority
from xsched.policies.mlfq import FeedbackQueues

_ABOUT_THE_DEVICE = {"timeslice_us", "k"}  # which put no queue ahead of another


def ranked_by(queue: Queue, policy: type[Policy]) -> str:
    if queue.hints.priority == NEVER_PRIORITY:
        return f"priority {NEVER_PRIORITY}"
    if issubclass(policy, CpuPriority):
        return processes.describe_cpu_priority(queue.process.cpu_priority)
    if issubclass(policy, FeedbackQueues):
        return "recent use"
    if "focus" in policy.hints:
        return "active window" if queue.process.focused else "background"
    given = queue.hints._replace(priority=queue.hints.priority or 0)._asdict()
    heeded = [name for name in HINTS if name in policy.hints and name not in _ABOUT_THE_DEVICE]
    reasons = [format_hint(name, given[name]) for name in heeded if given[name] is not None]
    return ", ".join(reasons) or "no hint"
