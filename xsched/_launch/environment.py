"""The variables that put a program under the scheduler."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import data_home
from xsched._base.terminal import warn
from xsched._launch.inputs import depend_on
from xsched._launch.python.platform import PythonPlatform
from xsched._launch.store import check_preloadable, stable_name
from xsched._plugins import registry
from xsched._plugins.platform import Platform, Shim


def choose_platforms(names: Sequence[str]) -> list[Platform]:
    """Returns those that are named, or else the default ones."""
    known = registry.platforms()
    named = [registry.choose("platform", name, known) for name in names]
    return named or [platform for platform in known.values() if not platform.opt_in]


def find_shims(
    platforms: Iterable[Platform],
    are_named: bool,
    program: Path | None = None,
    complain: Callable[[str], None] = warn,
) -> dict[Platform, Sequence[Shim]]:
    """Builds the shims of those platforms that can be scheduled, and complains of the rest."""
    reasons = {platform: registry.why_unavailable(platform) for platform in platforms}
    # With no real device at all, the user is missing a driver and would want to know. But a job
    # may need only a Python runtime, so it is told at its end, if it has loaded that API.
    usable = [platform for platform, why in reasons.items() if not platform.simulated and not why]
    has_device = any(program or not isinstance(platform, PythonPlatform) for platform in usable)
    missing = [f"{platform.name}: {why}" for platform, why in reasons.items() if why]
    if missing and (are_named or not has_device):
        complain(f"not scheduling {'; '.join(missing)}")
    found: dict[Platform, Sequence[Shim]] = {}
    failures: dict[str, list[str]] = {}
    for platform, why in reasons.items():
        try:
            if not why or platform.is_layer:  # for a driver that a script will choose
                found[platform] = check_preloadable(platform.shims_for(program))
        except Exception as error:
            if not why:
                failures.setdefault(describe(error), []).append(platform.name)
    for cause, names in failures.items():
        complain(f"not scheduling {', '.join(names)}: {cause}")
    return found


def describe(error: Exception) -> str:
    """Words an error, which may be a plugin's bug, for one line."""
    return str(error) if isinstance(error, XschedError | OSError) else repr(error)


def register_for_user(platform: Platform, shims: Sequence[Shim]) -> Sequence[Shim]:
    """Writes any manifest into the user's folder if it can, and returns the shims needed then."""
    with contextlib.suppress(OSError, XschedError):
        shims, manifests = platform.register(shims, data_home())
        depend_on(*manifests)
    return shims


def shim_variables(shims: Sequence[Shim], environment: Mapping[str, str]) -> dict[str, str]:
    """Each shim goes in front of what its variable holds, and replaces any other build of itself.

    So a program gets it once, even if `xsched run` is nested, or follows `xsched enable`.
    """
    variables = {"XSCHED_PYTHON": sys.executable}  # with which a shim can start a server
    for variable in dict.fromkeys(shim.variable for shim in shims):
        depend_on(variable)
        ours = dict.fromkeys(str(path) for name, path in reversed(shims) if name == variable)
        replaced = set(map(stable_name, ours))
        present = text.split(":") if (text := environment.get(variable)) else []
        others = [item for item in present if stable_name(item) not in replaced]
        variables[variable] = ":".join([*ours, *others])
    return variables
