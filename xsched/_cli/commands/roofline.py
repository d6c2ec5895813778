"""Tell whether work is bound by compute, by memory or by the host link.

A workload can attain min(peak, bandwidth x operations per byte), at each bandwidth that it uses.
Each platform has options of its own for naming workloads: give --platform with --help to see them.

example:
  xsched roofline --platform NAME --out roofline.png
"""

import argparse
import dataclasses
import inspect
import json
from collections.abc import Sequence

from xsched._base.errors import XschedError
from xsched._base.terminal import print_table, printable, warn
from xsched._plugins import registry
from xsched._plugins.platform import Meter
from xsched.roofline import Roofline
from xsched.roofline._plot import Plot
from xsched.roofline._units import rate_text, time_text

_NOISE = 1.15


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--platform", required=True, metavar="NAME", help="`xsched platforms` lists them")
    add("--out", metavar="PLOT", help="draw it, as .png, .svg or .pdf; needs matplotlib")
    add("--json", action="store_true", help="print an object in place of the tables")
    add("--arithmetic", metavar="NAME", help="the compute ceiling that applies; default: highest")
    parse = parser.parse_known_args

    def parse_for_platform(words: list[str], _: None) -> tuple[argparse.Namespace, list[str]]:
        """Platforms may use the same names for their options, so only the chosen one adds any."""
        first_pass = type(parser)(prog=parser.prog, add_help=False)
        first_pass.add_argument("--platform")
        if (name := first_pass.parse_known_args(words)[0].platform) is not None:
            meter = _meter_of(name)
            meter.configure(parser)
            parser.set_defaults(meter=meter)
            parser.description = inspect.getdoc(meter)
        return parse(words)

    parser.parse_known_args = parse_for_platform  # type: ignore[method-assign, assignment]


def _meter_of(name: str) -> Meter:
    platform = registry.choose("platform", name, registry.platforms())
    if (meter := platform.roofline()) is None:
        raise XschedError(f"the platform {platform.name} has no roofline")
    return meter


def run(options: argparse.Namespace) -> int:
    plot = None if options.out is None else Plot(options.out)
    roofline: Roofline = options.meter.measure(options)
    if options.arithmetic is not None:
        names = {name: name for name in roofline.compute}
        chosen = registry.choose("compute ceiling", options.arithmetic, names)
        roofline = dataclasses.replace(roofline, arithmetic=chosen)
    if plot:
        plot.draw(roofline)
    if options.json:
        print(json.dumps(roofline.describe(), indent=2))
    else:
        _print_tables(roofline)
    for workload in roofline.workloads:
        if roofline.place(workload).efficiency > _NOISE:
            warn(f"{workload.name} is above its ceiling: check its work, traffic and arithmetic")
    return 0


def _print_tables(roofline: Roofline) -> None:
    def rate(value: float, what: str = "op") -> str:
        return rate_text(value, what, roofline.unit)

    print(printable(roofline.device), end="\n\n")
    rows: list[Sequence[str]] = [[name, rate(peak), ""] for name, peak in roofline.compute.items()]
    for name, bandwidth in roofline.bandwidth.items():
        rows.append([name, rate(bandwidth, "B"), f"{roofline.ridge(name):.4g} op/B"])
    print_table(["CEILING", "RATE", "RIDGE"], rows)
    if not roofline.workloads:
        return
    rows = []
    for workload in roofline.workloads:
        place, latency = roofline.place(workload), time_text(workload.latency, roofline.unit)
        intensities = (place.intensity.get(name) for name in roofline.bandwidth)
        row = [workload.name, place.bound, latency, rate(place.throughput), rate(place.attainable)]
        row += [f"{place.efficiency:.0%}", *("-" if x is None else f"{x:.4g}" for x in intensities)]
        rows.append(row)
    headings = ["WORKLOAD", "BOUND", "LATENCY", "THROUGHPUT", "ATTAINABLE", "REACHED"]
    print()
    print_table([*headings, *(f"OP/B {name.upper()}" for name in roofline.bandwidth)], rows)
