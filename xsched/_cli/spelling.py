"""Finds what was meant by a mistyped command, flag or variable."""

from collections.abc import Iterable, Iterator, Mapping

from xsched._plugins import registry
from xsched._queues.hints import VARIABLES

_PREFIX, _XQUEUE = "XSCHED_", "AUTO_XQUEUE_"
_LONGEST_WORD = 100  # comparing takes quadratic time
_CORE_VARIABLES = (
    *VARIABLES.values(),
    "XSCHED_AUTO_XQUEUE",
    "XSCHED_AUTO_XQUEUE_BATCH_SIZE",
    "XSCHED_AUTO_XQUEUE_LEVEL",
    "XSCHED_AUTO_XQUEUE_THRESHOLD",
    "XSCHED_CACHE_DIR",
    "XSCHED_CFLAGS",
    "XSCHED_CLASS",
    "XSCHED_CONFIG",
    "XSCHED_JOB",
    "XSCHED_JOB_NAME",
    "XSCHED_MEMORY",
    "XSCHED_POLICY",
    "XSCHED_PYTHON",
    "XSCHED_ROOT",
    "XSCHED_SCHEDULER",
    "XSCHED_SOCKET",
    "XSCHED_STATE_DIR",
    "XSCHED_SWAP",
    "XSCHED_SWAP_AFTER",
    "XSCHED_TRACE_CALLS",
    "XSCHED_VERBOSE",
    "XSCHED_CHECKS",
    "XSCHED_WATCHER",
)


def _closest(word: str, spellings: Mapping[str, str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    # To difflib, two letters swapped in a short word are far from it.
    matches = [spelling for spelling in spellings if sorted(spelling) == sorted(word)]
    matches += get_close_matches(word[:_LONGEST_WORD], spellings, 1, cutoff)
    return spellings[matches[0]] if matches else None


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The command or flag that the word begins, or resembles."""
    spellings = {choice.lstrip("-").lower(): choice for choice in choices}
    word = word.lstrip("-").lower()
    begun = [choice for spelling, choice in spellings.items() if spelling.startswith(word)]
    if word in spellings:
        return spellings[word]
    return begun[0] if len(word) > 1 and begun else _closest(word, spellings, 0.7)


def known_variables() -> set[str]:
    platforms = registry.platforms().values()
    return {*_CORE_VARIABLES, *(name for platform in platforms for name in platform.variables)}


def mistyped_variables(names: Iterable[str]) -> Iterator[str]:
    """A complaint for each. One that resembles none of ours may be a plugin's, or a script's."""
    strangers = {name for name in names if name.startswith(_PREFIX)} - set(_CORE_VARIABLES)
    if not strangers:
        return
    known = sorted(known_variables())
    # What they all share would make any two of them look alike.
    spellings = {_distinctive_part(name): name for name in known}
    whole = {name: name for name in known}
    for name in sorted(strangers.difference(known)):
        if meant := _closest(_distinctive_part(name), spellings, 0.8) or _closest(
            name, whole, 0.94
        ):
            yield f"ignoring {name}: did you mean {meant}?"


def _distinctive_part(name: str) -> str:
    return name.upper().removeprefix(_PREFIX).removeprefix(_XQUEUE)
