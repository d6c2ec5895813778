"""Puts the server's parts together around one event loop.

doorkeeper -> connections -> requests -> members, steering -> scheduler -> table
"""

from __future__ import annotations

import contextlib
import logging
import os
from functools import partial
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._base.paths import SHARED_SOCKET
from xsched._plugins.policy import Policy
from xsched._server.bell import relay_bell
from xsched._server.choice import PolicyChoice
from xsched._server.client import is_serving
from xsched._server.connections import Connections
from xsched._server.doorkeeper import Doorkeeper
from xsched._server.focus import FocusFollower
from xsched._server.ledger import Ledger
from xsched._server.listener import GuestListener, Listener
from xsched._server.lookups import Lookups
from xsched._server.loop import EventLoop
from xsched._server.requests import Requests
from xsched._server.rulebook import Rulebook
from xsched._server.scheduler import Scheduler

_log = logging.getLogger("xsched")


class Server:
    def __init__(
        self,
        listener: Listener,
        policy: type[Policy],
        *,
        idle_exit_s: float | None = None,
        choice: PolicyChoice | None = None,
        rulebook: Rulebook | None = None,
        ledger: Ledger | None = None,
        state: Path | None = None,
    ) -> None:
        self._listener, self._choice, self._idle_exit_s = listener, choice, idle_exit_s
        self._ledger = ledger or Ledger(None)
        self._loop = loop = EventLoop()
        self._scheduler = Scheduler(policy)
        lookups = Lookups(loop)
        self._requests = Requests(
            self._scheduler, rulebook or Rulebook(), self._ledger, lookups, self
        )
        self._members = members = self._requests.members
        self._connections = Connections(loop, self._requests, listener.group_id is not None)
        self._follower = FocusFollower(lambda pid: loop.call_soon(lambda: members.focus(pid)))
        self._guests_socket = state and state / "containers" / "door" / "socket"
        self._has_guests = False
        self._cleanup = contextlib.ExitStack()
        self._is_over_for_good = False
        self._idle_since_ns: int | None = None
        self._had_shared_server = False

        members.notify, members.dismiss = self._connections.notify, self._connections.drop
        lookups.on_news, lookups.on_progress = members.reconsider, self._connections.retry_parked
        if choice and listener.path != SHARED_SOCKET:  # a user's server, and not one program's
            self._requests.upkeep.chores.append(self._yield_to_shared_server)
        loop.timers += [self._requests.upkeep.run_if_due, self._scheduler.run_timers]
        loop.timers += [self._requests.rooms.run_if_due, self._leave_if_idle]

    def stop(self) -> None:
        """Ends the server for good. May be called from a signal handler or another thread."""
        self._is_over_for_good = True
        self._loop.call_soon(self._loop.stop)

    def die(self) -> None:
        """Like `stop`, but leaves the socket behind, so that running programs start another."""
        self._listener.abandon()
        self._loop.call_soon(self._loop.stop)

    def serve(self) -> None:
        lib.xs_wake_promptly()
        self._ledger.open()
        for warning in self._follow_focus(self._scheduler.policy):
            _log.warning("%s", warning)
        with self._cleanup as stack:
            for close in (self._scheduler.close, self._loop.close, self._ledger.close):
                stack.callback(close)
            stack.callback(self._connections.drop_all)
            stack.callback(self._follower.stop)
            accept = self._connections.accept
            door = Doorkeeper(
                self._listener, self._loop, accept, self._is_needed, self._note_restored
            )
            stack.callback(door.close)
            table = self._scheduler.table.shared
            stack.enter_context(relay_bell(table, self._loop, self._scheduler.answer_bell))
            self._readmit_containers()
            self._loop.run()
            if self._choice and (self._is_over_for_good or self._scheduler.failure):
                self._choice.forget()

    def admit_containers(self) -> Path:
        """Opens the containers' socket. Its folder lasts, and so later servers do the same."""
        if not self._guests_socket:
            raise XschedError("a program's private scheduler admits no containers")
        if not self._has_guests:
            try:
                listener = GuestListener(self._guests_socket, self._listener.group_id)
            except OSError as error:
                raise XschedError(f"cannot make the containers' socket: {error}") from None
            self._cleanup.enter_context(listener)
            accept = partial(self._connections.accept, is_guest=True)
            door = Doorkeeper(listener, self._loop, accept, lambda: True, lambda: None)
            self._cleanup.callback(door.close)
            self._has_guests = True
        return self._guests_socket

    def _readmit_containers(self) -> None:
        try:
            if self._guests_socket and os.path.isdir(self._guests_socket.parent):
                self.admit_containers()
        except XschedError as error:
            _log.warning("admitting no containers: %s", error)

    def _is_needed(self) -> bool:
        """A container cannot start a server, so one that admits them stays."""
        return not self._idle_exit_s or self._has_guests or bool(self._connections)

    def _leave_if_idle(self) -> int | None:
        if not self._idle_exit_s or self._is_needed():
            self._idle_since_ns = None
            return None
        self._idle_since_ns = self._idle_since_ns or lib.xs_now_ns()
        leaves_at_ns = self._idle_since_ns + int(self._idle_exit_s * 1e9)
        if leaves_at_ns <= lib.xs_now_ns():
            self._loop.stop()
        return leaves_at_ns

    def _note_restored(self) -> None:
        self._scheduler.counts["sockets_restored"] += 1
        if self._choice:
            with contextlib.suppress(OSError):
                self._choice.restore()

    def _yield_to_shared_server(self) -> None:
        """Dismisses the programs that came here for want of it, which then look for a server anew.

        Only once, since a program in a sandbox may not see it, and come back.
        """
        if not (waiting := [each for each in self._members if not each.chose_socket]):
            return
        had_one, self._had_shared_server = self._had_shared_server, is_serving(SHARED_SOCKET)
        if self._had_shared_server and not had_one:
            _log.info("the shared server has started: sending our programs there")
            for process in waiting:
                self._connections.drop(process)

    def _follow_focus(self, policy: type[Policy]) -> list[str]:
        if "focus" not in policy.hints:
            self._follower.stop()
        elif why := self._follower.start():
            return [f"{why}, so name the active window's owner with `xsched hint --focus`"]
        return []

    def adopt_policy(self, policy: type[Policy], is_from_file: bool) -> list[str]:
        warnings = self._follow_focus(policy)
        _log.info("the policy is now %s", policy.name)
        try:
            if self._choice and is_from_file:
                self._choice.forget()
            elif self._choice:
                self._choice.keep(policy.name)
        except OSError as error:
            warnings.append(f"the next server will not know of this choice: {error}")
        return warnings
