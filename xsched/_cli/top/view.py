"""Draws `xsched top` as lines of Text, which unlike a str is never read as markup."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from xsched._base.terminal import printable
from xsched._cli.commands import _cells
from xsched._cli.commands._cells import or_dash
from xsched._cli.top.watch import Device, Row, Watch

_COLUMNS: dict[str, Callable[[Row], str]] = {
    "ID": lambda row: or_dash(row["id"]),
    "JOB": lambda row: _shortened(_cells.job(row)),
    "PID": lambda row: str(row["pid"]),
    "USER": lambda row: str(row["user"])[:12],
    "LV": lambda row: or_dash(row["level"]),
    "PRIO": lambda row: or_dash(row["priority"]),
    "ASKS": lambda row: or_dash(row.get("utilization"), "{}%"),
    "MEMORY": _cells.memory,
    "SHARE": lambda row: or_dash(row["share"], "{:.0%}"),
    "WAIT": lambda row: or_dash(row.get("waiting"), "{:.0%}"),
    "PREEMPT": lambda row: or_dash(row.get("preemptions")),
    "CMD/S": lambda row: or_dash(row.get("commands_per_s"), "{:.0f}"),
    "STATE": lambda row: str(row["state"]),
    "RANKED BY": lambda row: or_dash(row["ranked_by"]),
}
_WORDS = {"JOB", "USER", "STATE", "RANKED BY"}
# A narrow terminal loses them in this order.
_SPARE = [
    "PREEMPT",
    "CMD/S",
    "LV",
    "RANKED BY",
    "ID",
    "ASKS",
    "USER",
    "MEMORY",
    "JOB",
    "WAIT",
    "PRIO",
]
_LEAST_FOR_COMMAND, _MOST_FOR_JOB = 16, 24
_STYLES = {
    "running": "green",
    "waiting": "yellow",
    "suspended": "red",
    "idle": "dim",
    "swapping": "cyan",
    "swapped": "blue",
    "unscheduled": "magenta",
    "no queue": "magenta",
}


class Line(NamedTuple):
    text: Text
    row: Row | None = None


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="crop")


def summary(watch: Watch) -> Iterator[Text]:
    server = watch.server
    count = len(server["queues"])
    queues = f"{count} queue{'' if count == 1 else 's'}"
    yield plain(server.get("trouble") or f"policy {server['policy']}, {queues}")
    for failure in filter(None, [server.get("failure"), *server.get("config_errors", ())]):
        yield plain(failure, "red")
    for note in watch.survey.blind_spots():
        yield plain(note, "dim")


def tables(devices: list[Device], width: int) -> Iterator[Line]:
    widths = _fit([row for device in devices for row in device.rows], width)
    for device in devices:
        yield Line(Text())
        yield Line(plain(_title(device), "bold"))
        headings = (_pad(heading, heading, size) for heading, size in widths.items())
        yield Line(plain("".join(headings) + "COMMAND", "dim"))
        for row in device.rows:
            text = plain("")
            for heading, size in widths.items():
                style = _STYLES[row["state"]] if heading == "STATE" else ""
                text.append(_pad(heading, _cell(heading, row), size), style)
            yield Line(text.append(printable(_cells.command(row))), row)


def _title(device: Device) -> str:
    platforms = ", ".join(sorted({row["platform"] for row in device.rows}))
    shares = [row["share"] for row in device.rows]
    outside = sum(row["share"] or 0 for row in device.rows if not row["scheduled"])
    busy = f"{sum(filter(None, shares)):.0%} busy"
    busy += f", {outside:.0%} unscheduled" if outside >= 0.005 else ""
    if all(share is None for share in shares):
        busy = "use unknown"
    elif None in shares:
        busy = f"at least {busy}"
    moving = {row["pid"]: row.get("swapping", 0) for row in device.rows}
    busy += f", {sum(moving.values()):.0%} swapping" if sum(moving.values()) >= 0.005 else ""
    return f"{device.key} ({platforms}): {busy}"


def _shortened(job: str) -> str:
    """Keeps its number, at the end."""
    return job if len(job) <= _MOST_FOR_JOB else f"{job[: _MOST_FOR_JOB - 8]}..{job[-6:]}"


def _cell(heading: str, row: Row) -> str:
    return printable(_COLUMNS[heading](row))


def _fit(rows: list[Row], width: int) -> dict[str, int]:
    widths = {h: max(map(cell_len, [h, *(_cell(h, row) for row in rows)])) for h in _COLUMNS}
    for heading in _SPARE:
        if sum(widths.values()) + len(widths) + _LEAST_FOR_COMMAND > width:
            del widths[heading]
    return widths


def _pad(heading: str, cell: str, size: int) -> str:
    return (set_cell_size(cell, size) if heading in _WORDS else cell.rjust(size)) + " "
