"""The figures of a network on each of several arrays."""

import dataclasses
import functools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import xsched_systolic_sim as systolic

Row = dict[str, Any]
_SHAPE_FIELDS = ("name", "m", "n", "k", "count")
_MOST_THREADS = 8


class Design(NamedTuple):
    """One point of a sweep."""

    array: systolic.Array
    dataflow: str
    buffers: systolic.Buffers | None

    def settings(self) -> Row:
        buffers = dataclasses.asdict(self.buffers) if self.buffers else {}
        sizes = {"rows": self.array.rows, "cols": self.array.cols, "depth": self.array.depth}
        return {**sizes, "dataflow": self.dataflow, **buffers}


def _figures(design: Design, product: systolic.Product) -> Row:
    array = (design.array.rows, design.array.cols, design.dataflow)
    figures: Row = {
        "compute_cycles": product.compute_cycles(*array),
        "utilization": product.utilization(*array),
    }
    if design.buffers:
        try:
            traffic = systolic.count_traffic(product, *array, design.buffers)
        except systolic.TooLargeError as error:
            warnings.warn(str(error), stacklevel=1)
        else:
            total_cycles = figures["compute_cycles"] + traffic.stall_cycles
            figures |= {"total_cycles": total_cycles, **traffic._asdict()}
    if design.dataflow == "os":
        cost = design.array.cost(product.m, product.n, product.k)
        figures |= {name: product.count * value for name, value in vars(cost).items()}
    return figures


def _shape(product: systolic.Product) -> object:
    return product.m, product.n, product.k, product.count, product.axes


def sweep(
    designs: Sequence[Design], products: Sequence[systolic.Product], advance: Callable[[int], None]
) -> Iterator[list[Row]]:
    """Yield the layers' figures for each design, and tell `advance` of the layers that are done.

    Layers of one shape are counted once. Stalls are counted in C, so threads can share that work.
    """
    shapes = list(map(_shape, products))
    examples, repeats = dict(zip(shapes, products, strict=True)), Counter(shapes)
    labels = [{name: getattr(product, name) for name in _SHAPE_FIELDS} for product in products]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as threads:
        for design in designs:
            work = functools.partial(_figures, design), examples.values()
            results = threads.map(*work) if design.buffers else map(*work)
            known = {}
            for shape, figures in zip(examples, results, strict=True):
                known[shape] = figures
                advance(repeats[shape])
            yield [label | known[shape] for label, shape in zip(labels, shapes, strict=True)]


def total(layers: Sequence[Row]) -> Row:
    """Add up the figures that all of the layers have."""
    names = [name for name in layers[0] if name not in _SHAPE_FIELDS]
    sums = {
        name: sum(layer[name] for layer in layers)
        for name in names
        if all(name in layer for layer in layers)
    }
    # A layer's utilization is over one cycle more than its compute_cycles, for each product.
    spans = [layer["compute_cycles"] + layer["count"] for layer in layers]
    useful = sum(layer["utilization"] * span for layer, span in zip(layers, spans, strict=True))
    return sums | {"utilization": useful / sum(spans)}
