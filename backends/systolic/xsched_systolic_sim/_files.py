"""Case folders, in GEMMCompiler's formats."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
import re
from array import array as packed
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from xsched_systolic_sim._array import MAX_INSTRUCTIONS, MAX_WORDS, Array, Words
from xsched_systolic_sim._case import Case, Layer, first_fault
from xsched_systolic_sim._compiler import compile_layers
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._text import (
    fault,
    quote,
    read_lines,
    read_rows,
    read_settings,
    whole_number,
    write_files,
)

StrPath = str | os.PathLike[str]
_NEEDED_TO_RUN = ("m_pad", "n_pad", "first_instruction", "instruction_count")
_WORDS_AT_A_TIME = 1 << 16


def _word_lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in read_lines(path):
        if text := line.partition("//")[0].strip():
            yield number, text


def _read_binary(path: Path, bits: int, limit: int, *, is_data: bool) -> Words:
    plain = re.compile(f"[01]{{{bits}}}")
    negative = re.compile(f"-[01]{{1,{bits}}}")
    words = packed("I")
    for number, text in _word_lines(path):
        if len(words) == limit:
            raise fault(path, number, f"there is room for only {limit} words")
        if plain.fullmatch(text):
            words.append(int(text, 2))
        elif is_data and negative.fullmatch(text) and -int(text, 2) <= 1 << bits - 1:
            words.append(int(text, 2) % (1 << bits))
        elif is_data and text.lower() == "x" * bits:  # a word that Verilog never set
            words.append(0)
        elif not text.strip("01"):
            raise fault(path, number, f"expected {bits} binary digits, found {len(text)}")
        else:
            raise fault(path, number, f"expected {bits} binary digits, found {quote(text)}")
    return np.array(words, np.uint32)


def read_dump(path: StrPath, data_bits: int) -> Words:
    """The signed words of a data_list.txt, or of a dump of DRAM."""
    words = _read_binary(Path(path), data_bits, MAX_WORDS, is_data=True)
    return words.astype(f"int{data_bits}")


def _binary_lines(words: Words) -> Iterator[bytes]:
    for start in range(0, len(words), _WORDS_AT_A_TIME):
        chunk = words[start : start + _WORDS_AT_A_TIME].astype(words.dtype.newbyteorder(">"))
        digits = np.unpackbits(chunk.view(np.uint8)).reshape(len(chunk), -1) + ord("0")
        yield np.pad(digits, [(0, 0), (0, 1)], constant_values=ord("\n")).tobytes()


def write_dump(path: StrPath, dram: Words) -> None:
    write_files({Path(path): _binary_lines(dram)})


def _read_matrix(path: Path, bits: int) -> Words:
    values, width = packed("q"), 0
    for number, cells in read_rows(path):
        for column, cell in enumerate(cells, 1):
            value = whole_number(cell)
            if value is None:
                cause = "is not plainly a whole number (a matrix has no header and no empty cell)"
                raise fault(path, number, f"{quote(cell)} in column {column} {cause}")
            if not -(1 << bits - 1) <= value < 1 << bits:
                raise fault(path, number, f"{quote(cell)} does not fit in {bits} bits")
            values.append(value)
        width = width or len(cells)
        if len(cells) != width:
            raise fault(path, number, f"the row has {len(cells)} values, and the first has {width}")
        if len(values) > MAX_WORDS:
            raise fault(path, number, f"a matrix has at most {MAX_WORDS} values")
    if not values:
        raise SystolicError(f"{path} is empty")
    return np.array(values).reshape(-1, width)


class _Params:
    """params.json, with errors that point at a key's line."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "params.json"
        self._text = read_settings(self.path)
        try:
            self.values = json.loads(self._text)
        except json.JSONDecodeError as error:
            raise fault(self.path, error.lineno, f"bad JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise SystolicError(f"{self.path} is nested too deeply, or has a huge number") from None
        if not isinstance(self.values, dict):
            raise fault(self.path, 1, "expected a JSON object")

    def error(self, key: str, cause: str, occurrence: int = 0) -> SystolicError:
        matches = re.finditer(f'"{key}"', self._text)
        match = next(itertools.islice(matches, occurrence, None), None)
        if match is None:
            return SystolicError(f"{self.path}: {cause}")
        return fault(self.path, self._text.count("\n", 0, match.start()) + 1, cause)

    def integer(self, key: str, least: int = 1, layer: int | None = None) -> int:
        owner = self.values if layer is None else self.values["layers"][layer]
        name = key if layer is None else f"{key} of layer {layer}"
        if key not in owner:
            raise SystolicError(f"{self.path}: {name} is missing")
        value = owner[key]
        if type(value) not in (int, float) or not least <= value <= MAX_WORDS or value % 1:
            cause = f"{name} must be an integer from {least} to {MAX_WORDS}, not {quote(value)}"
            raise self.error(key, cause, layer or 0)
        return int(value)

    def array(self) -> Array:
        sizes = {field.name: self.integer(field.name) for field in dataclasses.fields(Array)}
        try:
            return Array(**sizes)
        except SystolicError as error:
            key = "rows" if sizes["data_bits"] in (16, 32) else "data_bits"
            raise self.error(key, str(error)) from None

    def dram_words(self) -> int | None:
        return None if self.values.get("dram_words") is None else self.integer("dram_words")

    def layers(self) -> list[Layer]:
        entries: Any = self.values.get("layers")
        if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
            cause = "`layers` must be a list of objects, as `xsched systolic compile` writes it"
            raise self.error("layers", cause)
        layers, end = [], 0
        for index, entry in enumerate(entries):
            fields = dict.fromkeys(Layer._fields, 0)
            for key in Layer._fields:
                if key in entry or key in _NEEDED_TO_RUN:
                    fields[key] = self.integer(key, int(key in ("m_pad", "n_pad")), index)
            layers.append(Layer(**fields))
            if layers[-1].first_instruction != end:
                cause = f"layer {index} must begin at instruction {end}, to leave no gap or overlap"
                raise self.error("first_instruction", cause, index)
            end += layers[-1].instruction_count
        return layers


def _either(folder: Path, name: str, other_name: str) -> Path:
    use_other = not (folder / name).exists() and (folder / other_name).exists()
    return folder / (other_name if use_other else name)


def read_case(folder: StrPath) -> Case:
    """Read params.json, instruction_list.txt and data_list.txt, and check the program."""
    folder = Path(folder)
    params = _Params(folder)
    array, layers, dram_words = params.array(), params.layers(), params.dram_words()

    program_path = _either(folder, "instruction_list.txt", "inst.txt")
    instructions = _read_binary(program_path, 32, MAX_INSTRUCTIONS, is_data=False)
    data_path = _either(folder, "data_list.txt", "data.txt")
    data = _read_binary(data_path, array.data_bits, dram_words or MAX_WORDS, is_data=True)
    dram = np.zeros(dram_words or len(data), array.dtype)
    dram[: len(data)] = data.astype(array.dtype)
    if not len(data):
        raise SystolicError(f"{data_path} is empty")

    case = Case(array, layers, instructions.astype(np.uint32), dram)
    if found := first_fault(case):
        index, cause = found
        line, _ = next(itertools.islice(_word_lines(program_path), index, None))
        raise fault(program_path, line, f"instruction {index}: {cause}")
    expected = sum(layer.instruction_count for layer in layers)
    if len(instructions) != expected:
        raise SystolicError(
            f"{program_path} has {len(instructions)} instructions, "
            f"but the layers in {params.path} have {expected}"
        )
    return case


def write_case(folder: StrPath, case: Case) -> None:
    """Write params.json, instruction_list.txt and data_list.txt."""
    params = {
        **dataclasses.asdict(case.array),
        "dram_words": len(case.dram),
        "layers": [layer._asdict() for layer in case.layers],
        "rtl_cycles": case.counters.cycles,
    }
    contents = {
        "params.json": iter([json.dumps(params, indent=1).encode(), b"\n"]),
        "instruction_list.txt": _binary_lines(case.instructions.astype(np.uint32)),
        "data_list.txt": _binary_lines(case.dram.astype(case.array.dtype)),
    }
    write_files({Path(folder, name): chunks for name, chunks in contents.items()})


def compile_folder(folder: StrPath) -> Case:
    """Compile input.csv and weights_0.csv, weights_1.csv ... for the array in params.json."""
    folder = Path(folder)
    params = _Params(folder)
    array, dram_words = params.array(), params.dram_words()
    names = {path.name for path in folder.iterdir()}
    count = sum(bool(re.fullmatch(r"weights_\d+\.csv", name, re.IGNORECASE)) for name in names)
    paths = [folder / "input.csv", *(folder / f"weights_{i}.csv" for i in range(count or 1))]
    x, *weights = (_read_matrix(path, array.data_bits) for path in paths)
    widths = [x.shape[1], *map(len, weights)]
    for path, matrix, width in zip(paths[1:], weights, widths, strict=False):
        if matrix.shape[1] != width:
            cause = f"the rows have {matrix.shape[1]} values, but this layer's input has {width}"
            raise fault(path, next(read_rows(path))[0], cause)
    return compile_layers(array, x, weights, dram_words=dram_words)
