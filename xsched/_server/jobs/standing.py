"""Works out what a process gets, from what each of its jobs was given and what the rules say.

For one job, steering beats a flag, a flag its class, and the class a rule. Then the ceilings apply.
Memory, shares and limits are counted for each job over all that is inside it. Priority is not
counted, so there an outer job's is a ceiling for the inner ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xsched._plugins.policy import JobView
from xsched._queues.hints import only_hints
from xsched._server.rules import Grant

COUNTED = ("utilization", "limit", "memory")
"""The settings that belong to one job, and do not pass on to those inside it."""


class Level(NamedTuple):
    """One of a process's jobs, with what was said about it."""

    number: int
    grant: Grant
    of_class: Mapping[str, int] = {}
    """Which are ceilings too."""
    flags: Mapping[str, int] = {}
    steered: Mapping[str, int] = {}


class Standing(NamedTuple):
    given: Mapping[str, int] = {}
    """The hints that its queues have, unless they have their own."""
    defaults: Mapping[str, int] = {}
    """Those of its rules and class, which count where none was given."""
    max_priority: int = 255
    jobs: tuple[JobView, ...] = ()
    caps: tuple[tuple[int, int], ...] = ()
    """The number of each job that has a cap on memory, and that cap."""
    may_swap: bool = False
    swap_after_ms: int = 0


def work_out(
    levels: Sequence[Level], steered: Mapping[str, int], usual: Mapping[str, int]
) -> Standing:
    """`levels` start with the outermost. `steered` has the latest orders for any of them, and
    `usual` the server's ceilings, which hold where no rule has one."""
    asked = [_asked(level, levels[place + 1 :]) for place, level in enumerate(levels)]
    shares = _ceilings(levels, "utilization", usual)
    jobs = tuple(
        JobView(level.number, values.get("utilization"), ceiling, values.get("limit"))
        for level, values, ceiling in zip(levels, asked, shares, strict=True)
    )
    caps = []
    for level, values, most in zip(levels, asked, _ceilings(levels, "memory", usual), strict=True):
        if cap := min(filter(None, (values.get("memory"), most)), default=0):
            caps.append((level.number, cap))

    own = levels[-1]
    defaults: dict[str, int] = {}
    for level in levels:
        defaults = _passed_on(defaults) | dict(level.grant.settings)
    for level in levels:
        defaults |= level.of_class if level is own else _passed_on(level.of_class)
    given = {**own.flags, **own.steered, **_passed_on(steered)}
    ceiling = _max_priority(levels, asked, usual)
    after_ms = (defaults | given).get("swap_after", 0)
    may_swap = bool((defaults | given).get("swap", after_ms))
    hints = only_hints(given), only_hints(defaults)
    return Standing(*hints, ceiling, jobs, tuple(caps), may_swap, after_ms * may_swap)


def _passed_on(settings: Mapping[str, int]) -> dict[str, int]:
    return {name: value for name, value in settings.items() if name not in COUNTED}


def _asked(level: Level, inner: Sequence[Level]) -> dict[str, int]:
    """A rule that fits an inner job too gives way to that job's flag, as it does to this one's."""
    ruled = {
        name: value
        for name, value in level.grant.settings.items()
        if not any(_overrides(each, name, level.grant.sources[name]) for each in inner)
    }
    return {**ruled, **level.of_class, **level.flags, **level.steered}


def _overrides(level: Level, name: str, source: str) -> bool:
    is_given = name in level.flags or name in level.steered
    return is_given and level.grant.sources.get(name) == source


def _ceilings(levels: Sequence[Level], name: str, usual: Mapping[str, int]) -> list[int | None]:
    """For each level. A ceiling that fits several is the outermost one's, and so binds them all."""
    key, sources, ceilings = f"max_{name}", set(), []
    for level in levels:
        source = level.grant.sources.get(key)
        most = level.grant.settings.get(key, usual.get(key))
        if source in sources or (level.grant.is_users and not source):
            most = None
        else:
            sources.add(source)
        bounds = [bound for bound in (most, level.of_class.get(name)) if bound is not None]
        ceilings.append(min(filter(None, bounds) if name == "memory" else bounds, default=None))
    return ceilings


def _max_priority(
    levels: Sequence[Level], asked: Sequence[Mapping[str, int]], usual: Mapping[str, int]
) -> int:
    ruled = [each.grant.settings.get("max_priority") for each in levels]
    most = min((bound for bound in ruled if bound is not None), default=usual["max_priority"])
    bounds = [*(level.of_class for level in levels), *asked[:-1]]
    return min([most, *(each["priority"] for each in bounds if "priority" in each)])
