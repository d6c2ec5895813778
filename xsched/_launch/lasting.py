"""The variables of shims that outlast the cache: for `xsched env`, and for containers."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import data_home, private_folder
from xsched._base.terminal import warn
from xsched._launch import store
from xsched._launch.environment import choose_platforms, find_shims, shim_variables
from xsched._plugins.platform import Shim
from xsched.build import cached


def build_shims(platform_names: Sequence[str], only_layers: bool = False) -> list[Shim]:
    platforms = choose_platforms(platform_names)
    wanted = [platform for platform in platforms if platform.is_layer or not only_layers]
    built = find_shims(wanted, bool(platform_names))
    return [shim for some in built.values() for shim in some]


def lasting_variables(shims: Sequence[Shim], environment: Mapping[str, str]) -> dict[str, str]:
    """Copies the shims to the user's own folder."""
    try:
        shims = store.copy(shims, private_folder(data_home() / "xsched"))
    except (OSError, XschedError) as error:
        warn(f"these lines last only as long as the cache: {error}: set XDG_DATA_HOME")
    return shim_variables(shims, environment)


def bundle_variables(
    shims: Sequence[Shim], folder: Path, environment: Mapping[str, str]
) -> dict[str, str]:
    """Copies the shims to a folder where they need neither Python nor anything else of ours."""
    if not shims:
        raise XschedError("there is no shim to bundle: see `xsched platforms`")
    folder.mkdir(parents=True, exist_ok=True)
    bundled = store.publish([_stored(shim) for shim in shims], folder.absolute())
    variables = shim_variables(bundled, environment)
    del variables["XSCHED_PYTHON"]
    return variables


def _stored(shim: Shim) -> Shim:
    """Brings into the store a shim that a plugin keeps elsewhere, since a bundle needs them all."""
    variable, path = shim
    if not path.is_absolute() or store.entry_of(path):
        return shim
    files = sorted(path.glob("*.so*")) if path.is_dir() else [path]

    def make(folder: Path) -> None:
        for file in files:
            shutil.copy(file, folder)

    entry = cached(path.name, files, make)
    return Shim(variable, entry if path.is_dir() else entry / path.name)
