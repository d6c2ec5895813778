"""What the watcher (tools/launcher/watcher.c) says of a job that ends with nothing scheduled."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from xsched._base.paths import cache_folder
from xsched._base.terminal import printable
from xsched._launch.plan import Step
from xsched._launch.program import links_to
from xsched._launch.python.platform import PythonPlatform
from xsched._plugins import registry
from xsched._plugins.platform import Platform

_ELSEWHERE = {
    "flatpak": "ran in Flatpak's sandbox, which no shim can enter",
    "bwrap": "ran in a sandbox, such as Flatpak's, which no shim can enter",
    "docker": "ran in a container: see `xsched cdi --help`",
    "podman": "ran in a container: see `xsched cdi --help`",
    "libamdhip64*": "used HIP, for which there is no plugin",
    "libze_loader*": "used Level Zero, for which there is no plugin",
}


def watch_steps(
    name: str, program: Path | None, scheduled: Collection[str], has_asked: bool
) -> list[Step]:
    """Lists the clues, the most telling first. `scheduled` names the platforms that have a shim.

    A job that `has_asked` for nothing hears only of work that went round one of those, and of a
    platform that cannot be scheduled here.
    """
    clues = list(_clues(scheduled, has_asked))
    linked = links_to(program, [clue.name for clue in clues]) if program else []
    steps = []
    for kind, glob, text in clues:
        is_seen = any(fnmatchcase(library, glob) for library in linked)
        line = printable(f"nothing was scheduled: {Path(name).name} {text}")
        steps.append(Step(kind, "" if is_seen else glob, line))
    (folder := cache_folder() / "jobs").mkdir(exist_ok=True)
    return [Step("watch", str(folder)), *steps] if steps else []


def _clues(scheduled: Collection[str], has_asked: bool) -> Iterator[Step]:
    platforms = registry.platforms().values()
    for platform in (platform for platform in platforms if platform.name in scheduled):
        trusts_shim = platform.is_layer or platform.simulated or platform.is_loaded_unused
        kind = "bypass" if trusts_shim else "clue"
        text = f"loaded {platform.name}, but no work reached its shim: {platform.way_round}"
        yield from (Step(kind, glob, text) for glob in platform.libraries)
    for platform in (platform for platform in platforms if not platform.opt_in):
        if why := registry.why_unavailable(platform):
            text = f"loaded {platform.name}, which cannot be scheduled here: {why}"
            yield from (Step("clue", glob, text) for glob in platform.libraries)
    if not has_asked:
        return
    for platform in platforms:
        text = "but made no queue" if platform.name in scheduled else _why_left_out(platform)
        for glob in platform.libraries:
            yield Step("clue", glob, f"loaded {platform.name}, {text}")
    for clues in (_ELSEWHERE, *(platform.other_apis for platform in platforms)):
        yield from (Step("clue", glob, text) for glob, text in clues.items())
    yield Step("clue", "", f"was not seen to use a device{_what_is_missing(platforms)}")


def _what_is_missing(platforms: Iterable[Platform]) -> str:
    """Says why, if this machine has no driver at all that would be scheduled."""
    drivers = [
        platform
        for platform in platforms
        if not (platform.opt_in or platform.simulated or isinstance(platform, PythonPlatform))
    ]
    reasons = [(platform.name, registry.why_unavailable(platform)) for platform in drivers]
    if not all(why for _, why in reasons):
        return ""
    return "".join(f"; {name}: {why}" for name, why in reasons)


def _why_left_out(platform: Platform) -> str:
    return f"which needs `xsched run --platform {platform.name}`"
