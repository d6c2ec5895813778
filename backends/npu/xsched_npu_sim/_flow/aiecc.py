"""The stand-in for aiecc: links a printed design, and writes its xclbin and instructions."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from xsched_npu_sim._compiler import module_text
from xsched_npu_sim._compiler.builder import Built, linked
from xsched_npu_sim._errors import NpuError, lacking
from xsched_npu_sim._words import format_words, pack_words, replacing

# These choose tools, placement in memory banks or routing, and change no result.
_IGNORED = (
    *("-v", "--verbose", "--progress", "--dump-intermediates", "--compile", "--no-compile"),
    *("--no-compile-host", "--xchesscc", "--no-xchesscc", "--xbridge", "--no-xbridge"),
    *("--unified", "--no-unified", "--no-aiesim", "--link", "--no-link", "--vectorize"),
    *("--basic-alloc-scheme", "--dynamic-objFifos", "--packet-sw-objFifos", "--aie-generate-pdi"),
    *("--get-pdi", "--get-input-with-addresses", "--no-progress", "--profile"),
)
_IGNORED_WITH_VALUE = (
    *("--peano", "--alloc-scheme", "--pdi-name", "-j", "-O", "--aietools"),
    *("--placer", "--sa-seed", "--cores-per-col"),
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("aiecc", allow_abbrev=False, description=__doc__)
    add = parser.add_argument
    add("module", type=Path)
    add(
        "--get-xclbin",
        "--aie-generate-xclbin",
        "--aie-generate-cdo",
        dest="xclbin",
        action="store_true",
    )
    add("--aie-generate-npu", dest="text", action="store_true")
    add("--aie-only-generate-npu", dest="text_only", action="store_true")
    add("--get-npu-insts", "--aie-generate-npu-insts", dest="binary", action="store_true")
    add("--get-elf", "--aie-generate-elf", dest="elf", action="store_true")
    add("--xclbin-name", type=Path, default="final.xclbin")
    add("--npu-insts-name", type=Path)
    add("--elf-name", type=Path, default="design.elf")
    add("--tmpdir", type=Path)
    add(*_IGNORED, action="store_true", help=argparse.SUPPRESS)
    add(*_IGNORED_WITH_VALUE, nargs="?", help=argparse.SUPPRESS)
    return parser


def main(arguments: Sequence[str]) -> None:
    # A switch may be given a value, as in --dynamic-objFifos=false.
    wanted = [name if (name := word.partition("=")[0]) in _IGNORED else word for word in arguments]
    options, unknown = _parser().parse_known_args(wanted)
    if unknown:
        raise NpuError(lacking(f"option {unknown[0]} of aiecc"))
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
    project = options.tmpdir or Path(f"{options.module.name}.prj")
    module_text.save_in_project(module_text.encode(xclbin, words, {}), project)
