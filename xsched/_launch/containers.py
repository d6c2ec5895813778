"""What a container must be given to be scheduled, whichever engine gives it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xsched._base.paths import SHARED_SOCKET, data_home, system_path
from xsched._launch.lasting import build_shims, bundle_variables
from xsched._launch.python.platform import VARIABLE as PYTHON_CALLS
from xsched._server.client import request


class ContainerEdits(NamedTuple):
    variables: dict[str, str]
    mounts: dict[str, Path]
    """The host's folders, by their paths in the container. They are read-only."""
    door: Path
    """The one of them that has the server's socket."""


def prepare_containers(platform_names: Sequence[str], folder: Path | None) -> ContainerEdits:
    """Copies the shims to the folder, and has the server admit containers."""
    shims = build_shims(platform_names, only_layers=not platform_names)
    if not platform_names:
        # A loader skips a layer that it cannot load, but a preloaded library ends the program.
        # Python's descriptions are of no use without theirs.
        shims = [shim for shim in shims if shim.variable not in ("LD_PRELOAD", PYTHON_CALLS)]
    folder = (folder or _usual_folder()).absolute()
    variables = bundle_variables(shims, folder, {}) | {"XSCHED_SOCKET": str(SHARED_SOCKET)}
    folder.chmod(0o755)
    door = Path(request("admit_containers")["socket"]).parent
    return ContainerEdits(variables, {str(folder): folder, str(SHARED_SOCKET.parent): door}, door)


def _usual_folder() -> Path:
    """Not the server's own, whose user could then put code into everybody's containers."""
    if os.geteuid() == 0:
        return system_path("/var/lib/xsched-shims")
    return data_home() / "xsched" / "containers"
