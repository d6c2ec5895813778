"""The live view: which row is chosen, what the keys do to it, and which rows fit."""

from rich.text import Text

from xsched._base.errors import XschedError
from xsched._cli.top import view
from xsched._cli.top.watch import Row, Watch
from xsched._queues.hints import HINTS, NEVER_PRIORITY
from xsched._server.client import request

_LEGEND = "up/down choose   +/- priority   s suspend   r resume   g jobs   q quit"
_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1}
_STEPS = {"+": 1, "=": 1, "-": -1}
_SUSPENSIONS = {"s": True, "r": False}


def _identity(row: Row) -> tuple[object, ...]:
    return row["pid"], row["device"], row["id"]


class Screen:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._chosen: tuple[object, ...] | None = None
        """It stays when its row goes, so that a late key reaches no other program."""
        self._news = Text()
        self._scrolled = 0

    def draw(self, width: int, height: int) -> list[Text]:
        head, foot = list(view.summary(self._watch)), [self._news, view.plain(_LEGEND, "dim")]
        lines = list(view.tables(self._watch.devices(), width))
        if self._chosen is None:
            queues = (row for _, row in lines if row and row["scheduled"])
            self._chosen = next(map(_identity, queues), None)
        room = max(height - len(head) - len(foot), 1)
        for number, (text, row) in enumerate(lines):
            if row and _identity(row) == self._chosen:
                text.truncate(width, overflow="crop", pad=True)
                text.stylize("reverse")
                # Three lines above a device's first row is its title.
                self._scrolled = max(min(self._scrolled, number - 3), number + 1 - room)
        self._scrolled = max(min(self._scrolled, len(lines) - room), 0)
        shown = [line.text for line in lines[self._scrolled :][:room]]
        return [*head, *shown, *[Text()] * (room - len(shown)), *foot]

    def press(self, key: str) -> None:
        rows = [row for device in self._watch.devices() for row in device.rows]
        place = next((n for n, row in enumerate(rows) if _identity(row) == self._chosen), None)
        if key in _MOVES and rows:
            place = 0 if place is None else min(max(place + _MOVES[key], 0), len(rows) - 1)
            self._chosen, self._news = _identity(rows[place]), Text()
        elif key == "g":
            self._watch.by_job = not self._watch.by_job
        elif key in _STEPS or key in _SUSPENSIONS:
            try:
                self._news = view.plain(_steer(None if place is None else rows[place], key))
            except XschedError as error:
                self._news = view.plain(error, "red")
            self._watch.refresh()


def _steer(row: Row | None, key: str) -> str:
    """Does as `xsched hint`, `suspend` or `resume` for its job, and says what came of it."""
    if row is None:
        raise XschedError("choose a program first, with up or down")
    who = f"{row['name']} (pid {row['pid']})"
    if not row["scheduled"]:
        raise XschedError(f"cannot steer {who}: {row['why_unscheduled']}")
    if key in _SUSPENSIONS:
        reply = request("suspend", pid=row["pid"], suspended=_SUSPENSIONS[key])
        done = "suspended" if _SUSPENSIONS[key] else "resumed"
    else:
        lowest = min(row["priority"], NEVER_PRIORITY + 1)  # one step too many must not stop it
        priority = min(max(row["priority"] + _STEPS[key], lowest), HINTS["priority"].highest)
        reply = request("hint", pid=row["pid"], hints={"priority": priority})
        done = f"priority {priority}"
    return f"{who}: {reply.get('warning', done)}"
