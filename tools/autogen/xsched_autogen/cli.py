"""The three tools, as scripts and as subcommands of `xsched autogen`."""

from __future__ import annotations

import argparse
import glob
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import xsched_autogen as autogen
from xsched_autogen._errors import AutogenError
from xsched_autogen._files import write_files
from xsched_autogen._record import RECORD_VERSION

__all__ = ["add_tools", "main"]

_MOST_LISTED = 5


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError("use a letter, then letters, digits, _ and -")
    return text


def _configure_template(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where it goes; this also names the plugin")
    parser.add_argument("--platform", type=_name, help="the API's name; by default the folder's")


def _template(options: argparse.Namespace) -> None:
    from xsched_autogen._scaffold import scaffold

    files = scaffold(options.folder, options.platform)
    new = {path: text for path, text in files.items() if not os.path.lexists(path)}
    write_files(new)
    for path in files:
        print("wrote" if path in new else "kept your", path)


def _configure_merge(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-d", "--directory", type=Path, required=True, help="the folder of headers")
    add("-o", "--output", type=Path, default=Path("merged.h"), help="default: ./merged.h")
    # Several values each, since the shell expands a glob that happens to match a file.
    add(
        "-e",
        "--exclude",
        action="extend",
        nargs="+",
        default=[],
        metavar="GLOB",
        help="leave out these files or folders; repeatable",
    )
    add(
        "-I",
        "--include-dir",
        action="append",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="also merge what they include from here; repeatable",
    )


def _merge(options: argparse.Namespace) -> None:
    from xsched_autogen._merge import BANNER

    output = options.output.resolve()
    if output.is_relative_to(options.directory.resolve()) and output.is_file():
        if not output.read_bytes().startswith(BANNER.encode()):
            raise AutogenError(f"{options.output} is one of the headers: choose another output")
        options.exclude.append(glob.escape(str(output)))
    text = autogen.merge_headers(options.directory, options.exclude, options.include_dir)
    write_files({options.output: text})
    print("wrote", options.output)


def _configure_gen(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-s", "--source", type=Path, required=True, help="the driver's header")
    add("--platform", type=_name, required=True, help="the API's name")
    add("--prefix", required=True, help="wrap the functions whose names start with this")
    add("--lib", type=Path, required=True, help="the driver's shared library")
    add("--driver", type=Path, required=True, help="where driver.h goes")
    add("--intercept", type=Path, required=True, help="where the wrappers go")
    add("--port", type=Path, help="the port description; by default the plugin's port.toml")
    add(
        "-I",
        "--include",
        action="append",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="where the header's includes are; repeatable",
    )
    add(
        "-D",
        "--define",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="a macro for the header; repeatable",
    )


def _plugin_folder(intercept: Path) -> Path | None:
    return next((item.parent for item in intercept.parents if item.name == "shim"), None)


def _gen(options: argparse.Namespace) -> None:
    driver, intercept = (Path(os.path.abspath(p)) for p in (options.driver, options.intercept))
    plugin, port = _plugin_folder(intercept), options.port
    if not port and plugin and (plugin / "port.toml").exists():
        port = plugin / "port.toml"
    _check_outputs(driver, intercept)
    includes = tuple(Path(os.path.abspath(folder)) for folder in options.include)
    recipe = autogen.Recipe(
        options.platform,
        options.source,
        options.lib,
        options.prefix,
        port,
        includes,
        tuple(options.define),
    )
    generated = autogen.generate(recipe, driver, intercept, plugin)

    def recorded(path: Path) -> str:
        moves_with_plugin = plugin and path.is_relative_to(plugin)
        return os.path.relpath(path, intercept.parent) if moves_with_plugin else str(path)

    record = {
        "version": RECORD_VERSION,
        "platform": options.platform,
        "header": recorded(Path(os.path.abspath(options.source))),
        "prefix": options.prefix,
        "defines": options.define,
        "library": os.path.abspath(options.lib),
        "soname": generated.soname,
        "driver": os.path.relpath(driver, intercept.parent),
        "intercept": intercept.name,
        "include": [recorded(folder) for folder in includes],
        "port": port and recorded(Path(os.path.abspath(port))),
        "max_level": generated.max_level,
        "left_out": generated.left_out,
        "libraries": [f"{glob.escape(generated.soname)}*", *generated.bypassed_by]
        * generated.schedules,
    }
    write_files(
        {
            driver: generated.driver,
            intercept: generated.intercept,
            intercept.with_name(autogen.RECORD): json.dumps(record, indent=2) + "\n",
        }
    )
    for why in dict.fromkeys(generated.left_out.values()):
        names = [name for name, cause in generated.left_out.items() if cause == why]
        for name in names[:_MOST_LISTED]:
            print(f"left out {name}: {why}")
        if rest := names[_MOST_LISTED:]:
            print(f"left out {len(rest)} more for that reason, which {autogen.RECORD} lists")
    how = (
        f"scheduled up to Level {generated.max_level}" if generated.schedules else "passed through"
    )
    print(f"wrapped {len(generated.wrapped)} functions in {options.intercept}, {how}")


def _check_outputs(driver: Path, intercept: Path) -> None:
    if driver == intercept:
        raise AutogenError("--driver and --intercept must be two files")
    for path in (driver, intercept):
        start = path.read_bytes()[:100] if path.is_file() else b""
        if start.strip() and b"Generated by xsched autogen" not in start:
            raise AutogenError(
                f"{path} was not generated, so it is left alone: choose another path"
            )


class _Tool(NamedTuple):
    summary: str
    example: str
    configure: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], None]

    def describe(self, parser: argparse.ArgumentParser) -> None:
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        parser.description = f"{self.summary.capitalize()}.\n\nexample:\n  %(prog)s {self.example}"
        parser.set_defaults(tool=self.run)
        self.configure(parser)


_TOOLS = {
    "template": _Tool(
        "make the folder of a new plugin, keeping any file that is there",
        "./platforms/example --platform opencl",
        _configure_template,
        _template,
    ),
    "merge": _Tool(
        "merge a folder of headers into one",
        "-d /usr/include/vulkan -o vulkan.h -e 'vk_layer*'",
        _configure_merge,
        _merge,
    ),
    "gen": _Tool(
        "generate a shim from a header and a library",
        "-s toy.h --platform toy --prefix toy --lib libtoy.so \\\n"
        "      --driver toy/hal/include/xsched/toy/hal/driver.h \\\n"
        "      --intercept toy/shim/src/intercept.cpp",
        _configure_gen,
        _gen,
    ),
}


def add_tools(parser: argparse.ArgumentParser) -> None:
    """Adds a subcommand for each tool. Run the chosen one with `options.tool(options)`."""
    subparsers = parser.add_subparsers(title="tools", metavar="TOOL", required=True)
    for name, tool in _TOOLS.items():
        tool.describe(subparsers.add_parser(name, help=tool.summary))


def main(name: str) -> int:
    parser = argparse.ArgumentParser()
    _TOOLS[name].describe(parser)
    options = parser.parse_args()
    try:
        options.tool(options)
    except (AutogenError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(f"{parser.prog}: {error}: use the environment that has xsched", file=sys.stderr)
        return 1
    return 0
