"""Print the server's and the queues' counters in Prometheus's text format.

With no server, it prints `xsched_up 0`, and nothing of queues.

With --listen it serves the same at /metrics, read-only, until it is ended.

examples:
  xsched metrics > xsched.prom
  xsched metrics --listen 9464
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xsched._base.terminal import encode_stdout, printable, warn
from xsched._cli.commands import _endpoint
from xsched._outsiders import Survey
from xsched._server.client import NoServerError, request
from xsched._server.listing import NO_LISTING

_Record = dict[str, Any]
_Sample = tuple[Mapping[str, object], object]

_SERVER_COUNTERS = {
    "decisions": "Times that a policy has ranked a domain.",
    "policy_failures": "Policies that raised, hung or returned nonsense.",
    "requests_refused": "Requests that were answered with an error.",
    "clients_dropped": "Clients cut off for a malformed message.",
    "sockets_restored": "Times that the socket was removed, and made again.",
    "swaps_out": "Times that a process moved memory off a device.",
    "swaps_in": "Times that one brought memory back.",
    "swapped_out_bytes": "Memory moved off devices.",
    "swapped_in_bytes": "Memory brought back.",
    "swaps_failed": "Orders to move memory that a process could not carry out.",
    "room_refused": "Requests for room on a device that could not be met.",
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
_PROCESS_METRICS = [
    ("memory_bytes", "memory_bytes", "What the process has allocated on the device."),
    ("memory_cap_bytes", "memory_cap_bytes", "The lowest of its jobs' caps there."),
    ("swapped_bytes", "swapped_bytes", "What of its memory is on the host now."),
    ("swappable_bytes", "swappable_bytes", "What is on the device, and could move."),
    ("swapped_out_bytes_total", "swapped_out_bytes", "What it has moved off the device."),
    ("swapped_in_bytes_total", "swapped_in_bytes", "What it has brought back."),
    ("swapping_out_seconds_total", "swapping_out_us", "Time spent moving memory off."),
    ("swapping_in_seconds_total", "swapping_in_us", "Time spent bringing it back."),
]
_JOB_METRICS = [
    ("memory_bytes", "memory_bytes", "What the job's processes have allocated on the device."),
    ("memory_cap_bytes", "memory_cap_bytes", "The lowest cap on it, or on a job around it."),
]
_ENCLOSURES = ("container", "pod", "namespace", "slurm_job", "unit", "class")
_UNSCHEDULED_METRICS = [
    ("busy_seconds_total", "busy_us", "An unscheduled process's time on the device."),
    ("busy_percent", "busy_percent", "Its recent share, where the driver keeps no total."),
    ("memory_bytes", "memory_bytes", "Its memory on the device."),
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-a", "--all", action="store_true", help="unscheduled processes too")
    where = "serve them over HTTP, to this machine alone unless a HOST is given"
    parser.add_argument("--listen", type=_endpoint.address, metavar="[HOST:]PORT", help=where)


def run(options: argparse.Namespace) -> int:
    survey = Survey() if options.all else None
    if options.listen:
        _endpoint.serve(options.listen, lambda: _page(survey))
        return 0
    encode_stdout("strict", "utf-8")  # the format's own, whatever the locale
    print(_page(survey), end="")
    for refusal in survey.refusals if survey else ():
        warn(refusal)
    return 0


def _page(survey: Survey | None) -> str:
    try:
        status, listing = request("status"), request("list")
    except NoServerError:
        status, listing = {}, NO_LISTING
    lines = [
        *_lines(status, listing),
        *(_unscheduled_lines(survey.look(listing)) if survey else ()),
    ]
    return "\n".join(lines) + "\n"


def _lines(status: _Record, listing: _Record) -> Iterator[str]:
    queues = listing["queues"]
    yield from _family("up", "Whether a server is running.", [({}, int(bool(status)))])
    if not status:
        return
    yield from _family("policy_info", "The active policy.", [({"policy": status["policy"]}, 1)])
    yield from _family("queues", "Queues being scheduled.", [({}, len(queues))])
    for name, text in _SERVER_COUNTERS.items():
        yield from _family(f"{name}_total", text, [({}, status["counts"].get(name, 0))])
    fallbacks = [({"kind": kind}, count) for kind, count in status["fallbacks"].items()]
    yield from _family("fallbacks_total", "Times that a program got less than it asked.", fallbacks)
    by_queue = [({"queue": queue["id"]} | _labels(queue), queue) for queue in queues]
    yield from _families("queue", _QUEUE_METRICS, by_queue)
    states = [(labels | {"state": queue["state"]}, 1) for labels, queue in by_queue]
    yield from _family("queue_state", "Running, waiting, idle, suspended or swapped.", states)
    ranks = [(labels | {"ranked_by": q["ranked_by"]}, 1) for labels, q in by_queue]
    yield from _family("queue_rank_info", "What decides its rank.", ranks)
    accounts = [(_labels(account), account) for account in listing["memory"]]
    yield from _families("process", _PROCESS_METRICS, accounts)
    held: dict[tuple[int, str], _Record] = {}
    for account in listing["memory"]:
        job = held.setdefault((account["job_id"], account["device"]), account | {"memory_bytes": 0})
        job["memory_bytes"] += account["memory_bytes"]
    jobs = [({"device": row["device"]} | _job_labels(row), row) for row in held.values()]
    yield from _families("job", _JOB_METRICS, jobs)


def _unscheduled_lines(processes: list[_Record]) -> Iterator[str]:
    labelled = [(_labels(process), process) for process in processes]
    present = [(labels, 1) for labels, _ in labelled]
    yield from _family("unscheduled_info", "A process that uses a device unscheduled.", present)
    yield from _families("unscheduled", _UNSCHEDULED_METRICS, labelled)


def _labels(row: _Record) -> _Record:
    # The program alone: arguments may hold secrets, and metrics travel.
    labels = {name: row[name] for name in ("pid", "platform", "device")}
    return labels | {"program": row["name"], "user": row["user"]} | _job_labels(row)


def _job_labels(row: _Record) -> _Record:
    """Prometheus keeps the label `job` for itself."""
    if row["job"] is None:
        return {}
    enclosures = {name: row[name] for name in _ENCLOSURES if row[name] is not None}
    return {"job_id": row["job_id"], "job_name": row["job"], **enclosures}


def _families(
    prefix: str, metrics: list[tuple[str, str, str]], rows: list[tuple[_Record, _Record]]
) -> Iterator[str]:
    for name, field, text in metrics:
        samples = [
            (labels, row[field] / 1e6 if field.endswith("_us") else row[field])
            for labels, row in rows
            if row.get(field) is not None
        ]
        yield from _family(f"{prefix}_{name}", text, samples)


def _family(name: str, text: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP xsched_{name} {text}"
    yield f"# TYPE xsched_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escape(item)}"' for label, item in labels.items())
        yield f"xsched_{name}{{{pairs}}} {value}" if pairs else f"xsched_{name} {value}"


def _escape(value: object) -> str:
    return printable(value).replace("\\", "\\\\").replace('"', '\\"')
