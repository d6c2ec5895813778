"""Reads the part of a port description that makes a hold-and-replay shim."""

from __future__ import annotations

import re
from collections.abc import Collection

from xsched_autogen._copies import plan_copies
from xsched_autogen._handles import Handle, created_handle
from xsched_autogen._model import Function, Type
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import (
    EVERY_QUEUE,
    Create,
    Destroy,
    Drain,
    LastError,
    Launch,
    Piece,
    Queues,
    Role,
    Wait,
    gives_status,
)
from xsched_autogen._table import Table

CONTROLS = ("deactivate", "reactivate", "interrupt", "restore")
CREATION = ("create", "destroy", "handle", "device")
WORD = Type("uint64_t @", "integer")


class QueueReader:
    keys: tuple[str, ...] = ("wait_clears_error", "destroy_drops", "last_error")
    """Of [queue], besides those that every kind of shim has."""

    def __init__(self, top: Table, names: Names, ok: str) -> None:
        self._top = top
        self._names = names
        self._ok = ok
        self._roles: dict[str, Role] = {}
        shared = (*CREATION, *CONTROLS, "context", "wait", "default_level")
        self._table = top.table("queue").allow(*shared, *self.keys)
        self._context: Handle | None = None
        self._queue = Handle(WORD, "")

    def read(self, wrapped: Collection[str]) -> tuple[Queues, dict[str, Role]]:
        top, names = self._top, self._names
        if "context" in top:
            self._read_context(top.table("context").allow(*CREATION))
        self._read_creation()
        launches = top.table("launch")
        for name in launches.names():
            function = names.function(launches, name, name)
            self._assign(launches, name, function, self._launch(launches.table(name), function))
        if not launches.names():
            raise top.error("launch", "name each function that launches work, as [launch.NAME]")
        waits = top.table("wait")
        for name in waits.names():
            function = names.function(waits, name, name)
            self._assign(waits, name, function, self._wait(waits.table(name), function))
        queues = self._own_calls()

        ignored = {function.name for function in names.matching(top, "ignore")}
        for function in names.matching(top, "drain"):
            natives = self._natives(function) or [EVERY_QUEUE]
            if function.name not in ignored:
                self._roles.setdefault(function.name, Drain(natives, gives_status(function)))
        # Whatever else is done to a queue must not overtake the launches that it holds.
        for function in (names.header.functions[name] for name in wrapped):
            natives = self._natives(function)
            if natives and function.name not in ignored and not function.variadic:
                self._roles.setdefault(function.name, Drain(natives, reports=False))
        return queues, self._roles

    def _assign(self, table: Table, key: str, function: Function, role: Role) -> None:
        if other := self._roles.get(function.name):
            raise table.error(key, f"{function.name} is already described, as a {other.template}")
        self._roles[function.name] = role

    def _functions(self, table: Table, key: str) -> list[Function]:
        return self._names.matching(table, key)

    def _code(self, table: Table, key: str, function: Function, text: str | None = None) -> str:
        return self._names.expression(table, key, text or table.text(key), variables_of(function))

    # Which queue a call is about

    def _native(self, function: Function, queue: str | None) -> str:
        contexts = self._context.among(function) if self._context else []
        contexts = [name for name in contexts if name != queue]
        # With two contexts, the queue's own is not known.
        context = f"XS_WORD({contexts[0]})" if len(contexts) == 1 else "XS_ANY"
        return f"xs_native({context}, {f'XS_WORD({queue})' if queue else 'XS_ANY'})"

    def _natives(self, function: Function) -> list[str]:
        return [self._native(function, name) for name in self._queue.among(function)]

    def _queue_of(self, table: Table, function: Function) -> str | None:
        if "queue" in table:
            return self._code(table, "queue", function)
        found = self._queue.among(function)
        if len(found) > 1:
            raise table.error("queue", f"say which is meant, {' or '.join(found)}")
        return found[0] if found else None

    # Creating and destroying

    def _create(self, table: Table, function: Function, place: str, context: str | None) -> Create:
        if place == "result":
            made = {"pointer": "xs_result", "integer": "(long long)xs_result >= 0"}
            condition = made.get(function.returns.kind, "1")
        else:
            condition = place[1:] + f" && xs_result == ({self._ok})" * gives_status(function)
        handle = "xs_result" if place == "result" else place
        return Create(handle, condition, context, self._device(table, function))

    def _device(self, table: Table, function: Function) -> list[Piece]:
        if "device" not in table:
            return []
        text = table.text("device")
        parts = re.split(r"\{([^{}]+)\}", text)
        if text in function.names or any(set(part) & set("{}(") for part in parts[::2]):
            raise table.error("device", 'put C expressions in braces, as in "card:{index}"')
        variables = {"result": function.returns} | variables_of(function)
        pieces = []
        for position, part in enumerate(parts):
            if position % 2:
                code = self._names.expression(table, "device", part, variables)
                pieces.append(Piece(code, is_text=False))
            elif part:
                pieces.append(Piece(part, is_text=True))
        return pieces

    def _read_context(self, table: Table) -> None:
        if not table.texts("create"):
            raise table.error("create", "this key is required")
        destroyers = self._functions(table, "destroy")
        users = [*destroyers, *self._functions(self._table, "create"), None]
        for function in self._functions(table, "create"):
            place, self._context = created_handle(table, function, users[0], self._names)
            self._assign(table, "create", function, self._create(table, function, place, None))
        for function in destroyers:
            native = self._native(function, None)
            if native == EVERY_QUEUE:
                raise table.error("destroy", f"{function.name} does not take one context")
            self._assign(table, "destroy", function, Destroy(native))

    def _read_creation(self) -> None:
        table, names = self._table, self._names
        creators, destroyers = self._functions(table, "create"), self._functions(table, "destroy")
        if not creators:
            raise table.error("create", "this key is required")
        waiter = self._called(table, "wait")
        for function in creators:
            place, self._queue = created_handle(table, function, [*destroyers, waiter][0], names)
            if "context" in table:
                name = table.text("context")
                self._context = Handle(names.parameter(table, "context", function, name), name)
            contexts = self._context.among(function) if self._context else []
            if self._context and not contexts:
                raise table.error("context", f"name the argument of {function.name} that gives it")
            context = f"XS_WORD({contexts[0]})" if contexts else "0"
            self._assign(table, "create", function, self._create(table, function, place, context))
        for function in destroyers:
            natives = self._natives(function)
            if len(natives) != 1:
                raise table.error("destroy", f"{function.name} does not take one queue")
            self._assign(table, "destroy", function, Destroy(natives[0]))

    # Launching and waiting

    def _guarded(self, table: Table, key: str, function: Function, text: str) -> tuple[str, str]:
        """An expression, and the test that the pointers it follows are not NULL."""
        code = self._code(table, key, function, text)
        pointers = [item.name for item in function.parameters if item.type.target]
        followed = [p for p in pointers if re.search(rf"\b{p} ?(->|\[)|[*(] ?{p}\b", code)]
        return code, " && ".join(followed)

    def _number(self, table: Table, key: str, function: Function, text: str) -> str:
        code, guard = self._guarded(table, key, function, text)
        return f"({guard} ? (uint64_t)({code}) : 0)" if guard else f"(uint64_t)({code})"

    def _launch(self, table: Table, function: Function) -> Launch:
        table.allow("queue", "copy", "keep", "ticket", "kind", "units", "hold")
        queue = self._queue_of(table, function)
        if not queue:
            raise table.error("queue", f"name the argument of {function.name} that is the queue")
        ticket, ticket_type = self._ticket(table, function)
        hold: str | None = None
        copies = []
        if table.text("hold", "1") != "0":
            if function.returns.kind not in ("integer", "void"):
                cure = "say hold = false, and it will block until its turn"
                raise table.error("", f"a held launch cannot return a {function.returns}: {cure}")
            hold = self._number(table, "hold", function, table.text("hold", "1"))
            handles = [
                queue,
                ticket or "",
                *(self._context.among(function) if self._context else ()),
            ]
            copies = plan_copies(table, function, self._names, handles)
        kind = self._kind(table, function)
        units = self._number(table, "units", function, table.text("units", "1"))
        return Launch(self._native(function, queue), hold, copies, kind, units, ticket, ticket_type)

    def _kind(self, table: Table, function: Function) -> list[Piece]:
        kind = []
        for text in table.texts("kind"):
            target = variables_of(function).get(text, WORD).target
            if target and target.pattern == "const char @":
                kind.append(Piece(text, is_text=True))
            else:
                kind.append(Piece(self._number(table, "kind", function, text), is_text=False))
        return kind

    def _ticket(self, table: Table, function: Function) -> tuple[str | None, Type | None]:
        if "ticket" not in table:
            return None, None
        name = table.text("ticket").lstrip("* ")
        if name == "result" and name not in function.names:
            name, type_ = "", function.returns
        else:
            pointer = self._names.parameter(table, "ticket", function, name)
            type_ = pointer.target or pointer._replace(kind="void")
        if type_.kind != "integer":
            cure = f'for any other handle, say hold = "{name} == NULL" and keep = ["{name}"]'
            raise table.error(
                "ticket", f"a ticket is an integer that the launch gives back; {cure}"
            )
        return name or "xs_result", type_

    def _wait(self, table: Table, function: Function) -> Wait:
        table.allow("queue", "ticket", "timeout_us", "timed_out")
        queue = self._queue_of(table, function)
        ticket = table.text("ticket") if "ticket" in table else None
        if ticket:
            self._names.parameter(table, "ticket", function, ticket)
            if not queue:
                raise table.error("ticket", "a wait for a ticket must take its queue too")
        timeout_us = timed_out = None
        if "timeout_us" in table or "timed_out" in table:
            timeout_us = self._number(table, "timeout_us", function, table.text("timeout_us"))
            timed_out = self._code(table, "timed_out", function)
        others = [self._native(function, n) for n in self._queue.among(function) if n != queue]
        return Wait(self._native(function, queue), others, ticket, timeout_us, timed_out)

    # The calls that the shim makes itself

    def _called(self, table: Table, key: str) -> Function:
        return self._names.function(table, key, table.text(key).split("(")[0].strip())

    def _own_call(self, key: str) -> str:
        table, function = self._table, self._called(self._table, key)
        variables = {"queue": self._queue.type} | ({"ticket": WORD} if key == "wait" else {})
        arguments = dict.fromkeys(self._queue.among(function), "queue")
        if self._context:
            variables["context"] = self._context.type
            arguments = dict.fromkeys(self._context.among(function), "context") | arguments
        if len(function.parameters) == 1 and not arguments:
            arguments = {function.names[0]: "queue"}
        text = table.text(key)
        if "(" not in text:
            call = f"{text}({', '.join(arguments.get(name, name) for name in function.names)})"
            if len(arguments) < len(function.parameters):
                raise table.error(key, f'write the whole call, with a value for each: "{call}"')
            text = call
        return self._names.expression(table, key, text, variables)

    def _own_calls(self) -> Queues:
        table = self._table
        given = [key for key in CONTROLS if key in table]
        needed = CONTROLS[: (CONTROLS.index(given[-1]) // 2 + 1) * 2] if given else ()
        controls = {key: self._own_call(key) for key in needed}
        wait, waiter = self._own_call("wait"), self._called(table, "wait")
        if waiter.name not in self._roles:
            if "(" in table.text("wait") and re.search(r"\bticket\b", wait):
                cure = f'add [wait.{waiter.name}] with ticket = "NAME"'
                raise table.error("wait", f"say which argument is the ticket: {cure}")
            queues = self._queue.among(waiter) or waiter.names[:1]
            native = self._native(waiter, queues[0] if queues else None)
            self._roles[waiter.name] = Wait(native, [], None, None, None)

        tickets = [role.ticket for role in self._roles.values() if isinstance(role, Launch)]
        by_ticket = bool(re.search(r"\bticket\b", wait))
        waited = any(isinstance(role, Wait) and role.ticket for role in self._roles.values())
        if (by_ticket and not all(tickets)) or (waited and not any(tickets)):
            raise self._top.error("launch", "a wait takes a ticket, so say where launches give it")
        level = table.text("default_level", "0")
        if level not in map(str, range(2 + len(controls) // 2)):
            raise table.error("default_level", "give one of the levels that this port has")
        return Queues(
            handle=self._queue.type,
            context=self._context.type if self._context else None,
            wait=wait,
            wait_gives_status=gives_status(waiter),
            waits_by_ticket=by_ticket,
            wait_clears_error=table.flag("wait_clears_error", default=not by_ticket),
            has_tickets=any(tickets),
            controls=controls,
            default_level=int(level),
            destroy_drops=table.flag("destroy_drops", default=False),
            last_error=self._last_error(),
        )

    def _last_error(self) -> str | None:
        if "last_error" not in self._table:
            return None
        function = self._called(self._table, "last_error")
        if function.parameters or str(function.returns.target) not in ("char", "const char"):
            raise self._table.error("last_error", "name a function like `const char *f(void)`")
        self._assign(self._table, "last_error", function, LastError())
        return function.name
