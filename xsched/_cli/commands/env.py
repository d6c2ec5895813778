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
import shutil
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import data_home, private_folder, socket_path
from xsched._base.terminal import encode_stdout, warn
from xsched._cli.commands._options import add_program_options, program_variables
from xsched._launch import store
from xsched._launch.environment import choose_platforms, find_shims, shim_variables
from xsched._plugins.platform import Shim
from xsched.build import cached


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add = parser.add_argument
    add("--bundle", type=Path, metavar="DIR", help="copy built shims there, to mount at that path")
    add("--export", action="store_true", help="start each line with `export`, for a shell's eval")


def run(options: argparse.Namespace) -> int:
    built = find_shims(choose_platforms(options.platform), bool(options.platform))
    shims = [shim for some in built.values() for shim in some]
    if options.bundle:
        if not shims:
            raise XschedError("there is no shim to bundle: see `xsched platforms`")
        options.bundle.mkdir(parents=True, exist_ok=True)
        shims = store.publish([_stored(shim) for shim in shims], options.bundle.absolute())
    else:
        try:
            shims = store.copy(shims, private_folder(data_home() / "xsched"))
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
