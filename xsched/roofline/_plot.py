"""Draws a roofline with matplotlib."""

from __future__ import annotations

import io
import itertools
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safer

from xsched._base.errors import XschedError
from xsched._base.terminal import printable
from xsched.roofline._units import rate_text

if TYPE_CHECKING:
    from xsched.roofline import Roofline

_FORMATS = ("png", "svg", "pdf")
_MOST_LABELS = 40
_MARGIN = 4
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")


class Plot:
    """Made before a measurement, so that a mistake does not waste one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self._format = self._path.suffix[1:].lower()
        if self._format not in _FORMATS:
            raise XschedError(f"cannot draw {path}: end its name in .png, .svg or .pdf")
        if self._path.is_dir() or not os.access(self._path.parent, os.W_OK):
            raise XschedError(f"cannot write {path}: name a file, in a folder that is writable")
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise XschedError("a plot needs matplotlib: install xsched[plot]") from None
        self._figure = Figure(figsize=(9, 5.5), dpi=130, layout="constrained")

    def draw(self, roofline: Roofline) -> None:
        axes = self._figure.subplots()
        axes.set(xscale="log", yscale="log", xlabel="operations / byte")
        axes.set_ylabel(f"operations / {roofline.unit}")
        axes.set_title(printable(roofline.device), parse_math=False)
        axes.grid(alpha=0.2)
        colours = dict(zip(roofline.bandwidth, itertools.cycle(_COLOURS)))
        _draw_ceilings(axes, roofline, colours)
        _draw_workloads(axes, roofline, colours)
        self._figure.legend(loc="outside right upper", frameon=False, fontsize="small")
        picture = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
            self._figure.draw_without_rendering()
            _remove_overlapping(list(axes.texts))
            self._figure.savefig(picture, format=self._format)
        with safer.open(
            self._path, "wb", temp_file=f"{self._path.resolve()}.{os.getpid()}"
        ) as file:
            file.write(picture.getvalue())


def _draw_workloads(axes: Any, roofline: Roofline, colours: dict[str, str]) -> None:
    """A workload is a point for each bandwidth that it uses, in that bandwidth's colour."""
    workloads = [workload for workload in roofline.workloads if workload.operations]
    workloads.sort(key=lambda workload: -workload.latency)
    placements = [roofline.place(workload) for workload in workloads]
    for name, colour in colours.items():
        points = {(p.intensity[name], p.throughput) for p in placements if name in p.intensity}
        axes.scatter([x for x, _ in points], [y for _, y in points], s=24, c=colour, zorder=3)
    for workload, placement in zip(workloads[:_MOST_LABELS], placements, strict=False):
        places, height = list(placement.intensity.values()), placement.throughput
        if places:
            axes.hlines(height, min(places), max(places), colors="0.75", linewidths=0.7)
            style = {"textcoords": "offset points", "fontsize": "small", "parse_math": False}
            label = printable(workload.name)[:40]
            axes.annotate(label, (max(places), height), (6, -3), **style)


def _draw_ceilings(axes: Any, roofline: Roofline, colours: dict[str, str]) -> None:
    placements = (roofline.place(work) for work in roofline.workloads if work.operations)
    intensities = [value for placement in placements for value in placement.intensity.values()]
    top, fastest = max(roofline.compute.values()), max(roofline.bandwidth.values())
    corners = [min(roofline.compute.values()) / fastest, top / min(roofline.bandwidth.values())]
    left, right = min(corners + intensities) / _MARGIN, max(corners + intensities) * _MARGIN**2
    for name, rate in roofline.bandwidth.items():
        ridge = roofline.ridge(name)
        label = f"{name}: {rate_text(rate, 'B', roofline.unit)}\nridge at {ridge:.3g} op/B"
        axes.plot([left, top / rate], [left * rate, top], color=colours[name], label=label)
        axes.plot(ridge, roofline.peak, marker="D", color=colours[name], fillstyle="none")
    for name, rate in roofline.compute.items():
        style = "-" if rate == roofline.peak else "--"
        axes.plot([rate / fastest, right], [rate, rate], style, color="0.2", linewidth=1.2)
        text = {"textcoords": "offset points", "fontsize": "small", "ha": "right"}
        label = f"{name}: {rate_text(rate, 'op', roofline.unit)}"
        axes.annotate(label, (right, rate), (-3, 3), parse_math=False, **text)
    axes.set_xlim(left, right)


def _remove_overlapping(labels: list[Any]) -> None:
    """The earlier stays: a ceiling's, and then the slower workload's."""
    kept: list[Any] = []
    for label in labels:
        box = label.get_window_extent()
        if box.count_overlaps(kept):
            label.remove()
        else:
            kept.append(box)
