"""Print the variables that schedule a program without `xsched run`, as NAME=value lines.

A shell reads them after `set -a`, systemd as an EnvironmentFile, and Docker with --env-file.
The shims are copied out of the cache, so the lines stay good when that is deleted. Print them
again after upgrading xsched or a driver.

example:
  xsched env --priority 1 --bundle /srv/xsched > /srv/xsched.env
"""

import argparse
import os
import shlex
from pathlib import Path

import safer

from xsched._base.errors import XschedError
from xsched._base.paths import socket_path
from xsched._base.terminal import encode_stdout, warn
from xsched._cli.commands._options import add_program_options, program_variables
from xsched._launch.cache import check_loadable, keep
from xsched._launch.environment import find_shims, shim_variables
from xsched._plugins.platform import Shim
from xsched.build import LIBRARY


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add = parser.add_argument
    add("--bundle", type=Path, metavar="DIR", help="copy built shims there, to mount at that path")
    add("--export", action="store_true", help="start each line with `export`, for a shell's eval")


def run(options: argparse.Namespace) -> int:
    shims = find_shims(options.platform)
    if options.bundle:
        shims = _bundle(shims, options.bundle.absolute())
    else:
        try:
            shims = [Shim(variable, keep(path)) for variable, path in shims]
        except (OSError, XschedError) as error:
            warn(f"these lines last only as long as the cache: {error}: set XDG_DATA_HOME")
    # A shell evaluates the lines here and now, so what it has in those variables must stay.
    variables = shim_variables(shims, os.environ if options.export else {})
    if options.bundle:
        del variables["XSCHED_PYTHON"]
    variables |= {"XSCHED_SOCKET": str(socket_path()), **program_variables(options)}
    encode_stdout("surrogateescape")  # paths go out as they came
    for name, value in variables.items():
        print(f"{'export ' if options.export else ''}{name}={shlex.quote(value)}")
    return 0


def _bundle(shims: list[Shim], bundle: Path) -> list[Shim]:
    """Every shim goes in the one folder, where it finds libxsched beside itself."""
    if not shims:
        raise XschedError("there is no shim to bundle: see `xsched platforms`")
    bundle.mkdir(parents=True, exist_ok=True)
    check_loadable(bundle)
    settings = [shim for shim in shims if not shim.path.is_absolute()]  # which name no file
    shims = [shim for shim in shims if shim not in settings]
    copies = {LIBRARY: bundle / LIBRARY.name}
    for _, path in shims:
        # A loader may find its layers by manifests, in folders that it chooses.
        files = [*path.glob("*.so*"), *path.rglob("*.json")] if path.is_dir() else [path]
        top = path if path.is_dir() else path.parent
        copies |= {file: bundle / file.relative_to(top) for file in files}
    for file, copy in copies.items():
        if copy.is_symlink() or file.is_symlink():
            copy.unlink(missing_ok=True)
        if file.is_symlink():
            copy.symlink_to(file.readlink())
        else:  # running programs may have the old file mapped, so it is replaced, not rewritten
            with safer.open(copy, "wb", temp_file=True, make_parents=True) as draft:
                draft.write(file.read_bytes())
            copy.chmod(0o755)
    moved = [Shim(name, bundle if path.is_dir() else bundle / path.name) for name, path in shims]
    return [*moved, *settings]
