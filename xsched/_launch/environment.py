"""The variables that put a program under the scheduler."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.terminal import warn
from xsched._launch.inputs import depend_on
from xsched._launch.store import stable_name
from xsched._plugins import registry
from xsched._plugins.platform import Platform, Shim

# What a program assumes for a variable that is not set, and must still find once we have set it.
DEFAULT_LISTS = {"XDG_CONFIG_DIRS": "/etc/xdg"}
ENABLED_FOLDER = "xsched/enabled"


def choose_platforms(names: Sequence[str]) -> list[Platform]:
    """Returns those that are named, or else the default ones."""
    known = registry.platforms()
    named = [registry.choose("platform", name, known) for name in names]
    return named or [platform for platform in known.values() if not platform.opt_in]


def find_shims(
    platform_names: Sequence[str],
    program: Path | None = None,
    complain: Callable[[str], None] = warn,
) -> list[Shim]:
    """The shims of the platforms named, or else of all that are available. Warns of the rest."""
    shims: list[Shim] = []
    chosen, wanted = bool(platform_names), choose_platforms(platform_names)
    reasons = {platform: registry.why_unavailable(platform) for platform in wanted}
    # With no real device at all, the user is missing a driver and would want to know.
    has_device = any(not platform.simulated and not why for platform, why in reasons.items())
    missing = [f"{platform.name}: {why}" for platform, why in reasons.items() if why]
    if missing and (chosen or not has_device):
        complain(f"not scheduling {'; '.join(missing)}")
    failures: dict[str, list[str]] = {}
    for platform, why in reasons.items():
        try:
            if not why:
                shims += [*platform.shims_for(program), *(platform.preloads() if chosen else ())]
        except Exception as error:
            expected = isinstance(error, XschedError | OSError)
            failures.setdefault(str(error) if expected else repr(error), []).append(platform.name)
    for cause, names in failures.items():
        complain(f"not scheduling {', '.join(names)}: {cause}")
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
        text = environment.get(variable) or DEFAULT_LISTS.get(variable)
        present = text.split(":") if text else []
        others = [item for item in present if stable_name(item) not in replaced]
        variables[variable] = ":".join([*ours, *others])
    return variables
