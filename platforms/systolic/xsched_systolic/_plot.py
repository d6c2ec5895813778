"""Draws the result of `xsched systolic cycles` with matplotlib."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xsched import XschedError, printable
from xsched_systolic._sweep import Row

_FORMATS = ("png", "svg", "pdf")
_MOST_LABELS = 80
# What a sweep's horizontal axis shows: the first of these that varies.
_AXES = {
    "cells": "cells (rows x columns)",
    "ifmap_bandwidth": "DRAM bandwidth (words a cycle)",
    "ifmap_kb": "input buffer (kB)",
    "filter_kb": "filter buffer (kB)",
    "ofmap_kb": "output buffer (kB)",
    "rows": "rows",
}


def _cycles(row: Row) -> float:
    return float(row["total_cycles" if "total_cycles" in row else "compute_cycles"])


class Plot:
    """A figure for a file. Making it checks the name, so that no sweep runs in vain."""

    def __init__(self, path: Path, title: str) -> None:
        self._format = path.suffix.lower().removeprefix(".")
        if self._format not in _FORMATS:
            raise XschedError(f"cannot draw {path}: end its name in .png, .svg or .pdf")
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise XschedError("a plot needs matplotlib: install xsched[plot]") from None
        self._figure = Figure(figsize=(10, 5.5), dpi=130, layout="constrained")
        self._axes: Any = self._figure.subplots()
        self._axes.set_title(printable(title), parse_math=False)

    def draw_layers(self, layers: Sequence[Row]) -> None:
        """Draw each layer's cycles as a bar, with its stalls on top."""
        edges = [place - 0.5 for place in range(len(layers) + 1)]
        if any(layer.get("stall_cycles") for layer in layers):
            totals = list(map(_cycles, layers))
            self._axes.stairs(totals, edges, fill=True, color="C1", label="stalled")
        computing = [float(layer["compute_cycles"]) for layer in layers]
        self._axes.stairs(computing, edges, fill=True, color="C0", label="computing")
        self._axes.set(xlabel="layer", ylabel="cycles", xlim=(edges[0], edges[-1]))
        if len(layers) <= _MOST_LABELS:
            names = [printable(layer["name"])[-24:] for layer in layers]
            style = {"rotation": 90, "fontsize": "x-small", "parse_math": False}
            self._axes.set_xticks(range(len(layers)), names, **style)
            self._axes.vlines(edges, 0, max(map(_cycles, layers)), color="white", linewidth=1)

    def draw_sweep(self, totals: Sequence[Row]) -> None:
        """Draw each design as a dot, with a line through each dataflow's best trade-offs."""
        designs = [row | {"cells": row["rows"] * row["cols"]} for row in totals]
        x = next((key for key in _AXES if len({row.get(key) for row in designs}) > 1), "cells")
        for dataflow in dict.fromkeys(row["dataflow"] for row in designs):
            own = [row for row in designs if row["dataflow"] == dataflow]
            best = _front(own, x)
            (line,) = self._axes.plot([row[x] for row in best], list(map(_cycles, best)), "o-")
            line.set_label(dataflow)
            dots = [row[x] for row in own], list(map(_cycles, own))
            self._axes.scatter(*dots, color=line.get_color(), s=12, alpha=0.4)
        for row in _front(designs, x)[:_MOST_LABELS]:
            label, place = f"{row['rows']}x{row['cols']}", (row[x], _cycles(row))
            offset = {"xytext": (-4, -4), "textcoords": "offset points", "ha": "right", "va": "top"}
            self._axes.annotate(label, place, fontsize="x-small", **offset)
        has_stalls = all("total_cycles" in row for row in designs)
        self._axes.set_xscale("log", base=2)
        self._axes.xaxis.set_major_formatter("{x:,.0f}")
        self._axes.set(yscale="log", xlabel=_AXES[x])
        self._axes.set_ylabel("cycles, with stalls" if has_stalls else "compute cycles")
        self._axes.grid(alpha=0.2)

    def render(self) -> bytes:
        self._axes.legend(frameon=False, loc="upper right")
        with io.BytesIO() as file, warnings.catch_warnings(action="ignore"):  # of missing glyphs
            self._figure.savefig(file, format=self._format)
            return file.getvalue()


def _front(designs: Sequence[Row], cost: str) -> list[Row]:
    """Return the designs that are faster than every one that costs no more."""
    front: list[Row] = []
    for row in sorted(designs, key=lambda row: (row[cost], _cycles(row))):
        if not front or _cycles(row) < _cycles(front[-1]):
            front.append(row)
    return front
