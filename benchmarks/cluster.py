"""A pipeline over three devices, actors on a Ray cluster, and the roofline's OpenCL ceilings.

usage: python -m benchmarks.cluster [pipeline] [actors] [ceilings]
Exits with 1 if a target is missed. It takes under three minutes. `ceilings` needs clpeak.
"""

import json
import re
import sys
import tempfile
from statistics import mean

from benchmarks.support import verdict
from tests.support import ROOT, run, xsched

EXAMPLES = ROOT / "examples"
# Our ceiling, and the section and lines of clpeak's whose best it is compared with.
CLPEAK = {
    "scalar": ("Single-precision", "float"),
    "vector": ("Single-precision", r"float\d+"),
    "memory": ("Global memory", r"float\d*"),
    "link": ("Transfer", "enqueue(?:Read|Write)Buffer.*"),
}


def pipeline():
    with tempfile.TemporaryDirectory() as folder:
        output = run(sys.executable, EXAMPLES / "pipeline" / "run.py", cwd=folder).stdout
    rows = [re.split("  +", line) for line in output.splitlines() if line.endswith("%")]
    medians = {case: float(median) for case, median, *_ in rows}
    met = []
    for case, median, p95, *batch in rows:
        figure = f"Pipeline over three devices, {case}: median {median} ms, p95 {p95} ms"
        if case != "alone":
            figure += f", {medians[case] / medians['alone']:.1f} times alone; batch work keeps "
            figure += "{} on OpenCL, {} on the NPU and {} on the array".format(*batch)
        if case in ("HPF", "HHPF"):
            is_met = medians[case] < medians["no scheduler"]
            met.append(verdict(figure, "median below no scheduler's", is_met))
        else:
            print(figure, flush=True)
    return all(met)


def actors():
    python, folder = sys.executable, EXAMPLES / "ray"
    output = run(python, folder / "two_nodes.py", python, folder / "actors.py", "--rounds=12")
    alone, urgent, equal = map(float, re.findall(r"(?m): (\S+) ms$", output.stdout))
    figure = f"Ray, an urgent actor beside a batch actor: median {urgent / alone:.2f} times its "
    figure += f"{alone:.1f} ms alone, against {equal / alone:.2f} times at equal priority"
    return verdict(figure, "at most 1.2", urgent <= 1.2 * alone)


def our_ceilings():
    found = json.loads(xsched("roofline", "--platform", "opencl", "--json").stdout)
    return {name: rate / 1e9 for name, rate in (found["compute"] | found["bandwidth"]).items()}


def clpeak_ceilings():
    tests = ("--global-bandwidth", "--compute-sp", "--transfer-bandwidth")
    sections = run("clpeak", "--platform", 0, "--device", 0, *tests).stdout.split("\n\n")
    found = {}
    for name, (title, line) in CLPEAK.items():
        section = next(section for section in sections if title in section)
        found[name] = max(map(float, re.findall(rf"(?m)^ +{line} +: (\S+)", section)))
    return found


def ceilings():
    """The two take turns, since a machine's speed drifts."""
    runs = [(our_ceilings, clpeak_ceilings)[turn % 2]() for turn in range(5)]
    met = []
    for name in CLPEAK:
        ours, theirs = (mean(found[name] for found in runs[first::2]) for first in (0, 1))
        unit = "Gop/s" if name in ("scalar", "vector") else "GB/s"
        figure = f"Roofline, OpenCL's {name} ceiling: {ours:.3g} {unit}, "
        figure += f"{ours / theirs:.2f} times clpeak's"
        met.append(verdict(figure, "0.85 to 1.15", 0.85 <= ours / theirs <= 1.15))
    return all(met)


if __name__ == "__main__":
    known = {part.__name__: part for part in (pipeline, actors, ceilings)}
    results = [known[name]() for name in sys.argv[1:] or known]
    sys.exit(not all(results))
