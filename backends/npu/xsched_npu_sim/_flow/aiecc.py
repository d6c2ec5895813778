"""The stand-in for aiecc: links a printed design, and writes its xclbin and instructions."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from xsched_npu_sim._compiler import module_text
from xsched_npu_sim._compiler.builder import Built, linked
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._words import format_words, pack_words, replacing

# These choose tools, placement in memory banks or routing, and change no result.
_IGNORED = (
    *("-v", "--verbose", "--progress", "--dump-intermediates", "--compile", "--no-compile"),
    *("--no-compile-host", "--xchesscc", "--no-xchesscc", "--xbridge", "--no-xbridge"),
    *("--unified", "--no-unified", "--no-aiesim", "--link", "--no-link", "--vectorize"),
    *("--basic-alloc-scheme", "--dynamic-objFifos", "--packet-sw-objFifos", "--aie-generate-pdi"),
)
_IGNORED_WITH_VALUE = ("--peano", "--alloc-scheme", "--tmpdir", "--pdi-name", "-j", "-O")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("aiecc", allow_abbrev=False, description=__doc__)
    add = parser.add_argument
    add("module", type=Path)
    add("--aie-generate-xclbin", "--aie-generate-cdo", dest="xclbin", action="store_true")
    add("--aie-generate-npu", dest="text", action="store_true")
    add("--aie-only-generate-npu", dest="text_only", action="store_true")
    add("--aie-generate-npu-insts", dest="binary", action="store_true")
    add("--aie-generate-elf", dest="elf", action="store_true")
    add("--xclbin-name", type=Path, default="final.xclbin")
    add("--npu-insts-name", type=Path)
    add("--elf-name", type=Path, default="design.elf")
    add(*_IGNORED, action="store_true", help=argparse.SUPPRESS)
    add(*_IGNORED_WITH_VALUE, nargs="?", help=argparse.SUPPRESS)
    return parser


def main(arguments: Sequence[str]) -> None:
    options, unknown = _parser().parse_known_args(arguments)
    if unknown:
        raise NpuError(f"the simulator's aiecc has no option {unknown[0]}")
    xclbin, words, objects = module_text.read(options.module)
    outputs: dict[Path, bytes] = {}
    if options.xclbin and not options.text_only:
        outputs[options.xclbin_name] = linked(Built(xclbin, words), objects).xclbin
    if options.elf:
        outputs[options.elf_name] = pack_words(words)
    if options.binary or options.text or options.text_only:
        # Today's flag writes binary under any name, and some Makefiles still say insts.txt.
        path = options.npu_insts_name or Path(
            "npu_insts.bin" if options.binary else "npu_insts.txt"
        )
        binary = options.binary or path.suffix == ".bin"
        outputs[path] = pack_words(words) if binary else format_words(words).encode()
    for path, content in outputs.items():
        with replacing(path, "wb") as file:
            file.write(content)
