"""SCALE-Sim's config files."""

from __future__ import annotations

import configparser
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath
from xsched_systolic_sim._product import DATAFLOWS
from xsched_systolic_sim._text import fault, quote, read_settings, whole_number
from xsched_systolic_sim._traffic import MAX_SETTING, Buffers

_SIZE_KEYS = ("IfmapSramSzkB", "FilterSramSzkB", "OfmapSramSzkB")
_READ_BANDWIDTH_KEYS = ("IfmapSRAMBankBandwidth", "FilterSRAMBankBandwidth")
_UNMODELLED_KEYS = ("IfmapCustomLayout", "FilterCustomLayout", "UseRamulatorTrace")


class Architecture(NamedTuple):
    rows: int
    cols: int
    dataflow: str


class _Config:
    """A config's values by key, whatever their section and letter case."""

    def __init__(self, path: StrPath) -> None:
        self._path = path = Path(path)
        # Indented keys would otherwise continue the value above them.
        self._lines = [line.strip() for line in read_settings(path).split("\n")]
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        try:
            parser.read_file(self._lines)
        except configparser.MissingSectionHeaderError as error:
            raise fault(path, error.lineno, "expected a section, such as [general]") from None
        except configparser.ParsingError as error:
            raise fault(path, error.errors[0][0], "expected `key: value` or `[section]`") from None
        except (configparser.DuplicateOptionError, configparser.DuplicateSectionError) as error:
            raise fault(path, error.lineno or 1, "this key or section is given twice") from None
        self._values = {
            key: value.strip("\"'") for part in parser.values() for key, value in part.items()
        }

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._values

    def text(self, key: str) -> str:
        return self._values.get(key.lower(), "")

    def is_on(self, key: str) -> bool:
        return configparser.ConfigParser.BOOLEAN_STATES.get(self.text(key).lower(), False)

    def number(self, key: str, *, first_of_list: bool = False) -> int:
        text = self.text(key)
        value = whole_number(text.partition(",")[0] if first_of_list else text)
        if value is None or value < 1:
            raise self.refuse(key, f"{key} must be a positive whole number, not {quote(text)}")
        if value > MAX_SETTING:
            raise self.refuse(key, f"{key} is at most {MAX_SETTING}")
        return value

    def refuse(self, key: str, cause: str) -> SystolicError:
        for number, line in enumerate(self._lines, 1):
            if line.lower().startswith(key.lower()):
                return fault(self._path, number, cause)
        return SystolicError(f"{self._path}: {key} is missing")


def read_config(path: StrPath) -> tuple[int, int]:
    """Read the rows and columns of an array like the simulated one, which is output-stationary."""
    return read_architecture(path, dataflows=["os"])[:2]


def read_architecture(path: StrPath, dataflows: Collection[str] = tuple(DATAFLOWS)) -> Architecture:
    """Read a config's array. One that asks for another dataflow, or for sparsity, is refused."""
    config = _Config(path)
    dataflow = config.text("Dataflow").lower()
    if dataflow not in dataflows:
        name = quote(dataflow) + (f" ({DATAFLOWS[dataflow]})" if dataflow in DATAFLOWS else "")
        raise config.refuse(
            "Dataflow", f"dataflow {name} is not modelled here: use {' or '.join(dataflows)}"
        )
    if config.is_on("SparsitySupport"):
        raise config.refuse(
            "SparsitySupport", "sparsity is not modelled: set SparsitySupport to false"
        )
    return Architecture(config.number("ArrayHeight"), config.number("ArrayWidth"), dataflow)


def read_buffers(path: StrPath) -> Buffers | None:
    """Read a config's SRAM sizes and DRAM bandwidths, or return None if it has neither."""
    config = _Config(path)
    mode = config.text("InterfaceBandwidth").upper() or "CALC"
    if mode not in ("CALC", "USER"):
        cause = f"InterfaceBandwidth is CALC or USER, not {quote(mode)}"
        raise config.refuse("InterfaceBandwidth", cause)
    if mode == "CALC" and not any(key in config for key in _SIZE_KEYS):
        return None
    for key in filter(config.is_on, _UNMODELLED_KEYS):
        warnings.warn(f"{key} is not modelled, and has no effect", stacklevel=2)
    sizes = [config.number(key) if key in config else Buffers.ifmap_kb for key in _SIZE_KEYS]
    if mode == "CALC":
        return Buffers(*sizes)
    # SCALE-Sim takes a list of bandwidths, and uses only the first.
    writes = config.number("Bandwidth", first_of_list=True)
    reads = [config.number(key) if key in config else writes for key in _READ_BANDWIDTH_KEYS]
    if reads != [writes, writes]:
        warnings.warn(
            f"as in SCALE-Sim 3, Bandwidth ({writes}) holds only for outputs: inputs come at "
            f"IfmapSRAMBankBandwidth ({reads[0]}) and FilterSRAMBankBandwidth ({reads[1]})",
            stacklevel=2,
        )
    return Buffers(*[*sizes, *reads, writes])
