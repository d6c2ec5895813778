"""Print the server's and the queues' counters in Prometheus's text format.

With no server, it prints `xsched_up 0`.

example:
  xsched metrics > xsched.prom
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xsched._client import NoServerError, request
from xsched._terminal import encode_stdout, printable

_Sample = tuple[Mapping[str, object], object]

_SERVER_COUNTERS = {
    "decisions": "Times that a policy has ranked a domain.",
    "policy_failures": "Policies that raised, hung or returned nonsense.",
    "requests_refused": "Requests that were answered with an error.",
    "clients_dropped": "Clients cut off for a malformed message.",
    "sockets_restored": "Times that the socket was removed, and made again.",
}
# The metric's name, the field of `xsched list --json`, and the help.
_QUEUE_METRICS = [
    ("busy_seconds_total", "busy_us", "Time with work on the device."),
    ("waited_seconds_total", "waited_us", "Time ready, with nothing on the device."),
    ("commands_total", "commands_completed", "Commands completed."),
    ("preemptions_total", "preemptions", "Times that the queue was held back."),
    ("priority", "priority", "The priority in force."),
    ("utilization_percent", "utilization", "The share asked for."),
    ("level", "level", "The preemption level."),
]


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> int:
    try:
        status, queues = request("status"), request("list")["queues"]
    except NoServerError:
        status, queues = {}, []
    encode_stdout("strict", "utf-8")  # the format's own, whatever the locale
    print(*_lines(status, queues), sep="\n")
    return 0


def _lines(status: dict[str, Any], queues: list[dict[str, Any]]) -> Iterator[str]:
    yield from _family("up", "Whether a server is running.", [({}, int(bool(status)))])
    if not status:
        return
    yield from _family("policy_info", "The active policy.", [({"policy": status["policy"]}, 1)])
    yield from _family("queues", "Queues being scheduled.", [({}, len(queues))])
    for name, text in _SERVER_COUNTERS.items():
        yield from _family(f"{name}_total", text, [({}, status["counts"].get(name, 0))])
    fallbacks = [({"kind": kind}, count) for kind, count in status.get("fallbacks", {}).items()]
    yield from _family("fallbacks_total", "Times that a program got less than it asked.", fallbacks)
    for name, field, text in _QUEUE_METRICS:
        samples = [
            (_labels(queue), queue[field] / 1e6 if field.endswith("_us") else queue[field])
            for queue in queues
            if queue[field] is not None
        ]
        yield from _family(f"queue_{name}", text, samples)
    states = [(_labels(queue) | {"state": queue["state"]}, 1) for queue in queues]
    yield from _family("queue_state", "Running, waiting, idle or suspended.", states)


def _labels(queue: dict[str, Any]) -> dict[str, object]:
    # The program alone: arguments may hold secrets, and metrics travel.
    program = queue["command"].split(" ")[0].rpartition("/")[2]
    labels = {name: queue[name] for name in ("pid", "platform", "device")}
    return {"queue": queue["id"], **labels, "program": program}


def _family(name: str, text: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP xsched_{name} {text}"
    yield f"# TYPE xsched_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escape(item)}"' for label, item in labels.items())
        yield f"xsched_{name}{{{pairs}}} {value}" if pairs else f"xsched_{name} {value}"


def _escape(value: object) -> str:
    return printable(value).replace("\\", "\\\\").replace('"', '\\"')
