"""Make a plugin from a driver's header and library.

example:
  xsched autogen template ./toy --platform toy
  cp toy.h toy/hal/include/xsched/toy/hal/
  xsched autogen gen --source toy/hal/include/xsched/toy/hal/toy.h --platform toy --prefix toy \\
      --lib libtoy.so --driver toy/hal/include/xsched/toy/hal/driver.h \\
      --intercept toy/shim/src/intercept.cpp
  pip install ./toy
"""

import argparse

from xsched_autogen import AutogenError, cli

from xsched._base.errors import XschedError


def configure(parser: argparse.ArgumentParser) -> None:
    cli.add_tools(parser)


def run(options: argparse.Namespace) -> int:
    try:
        options.tool(options)
    except AutogenError as error:
        raise XschedError(str(error)) from None
    return 0
