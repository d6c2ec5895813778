"""Reads the part of a port description that is about queues, and the calls that use them."""

from __future__ import annotations

import re
from collections.abc import Collection

from xsched_autogen import _implicit, _work
from xsched_autogen._copies import plan_copies
from xsched_autogen._fences import read_fence
from xsched_autogen._handles import Handle, created_handle, named_handle
from xsched_autogen._model import WORD, Function, Type
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import (
    EVERY_QUEUE,
    Call,
    Create,
    Destroy,
    Drain,
    EndContext,
    LastError,
    Launch,
    Queues,
    Role,
    Target,
    Wait,
    gives_status,
)
from xsched_autogen._table import Table

CONTROLS = ("deactivate", "reactivate", "interrupt", "restore")
CREATION = ("create", "destroy", "handle", "device")
_MAX_PATIENCE_MS = 3_600_000


class QueueReader:
    keys: tuple[str, ...] = (
        "wait_clears_error",
        "destroy_drops",
        "last_error",
        "type",
        "pass",
        "thread_start",
        "patience_ms",
        "one_at_a_time",
    )
    """Of [queue], besides those that every kind of shim has."""

    def __init__(self, top: Table, names: Names, ok: str) -> None:
        self._top = top
        self._names = names
        self._ok = ok
        self._roles: dict[str, Role] = {}
        shared = (*CREATION, *CONTROLS, "context", "wait", "default_level")
        self._table = top.table("queue").allow(*shared, *self.keys)
        self._implicit = top.table("implicit").allow(*_implicit.KEYS) if "implicit" in top else None
        self._context: Handle | None = None
        self._queue = Handle(WORD, "")

    def read(self, wrapped: Collection[str]) -> tuple[Queues, dict[str, Role]]:
        top, names = self._top, self._names
        if "context" in top:
            self._read_context(top.table("context").allow(*CREATION))
        self._read_creation()
        for key, read in (("call", self._call), ("launch", self._launch), ("wait", self._wait)):
            for table, function in names.described(top.table(key)):
                self._assign(table, "", function, read(table, function))
        if not any(isinstance(role, Launch) for role in self._roles.values()):
            cure = "name each function that launches work, as [launch.NAME]"
            if "call" in top:
                cure += "; if all run to completion, leave out [queue]"
            raise top.error("launch", cure)
        queues = self._own_calls()
        if queues.one_at_a_time and not queues.never_holds:
            cause = "a held launch could not be refused"
            raise self._table.error("one_at_a_time", f"{cause}: say hold = false for each")
        self._read_drains(wrapped)
        if queues.never_holds:
            self._roles = {
                name: role for name, role in self._roles.items() if not isinstance(role, Drain)
            }
        return queues, self._roles

    def _read_drains(self, wrapped: Collection[str]) -> None:
        top, names = self._top, self._names
        ignored = {function.name for function in names.matching(top, "ignore")}
        for function in names.matching(top, "drain"):
            targets = self._targets(function) or [Target(EVERY_QUEUE)]
            if function.name not in ignored:
                self._roles.setdefault(function.name, Drain(targets, gives_status(function)))
        # Whatever else is done to a queue must not overtake the launches that it holds.
        for function in (names.header.functions[name] for name in wrapped):
            targets = self._targets(function)
            if targets and function.name not in ignored and not function.variadic:
                self._roles.setdefault(function.name, Drain(targets, reports=False))

    def _assign(self, table: Table, key: str, function: Function, role: Role) -> None:
        if other := self._roles.get(function.name):
            raise table.error(key, f"{function.name} is already described, as a {other.template}")
        self._roles[function.name] = role

    def _functions(self, table: Table, key: str) -> list[Function]:
        return self._names.matching(table, key)

    def _code(self, table: Table, key: str, function: Function) -> str:
        return _work.expression(table, key, function, self._names)

    def _number(self, table: Table, key: str, function: Function, text: str) -> str:
        return _work.number(table, key, function, self._names, text)

    # Which queue a call is about

    def _context_of(self, function: Function, queue: str | None) -> str:
        contexts = self._context.among(function) if self._context else []
        contexts = [name for name in contexts if name != queue]
        # With two contexts, the queue's own is not known.
        return f"XS_WORD({contexts[0]})" if len(contexts) == 1 else "XS_ANY"

    def _target(self, function: Function, queue: str | None) -> Target:
        context = self._context_of(function, queue)
        if not queue or not self._implicit:
            return Target(f"xs_native({context}, {f'XS_WORD({queue})' if queue else 'XS_ANY'})")
        handle = self._queue.type
        default = _implicit.default_queue(self._implicit, self._names, function, handle)
        word = f"XS_WORD(({handle})({queue}))"
        return Target(f"xs_implicit_native({context}, {word}, {default})", default)

    def _targets(self, function: Function) -> list[Target]:
        return [self._target(function, name) for name in self._queue.among(function)]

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
        variables = {"result": function.returns} | variables_of(function)
        return Create(handle, condition, context, self._names.device(table, variables))

    def _read_context(self, table: Table) -> None:
        if not table.texts("create"):
            raise table.error("create", "this key is required")
        destroyers = self._functions(table, "destroy")
        users = [*destroyers, *self._functions(self._table, "create"), None]
        for function in self._functions(table, "create"):
            place, self._context = created_handle(table, function, users[0], self._names)
            self._assign(table, "create", function, self._create(table, function, place, None))
        for function in destroyers:
            native = self._target(function, None).native
            if native == EVERY_QUEUE:
                raise table.error("destroy", f"{function.name} does not take one context")
            self._assign(table, "destroy", function, Destroy(native))

    def _read_creation(self) -> None:
        table, names = self._table, self._names
        creators, destroyers = self._functions(table, "create"), self._functions(table, "destroy")
        if not creators and not self._implicit:
            raise table.error("create", "this key is required, unless there is an [implicit] table")
        waiter = None if "fence" in self._top else self._called(table, "wait")
        if "type" in table:
            self._queue = named_handle(names.handle_type(table, "type"), [*destroyers, waiter][0])
        elif not creators and (destroyers or (waiter and waiter.parameters)):
            raise table.error("type", "with no `create`, give the queues' type")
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
        if self._implicit:
            self._read_implicit_contexts(self._implicit)
        for function in destroyers:
            targets = self._targets(function)
            if len(targets) != 1:
                raise table.error("destroy", f"{function.name} does not take one queue")
            self._assign(table, "destroy", function, Destroy(targets[0].native))

    def _read_implicit_contexts(self, table: Table) -> None:
        if "context" in table and not self._context:
            self._context = Handle(self._names.handle_type(table, "context_type"), "")
        if "per_thread" in table and "fence" not in self._top:
            cause = "the shim's thread cannot wait for another thread's queue"
            raise table.error("per_thread", f"{cause}: add a [fence] table")
        ends = table.table("ends")
        for key, function in self._names.keyed(ends):
            self._assign(ends, key, function, EndContext(self._code(ends, key, function)))

    # Launching and waiting

    def _call(self, table: Table, function: Function) -> Call:
        call = _work.read_call(table, function, self._names)
        if not (queue := self._queue_of(table, function)):
            return call._replace(context=self._context_of(function, None))
        if call.device:
            raise table.error("device", f"{function.name} takes a queue, and is on its device")
        return call._replace(target=self._target(function, queue))

    def _launch(self, table: Table, function: Function) -> Launch:
        table.allow("queue", "copy", "keep", "ticket", "kind", "units", "hold", "pass")
        queue = self._queue_of(table, function) or ("0" if self._implicit else None)
        if not queue:
            raise table.error("queue", f"name the argument of {function.name} that is the queue")
        if "fence" in self._top:
            for key in {"copy", "keep", "hold", "ticket"}.intersection(table.names()):
                raise table.error(key, "with a [fence], a launch blocks and is made as it is")
        ticket, ticket_type = self._ticket(table, function)
        hold: str | None = None
        copies = []
        if table.text("hold", "1") != "0" and "fence" not in self._top:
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
        kind, units = _work.read_work(table, function, self._names)
        target, passes = (
            self._target(function, queue),
            _work.read_pass(table, function, self._names),
        )
        return Launch(target, passes, hold, copies, kind, units, ticket, ticket_type)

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
        others = [
            self._target(function, n).native for n in self._queue.among(function) if n != queue
        ]
        return Wait(self._target(function, queue), others, ticket, timeout_us, timed_out)

    # The calls that the shim makes itself

    def _called(self, table: Table, key: str) -> Function:
        return self._names.function(table, key, table.text(key).split("(")[0].strip())

    def _variables(self) -> dict[str, Type]:
        return {"queue": self._queue.type} | (
            {"context": self._context.type} if self._context else {}
        )

    def _own_code(self, key: str) -> str | None:
        if key not in self._table:
            return None
        return self._names.expression(self._table, key, self._table.text(key), self._variables())

    def _own_call(self, key: str) -> str:
        table, function = self._table, self._called(self._table, key)
        variables = self._variables() | ({"ticket": WORD} if key == "wait" else {})
        arguments = dict.fromkeys(self._queue.among(function), "queue")
        if self._context:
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

    def _own_wait(self) -> tuple[str, Function]:
        table = self._table
        wait, waiter = self._own_call("wait"), self._called(table, "wait")
        if waiter.name not in self._roles:
            if "(" in table.text("wait") and re.search(r"\bticket\b", wait):
                cure = f'add [wait.{waiter.name}] with ticket = "NAME"'
                raise table.error("wait", f"say which argument is the ticket: {cure}")
            queues = self._queue.among(waiter) or waiter.names[:1]
            target = self._target(waiter, queues[0] if queues else None)
            self._roles[waiter.name] = Wait(target, [], None, None, None)
        return wait, waiter

    def _own_calls(self) -> Queues:
        top, table, names = self._top, self._table, self._names
        given = [key for key in CONTROLS if key in table]
        needed = CONTROLS[: (CONTROLS.index(given[-1]) // 2 + 1) * 2] if given else ()
        controls = {key: self._own_call(key) for key in needed}
        fence = read_fence(top.table("fence"), names, self._variables()) if "fence" in top else None
        if fence and "wait" in table:
            raise table.error("wait", "with a [fence], the shim does not wait for the queue")
        wait, waiter = (None, None) if fence else self._own_wait()

        launches = [role for role in self._roles.values() if isinstance(role, Launch)]
        tickets = [launch.ticket for launch in launches]
        by_ticket = bool(re.search(r"\bticket\b", wait or ""))
        waited = any(isinstance(role, Wait) and role.ticket for role in self._roles.values())
        if (by_ticket and not all(tickets)) or (waited and not any(tickets)):
            raise self._top.error("launch", "a wait takes a ticket, so say where launches give it")
        level = table.text("default_level", "0")
        if level not in map(str, range(2 + len(controls) // 2)):
            raise table.error("default_level", "give one of the levels that this port has")
        implicit = None
        if self._implicit:
            implicit = _implicit.read_implicit(self._implicit, names, self._variables())
        return Queues(
            handle=self._queue.type,
            context=self._context.type if self._context else None,
            wait=wait,
            wait_gives_status=bool(waiter and gives_status(waiter)),
            waits_by_ticket=by_ticket,
            wait_clears_error=table.flag("wait_clears_error", default=not by_ticket) and not fence,
            has_tickets=any(tickets),
            controls=controls,
            default_level=int(level),
            destroy_drops=table.flag("destroy_drops", default=False),
            last_error=self._last_error(),
            never_holds=bool(launches) and not any(launch.hold for launch in launches),
            one_at_a_time=table.flag("one_at_a_time", default=False),
            patience_ms=table.number("patience_ms", 1, _MAX_PATIENCE_MS),
            passes=self._own_code("pass"),
            thread_start=self._own_code("thread_start"),
            implicit=implicit,
            fence=fence,
        )

    def _last_error(self) -> str | None:
        if "last_error" not in self._table:
            return None
        function = self._called(self._table, "last_error")
        if function.parameters or str(function.returns.target) not in ("char", "const char"):
            raise self._table.error("last_error", "name a function like `const char *f(void)`")
        self._assign(self._table, "last_error", function, LastError())
        return function.name
