"""Questions that may be slow to answer, such as a user's name, asked in threads of their own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from xsched._base.native import lib
from xsched._server.loop import EventLoop

_Answer = TypeVar("_Answer")
_PATIENCE_NS = 250_000_000  # half of what a program grants the server
_MOST_KEPT = 4096


class NotYetError(Exception):
    """The request needs an answer that is on its way, and is to be tried again."""


@dataclass
class _Lookup:
    answer: Any
    awaited_until_ns: int = 0
    is_running: bool = False
    is_stale: bool = True


class Lookups:
    """`on_news` is called when an answer has come that differs from what `get` gave before, and
    `on_progress` when a request that got NotYetError may now get further."""

    def __init__(self, loop: EventLoop) -> None:
        self.on_news: Callable[[], None] = lambda: None
        self.on_progress: Callable[[], None] = lambda: None
        self._loop = loop
        self._known: dict[tuple[Hashable, Hashable], _Lookup] = {}
        self._awaited: list[_Lookup] = []
        self._is_missing = False
        loop.timers.append(self._lose_patience)

    def get(self, ask: Callable[[Any], _Answer], subject: Hashable, meanwhile: _Answer) -> _Answer:
        """Returns the latest answer of `ask(subject)`, without waiting. `ask` must not raise."""
        lookup = self._known.pop((ask, subject), None)
        if not lookup:
            lookup = _Lookup(meanwhile, lib.xs_now_ns() + _PATIENCE_NS)
            self._awaited.append(lookup)
        self._known[ask, subject] = lookup
        if len(self._known) > _MOST_KEPT:
            del self._known[next(iter(self._known))]
        if lookup.is_stale and not lookup.is_running:
            lookup.is_stale, lookup.is_running = False, True
            threading.Thread(
                target=lambda: self._loop.call_soon(partial(self._take, lookup, ask(subject))),
                name="xsched-lookup",
                daemon=True,
            ).start()
        self._is_missing |= bool(lookup.awaited_until_ns)
        answer: _Answer = lookup.answer
        return answer

    @contextlib.contextmanager
    def patiently(self) -> Iterator[None]:
        """Raises NotYetError at the end, if a `get` inside lacked an answer that may soon come."""
        self._is_missing = False
        yield
        if self._is_missing:
            raise NotYetError

    def doubt(self) -> None:
        """Has each question asked anew when it next comes up."""
        for lookup in self._known.values():
            lookup.is_stale = True

    def _take(self, lookup: _Lookup, answer: object) -> None:
        is_news = answer != lookup.answer
        lookup.answer, lookup.is_running, lookup.awaited_until_ns = answer, False, 0
        if is_news:
            self.on_news()

    def _lose_patience(self) -> int | None:
        now_ns = lib.xs_now_ns()
        if over := [each for each in self._awaited if each.awaited_until_ns <= now_ns]:
            for lookup in over:
                lookup.awaited_until_ns = 0
            self._awaited = [each for each in self._awaited if each.awaited_until_ns]
            self.on_progress()
        return min((each.awaited_until_ns for each in self._awaited), default=None)
