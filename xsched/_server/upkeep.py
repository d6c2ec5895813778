"""What the server does unasked: it follows edits of config.toml, and keeps the history."""

from __future__ import annotations

import logging
from collections.abc import Callable

from xsched._base.native import lib
from xsched._base.terminal import printable
from xsched._plugins import registry
from xsched._plugins.policy import Policy
from xsched._server.ledger import Ledger
from xsched._server.lookups import Lookups
from xsched._server.members import Members
from xsched._server.rulebook import Rulebook
from xsched._server.scheduler import Scheduler

_EVERY_NS = 1_000_000_000
_log = logging.getLogger("xsched")


class Upkeep:
    """`policy_edited` is told when a file has changed the policy."""

    def __init__(
        self,
        scheduler: Scheduler,
        members: Members,
        rulebook: Rulebook,
        ledger: Ledger,
        lookups: Lookups,
        policy_edited: Callable[[type[Policy]], object],
    ) -> None:
        self.untold_errors: list[str] = []
        self.chores: list[Callable[[], None]] = []
        """More to do each time."""
        self._scheduler, self._members, self._lookups = scheduler, members, lookups
        self._rulebook, self._ledger, self._policy_edited = rulebook, ledger, policy_edited
        self._due_ns = 0
        self._heed_files()

    def run_if_due(self) -> int | None:
        """Returns when it next is: never, while there is no program."""
        if not self._members:
            return None
        if self._due_ns <= lib.xs_now_ns():
            self.follow_edits()
            self._ledger.read_if_due(self._members)
            self._members.jobs.forget_ended()
            for chore in self.chores:
                chore()
            self._due_ns = lib.xs_now_ns() + _EVERY_NS
        return self._due_ns

    def follow_edits(self) -> None:
        rulebook, scheduler = self._rulebook, self._scheduler
        policy_before = rulebook.settings.get("policy")
        if not rulebook.refresh():
            return
        self._heed_files()
        self._lookups.doubt()  # a new rule may be for a new user
        self._members.reconsider()
        if (name := rulebook.settings.get("policy")) != policy_before:
            scheduler.set_policy(registry.policies()[name or "default"])
            self._policy_edited(scheduler.policy)

    def _heed_files(self) -> None:
        self._ledger.is_on = self._rulebook.settings["history"]
        self.untold_errors = self._rulebook.errors
        for error in self.untold_errors:
            _log.warning("%s", printable(error))
