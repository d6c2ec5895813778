"""Print the compiler flags for the C API, or for a platform's driver as well.

example:
  cc app.c $(xsched config --cflags --libs)
"""

import argparse

from xsched._base.errors import XschedError
from xsched._base.terminal import encode_stdout
from xsched._plugins import registry
from xsched.build import INCLUDE_FOLDER, LIBRARY
from xsched.ports import link_flags


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--platform", metavar="NAME", help="also build against this platform's driver")
    add("--cflags", action="store_true", help="print the flags for compiling")
    add("--libs", action="store_true", help="print the flags for linking")


def run(options: argparse.Namespace) -> int:
    if not options.cflags and not options.libs:
        raise XschedError("say which flags to print: --cflags, --libs or both")
    folders = [INCLUDE_FOLDER]
    folders += filter(None, (platform.include_folder for platform in registry.platforms().values()))
    cflags, libs = [f"-I{folder}" for folder in folders], link_flags(LIBRARY)
    if options.platform:
        platform = registry.choose("platform", options.platform, registry.platforms())
        if why := registry.why_unavailable(platform):
            raise XschedError(f"{platform.name} is unavailable: {why}")
        cflags += platform.compile_flags()
        libs = [*platform.link_flags(), *libs]
    encode_stdout("surrogateescape")  # paths go out as they came
    print(*(cflags if options.cflags else ()), *(libs if options.libs else ()))
    return 0
