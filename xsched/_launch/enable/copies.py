"""Copies of the shims and of libxsched, which neither a cleared cache nor an upgrade touches."""

from __future__ import annotations

from collections.abc import Sequence

from xsched._base.errors import XschedError
from xsched._base.terminal import warn
from xsched._launch.environment import choose_platforms
from xsched._plugins import registry
from xsched._plugins.platform import Platform, Shim

_FOR_PRELOADING = ("LD_PRELOAD", "ASAN_OPTIONS")


def choose_shims(names: Sequence[str]) -> dict[str, list[Shim]]:
    """By platform. One that is named must work; the others are left out with a warning."""
    if names:
        named = [registry.choose("platform", name, registry.platforms()) for name in names]
        return {platform.name: _shims_of(platform, is_named=True) for platform in named}
    found = {}
    for platform in choose_platforms(()):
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
