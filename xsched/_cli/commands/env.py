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

from xsched._base.paths import socket_path
from xsched._base.terminal import encode_stdout
from xsched._cli.commands._options import add_program_options, program_variables
from xsched._launch.lasting import build_shims, bundle_variables, lasting_variables


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add = parser.add_argument
    add("--bundle", type=Path, metavar="DIR", help="copy built shims there, to mount at that path")
    add("--export", action="store_true", help="start each line with `export`, for a shell's eval")


def run(options: argparse.Namespace) -> int:
    shims = build_shims(options.platform)
    # A shell evaluates the lines here and now, so what it has in those variables must stay.
    present = os.environ if options.export else {}
    if options.bundle:
        variables = bundle_variables(shims, options.bundle, present)
    else:
        variables = lasting_variables(shims, present)
    variables |= {"XSCHED_SOCKET": str(socket_path()), **program_variables(options)}
    encode_stdout("surrogateescape")  # paths go out as they came
    for name, value in variables.items():
        print(f"{'export ' if options.export else ''}{name}={shlex.quote(value)}")
    return 0
