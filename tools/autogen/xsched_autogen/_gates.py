"""Reads the part of a port description that makes a gating shim."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from xsched_autogen._handles import Handle
from xsched_autogen._model import WORD, Function, Type
from xsched_autogen._port import Create, Enqueue, Gates, OnGates, Queues, Role
from xsched_autogen._queues import QueueReader
from xsched_autogen._table import Table, nearest
from xsched_autogen._work import read_work

# The shim's own calls, and the variables that each is written over.
_REQUIRED = {
    "create": "queue",
    "open": "event failed",
    "state": "event",
    "wait": "event",
    "retain": "event",
    "release": "event",
}
_OPTIONAL = {
    "owner": "event",
    "mark": "queue",
    "flush": "queue",
    "watch": "event notify",
    "report": "event",
    "awaits_host": "",
}
_MANNERS = ("takes_gates", "takes_marks", "transfers_return", "waits_sleep", "releases_early")
_NATURES = ("work", "marker", "barrier", "outside")


class GateReader(QueueReader):
    keys = ("retain", "setup")

    def read(self, wrapped: Collection[str]) -> tuple[Queues, dict[str, Role]]:
        top, names = self._top, self._names
        self._gate = top.table("gate").allow(
            *_REQUIRED, *_OPTIONAL, "event", "waits", "manners", "most_gated", "releases"
        )
        self._event = self._event_type()
        self._read_creation()
        queues = self._own_calls()
        # The same calls as for a replaying shim, with other meanings.
        for name, role in self._roles.items():
            if isinstance(role, Create):
                self._roles[name] = role._replace(template="adopt")
            else:
                template = {"destroy": "release_queue", "wait": "finish"}[role.template]
                self._roles[name] = OnGates(
                    template, self._only_queue(names.header.functions[name])
                )
        for function in self._functions(self._table, "retain"):
            role = OnGates("retain_queue", self._only_queue(function))
            self._assign(self._table, "retain", function, role)
        for function in self._functions(self._gate, "waits"):
            role = OnGates("wait_events", self._awaited(function))
            self._assign(self._gate, "waits", function, role)
        self._read_releases(self._gate.table("releases"))
        self._read_enqueues()
        for function in names.matching(top, "drain"):
            contexts = self._context.among(function) if self._context else []
            context = f"XS_WORD({contexts[0]})" if contexts else "XS_ANY"
            self._roles.setdefault(function.name, OnGates("drain_gates", context))
        return queues, self._roles

    def gates(self) -> Gates:
        table, known = self._gate, {"queue": self._queue.type, "event": self._event}
        contexts = {"context": self._context.type} if self._context else {}
        calls = {}
        for key, variables in (_REQUIRED | _OPTIONAL).items():
            if key in table or key in _REQUIRED:
                types = {name: known.get(name, WORD) for name in variables.split()}
                types |= contexts if "queue" in types else {}
                calls[key] = self._names.expression(table, key, table.text(key), types)
        if "retain" in self._table:
            calls["release_queue"] = f"xs_real({self._table.texts('destroy')[0]})(queue)"
        manners = table.texts("manners")
        for manner in set(manners) - set(_MANNERS):
            raise table.error("manners", f"there is no manner {manner}{nearest(manner, _MANNERS)}")
        if not re.fullmatch(r"[0-9]{1,6}", most_gated := table.text("most_gated", "0")):
            raise table.error("most_gated", "give a whole number under a million")
        setup = None
        if "setup" in self._table:
            variables_of_setup = {"queue": self._queue.type, "setup": WORD}
            text = self._table.text("setup")
            setup = self._names.expression(self._table, "setup", text, variables_of_setup)
        return Gates(self._event, calls, manners, int(most_gated), setup)

    def _event_type(self) -> Type:
        type_ = self._names.argument_type(self._gate, "event")
        if type_.kind != "pointer":
            raise self._gate.error("event", f"an event must be a pointer, and {type_} is not")
        return type_

    def _only_queue(self, function: Function) -> str:
        queues = self._queue.among(function)
        if len(queues) != 1:
            raise self._table.error("", f"{function.name} does not take one queue")
        return queues[0]

    def _event_pointers(self, function: Function, *, const: bool) -> list[int]:
        """The places of the arguments that point to events."""
        return [
            place
            for place, item in enumerate(function.parameters)
            if (target := item.type.target) and target.is_const == const
            if str(target).replace("const", "").strip() == str(self._event)
        ]

    def _wait_list(self, function: Function) -> tuple[str, str] | None:
        """A list of events has its length before it, or else after it."""
        for place in self._event_pointers(function, const=True):
            for count in (*function.parameters[:place][-1:], *function.parameters[place + 1 :][:1]):
                if count.type.kind == "integer":
                    return count.name, function.names[place]
        return None

    def _awaited(self, function: Function) -> str:
        alone = [("1", f"&{name}") for name in Handle(self._event, "event").among(function)]
        if not (found := self._wait_list(function) or next(iter(alone), None)):
            raise self._gate.error("waits", f"{function.name} takes no event")
        return f"{found[0]}, (void *const *){found[1]}"

    def _read_releases(self, table: Table) -> None:
        for name in table.names():
            function = self._names.function(table, name, name)
            if len(function.parameters) != 1 or function.parameters[0].type.kind != "pointer":
                raise table.error(name, f"{name} does not take just the object to release")
            role = OnGates("release_object", self._code(table, name, function))
            self._assign(table, name, function, role)

    def _read_enqueues(self) -> None:
        if not self._top.tables("enqueue"):
            raise self._top.error("enqueue", "name the functions that give work, as [[enqueue]]")
        for table in self._top.tables("enqueue"):
            table.allow("functions", "queue", "kind", "units", "blocking", "status", "nature")
            for function in self._names.matching(table, "functions"):
                if role := self._enqueue(table, function):
                    self._roles.setdefault(function.name, role)
                elif function.name in table.texts("functions"):
                    needed = "a queue, a list of events with its length, and room for an event"
                    raise table.error("functions", f"{function.name} does not take {needed}")

    def _enqueue(self, table: Table, function: Function) -> Enqueue | None:
        wait_list, made = self._wait_list(function), self._event_pointers(function, const=False)
        if not wait_list or not made or not (queue := self._queue_of(table, function)):
            return None

        def argument(key: str) -> str | None:
            globs = table.texts(key)
            return next((n for n in function.names if any(fnmatchcase(n, g) for g in globs)), None)

        blocking, status = argument("blocking"), argument("status")
        if function.returns.kind != "integer" and not status:
            raise table.error("status", f"name the argument for the status of {function.name}")
        if (nature := table.text("nature", "work")) not in _NATURES:
            raise table.error("nature", f"choose one of {', '.join(_NATURES)}")
        # A call that can be told to block works on the host's memory.
        nature = "XS_TRANSFER" if blocking and nature == "work" else f"XS_{nature.upper()}"
        kind, units = read_work(table, function, self._names)
        event = function.names[made[0]]
        return Enqueue(queue, *wait_list, event, blocking, status, kind, units, nature)
