"""Copies of the shims and of libxsched, which neither a cleared cache nor an upgrade touches."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import cache_folder
from xsched._base.terminal import warn
from xsched._launch.cache import check_loadable, without_version
from xsched._launch.environment import ENABLED_SHIMS
from xsched._plugins import registry
from xsched._plugins.platform import Platform, Shim
from xsched.build import LIBRARY

_PREFIX = "build-"
_FOR_PRELOADING = ("LD_PRELOAD", "ASAN_OPTIONS")


def choose_shims(names: Sequence[str]) -> dict[str, list[Shim]]:
    """By platform. One that is named must work; the others are left out with a warning."""
    if names:
        named = [registry.choose("platform", name, registry.platforms()) for name in names]
        return {platform.name: _shims_of(platform, is_named=True) for platform in named}
    found = {}
    for platform in registry.default_platforms().values():
        try:
            if not platform.simulated and not registry.why_unavailable(platform):
                found[platform.name] = _shims_of(platform, is_named=False)
        except XschedError as error:
            warn(error)
    if not found:
        raise XschedError("there is no real device to schedule: see `xsched platforms`")
    return found


def _shims_of(platform: Platform, is_named: bool) -> list[Shim]:
    refusal = f"not enabling {platform.name}"
    if platform.simulated:
        raise XschedError(f"{refusal}, which is simulated: use `xsched run` for its programs")
    try:
        if why := registry.why_unavailable(platform):
            raise XschedError(why)
        shims = list(platform.shims())
    except XschedError as error:
        raise XschedError(f"{refusal}: {error}") from None
    variables = {shim.variable for shim in shims}
    if not is_named and "LD_LIBRARY_PATH" in variables:
        cost = "every program would search one more folder for its libraries"
        raise XschedError(f"{refusal}, since {cost}: name it with --platform to allow that")
    if "LD_PRELOAD" in variables and "LD_LIBRARY_PATH" not in variables:
        cause = "its shim would be loaded into every program"
        warn(f"programs that use the system's {platform.name} still need `xsched run`: {cause}")
    return [shim for shim in shims if shim.variable not in _FOR_PRELOADING]


def copy_shims(shims: Sequence[Shim], folder: Path) -> list[Shim]:
    """Their new paths never change, and lead to a whole set at every moment."""
    check_loadable(folder)
    cache, link = cache_folder(), folder / ENABLED_SHIMS
    build = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
    shutil.copy(LIBRARY, build)
    copies = []
    for variable, path in shims:
        if path.is_relative_to(cache):
            entry = cache / path.relative_to(cache).parts[0]
            _copy_entry(entry, build / without_version(str(entry)))
            path = link / without_version(str(path))
        copies.append(Shim(variable, path))
    for path in (build, *build.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() else 0o644)
    (draft := build / "link").symlink_to(build.name)
    draft.replace(link)
    for old in set(folder.glob(f"{_PREFIX}*")) - {build}:
        shutil.rmtree(old)
    return copies


def _copy_entry(entry: Path, copy: Path) -> None:
    if not copy.exists():
        shutil.copytree(entry, copy, True, shutil.ignore_patterns(".*", "*.[ch]"))
        (copy / LIBRARY.name).symlink_to(f"../{LIBRARY.name}")  # a shim looks beside itself first
