"""Build, run and trace IRON designs on a simulated AMD XDNA NPU.

example:
  xsched npu make run
  xsched npu build design.py --out build -- npu
  xsched npu python host.py -x build/final.xclbin -i build/insts.txt -k MLIR_AIE
  xsched npu trace trace.txt --insts build/insts.txt --out trace.json
"""

import argparse
import functools
import shlex
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from xsched_npu_sim import NpuError, toolchain

from xsched import XschedError, printable, warn

_BUILD = """Run a design script, and write the design that it prints or resolves to
DIR/final.xclbin, DIR/insts.txt and DIR/insts.bin. Arguments after -- go to the script.
C++ kernels are compiled from --source, or else from the files beside the script.

example:
  xsched npu build design.py --out build --source scale.cc --cflags=-DBIT_WIDTH=16 -- npu2
"""
_MAKE = """Run make on one of mlir-aie's Makefiles, with stand-ins for its compilers, aiecc and XRT.
All arguments go to make.

example:
  xsched npu make run devicename=npu2
"""
_PYTHON = """Run a host script, in which `import aie` and `import pyxrt` give the simulator.

example:
  xsched npu python host.py -x build/final.xclbin -i build/insts.txt -k MLIR_AIE
"""
_TRACE = """Decode a trace, from the simulator or from real hardware, into JSON for Perfetto.

example:
  xsched npu trace trace.txt --insts build/insts.txt --out trace.json
"""
_INSTS = """Disassemble an instruction stream: a hex word on each line, or a binary *.bin.

example:
  xsched npu insts build/insts.txt
"""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    # With no prefix for options of its own, it passes make's on.
    make = actions.add_parser(
        "make",
        help="run an example's own Makefile",
        description=_MAKE,
        prefix_chars="\0",
        add_help=False,
    )
    make.add_argument("arguments", metavar="ARGS", nargs="*")
    make.set_defaults(action=functools.partial(_make, make))

    build = actions.add_parser("build", help="a design script to an xclbin", description=_BUILD)
    build.add_argument("script", metavar="DESIGN.py", type=Path)
    build.add_argument("--out", metavar="DIR", type=Path, required=True)
    build.add_argument(
        "--kernels",
        metavar="FILE.py",
        type=Path,
        action="append",
        default=[],
        help="a file of your own NumPy kernels; may be repeated",
    )
    build.add_argument(
        "--source",
        metavar="FILE.cc",
        type=Path,
        action="append",
        default=[],
        help="C++ kernels; may be repeated",
    )
    build.add_argument(
        "--cflags",
        metavar="FLAGS",
        type=shlex.split,
        default=[],
        help="for the kernels' compiler, as --cflags='-DN=8 -Iinclude'",
    )
    _pass_on_after_dashes(build)
    build.usage = "%(prog)s DESIGN.py --out DIR [OPTIONS] [-- ARGS]"
    build.set_defaults(action=_build)

    python = actions.add_parser("python", help="run a host script", description=_PYTHON)
    python.add_argument("script", metavar="HOST.py", type=Path)
    python.add_argument("arguments", metavar="ARGS", nargs=argparse.REMAINDER).required = False
    python.set_defaults(action=_python)

    trace = actions.add_parser("trace", help="a trace to Perfetto JSON", description=_TRACE)
    trace.add_argument("trace", metavar="TRACE.txt", type=Path)
    units = trace.add_mutually_exclusive_group(required=True)
    units.add_argument("--config", metavar="CONFIG.json", type=Path, help="the units and events")
    units.add_argument("--insts", metavar="FILE", type=Path, help="take those from instructions")
    trace.add_argument("--out", metavar="FILE", type=Path, required=True)
    trace.set_defaults(action=_trace)

    insts = actions.add_parser("insts", help="disassemble instructions", description=_INSTS)
    insts.add_argument("file", metavar="FILE", type=Path)
    insts.set_defaults(action=_insts)


def _pass_on_after_dashes(parser: argparse.ArgumentParser) -> None:
    """argparse would fill a list of positionals, with nothing, before it came to --out."""
    parse = parser.parse_known_args

    def split(words: list[str], namespace: None) -> tuple[argparse.Namespace, list[str]]:
        end = words.index("--") if "--" in words else len(words)
        return parse(words[:end], argparse.Namespace(arguments=words[end + 1 :]))

    parser.parse_known_args = split  # type: ignore[method-assign, assignment]


def run(options: argparse.Namespace) -> int:
    try:
        status: int = options.action(options)
    except NpuError as error:
        first, *details = str(error).split("\n")
        warn(first)
        for line in details:
            print(printable(line), file=sys.stderr)
        return 1
    return status


def _run_user_code(files: list[Path], action: Callable[[], None]) -> int:
    """A fault in the user's own code gets Python's traceback, from that code on."""
    for file in files:
        if not file.is_file():
            raise XschedError(f"there is no file {file}")
    try:
        action()
    except (NpuError, BrokenPipeError):
        raise
    except Exception as error:
        frames = error.__traceback__
        while frames and Path(frames.tb_frame.f_code.co_filename) not in files:
            frames = frames.tb_next
        if isinstance(error, OSError | ImportError | SyntaxError) or frames is None:
            place = traceback.extract_tb(frames, 1)[0] if frames else None
            raise XschedError(
                f"{place.filename}:{place.lineno}: {error}" if place else error
            ) from None
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


def _build(options: argparse.Namespace) -> int:
    def build() -> None:
        built = toolchain.build(
            options.script,
            options.arguments,
            options.kernels,
            sources=options.source,
            cflags=options.cflags,
        )
        toolchain.save(built, options.out)

    return _run_user_code([options.script, *options.kernels, *options.source], build)


def _make(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    if options.arguments in (["-h"], ["--help"]):
        parser.print_help()
        return 0
    return toolchain.make(options.arguments)


def _python(options: argparse.Namespace) -> int:
    script, arguments = options.script, options.arguments
    return _run_user_code([script], lambda: toolchain.run_script(script, arguments))


def _trace(options: argparse.Namespace) -> int:
    summary = toolchain.decode_trace(
        options.trace, options.out, config=options.config, insts=options.insts
    )
    for warning in summary.warnings:
        warn(warning)
    return 0


def _insts(options: argparse.Namespace) -> int:
    for line in toolchain.disassemble(options.file):
        print(line)
    return 0
