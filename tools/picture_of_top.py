"""Makes docs/top.png from a real `xsched top`, which watches three programs on OpenCL.

Run it in the checkout, on an idle machine: .venv/bin/python -m tools.picture_of_top
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import xsched
from tests.cli.terminal import Terminal
from tests.support import ROOT, XSCHED

COLUMNS, LINES = 100, 9
# Each script's flags for `xsched run`, its MiB, its kernel's rounds, and its rest between kernels.
PROGRAMS = {
    "serve.py": (["--priority", "1"], 300, 100, 0.02),
    "train.py": (["--memory", "2GiB"], 1500, 2000, 0),
    "sweep.py": (None, 1, 200, 0.05),
}
SCRIPT = '''
import time, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
data = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 20) for _ in range({0})]
churn = cl.Program(context, """kernel void churn(global uint *x, uint rounds) {{
    uint v = x[get_global_id(0)];
    for (uint n = 0; n < rounds; n++) v = v * 1664525u + n;
    x[get_global_id(0)] = v; }}""").build().churn
while True:
    churn(queue, [1 << 17], [64], data[0], np.uint32({1})).wait()
    time.sleep({2})
'''
PAPER, INK = "#16181d", "#dcdfe4"
COLOURS = {"green": "#98c379", "brown": "#e5c07b", "red": "#e06c75", "magenta": "#d68fe8"}


def draw(screen: Any) -> None:
    figure = Figure(figsize=(0.1 * (COLUMNS + 2), 0.22 * (LINES + 1)), facecolor=PAPER)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, COLUMNS + 1), ylim=(LINES, -1))
    axes.set_axis_off()
    for y in range(LINES):
        if screen.buffer[y][0].reverse:
            axes.fill_between([0, COLUMNS], y - 0.5, y + 0.5, color="#343b49", linewidth=0)
        for x, cell in screen.buffer[y].items():
            style = {"color": COLOURS.get(cell.fg, INK), "weight": 700 if cell.bold else 400}
            axes.text(x, y + 0.25, cell.data, family="monospace", size=12, **style)
    figure.savefig(ROOT / "docs/top.png", dpi=130)


def main() -> None:
    with contextlib.ExitStack() as stack:
        os.environ["XSCHED_SOCKET"] = str(stack.enter_context(xsched.Scheduler()).socket)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name, (flags, *sizes) in PROGRAMS.items():
            (folder / name).write_text(SCRIPT.format(*sizes))
            prefix = [XSCHED, "run", *flags, "--"] if flags else []
            program = stack.enter_context(
                subprocess.Popen([*prefix, sys.executable, folder / name])
            )
            stack.callback(program.kill)
        with Terminal(XSCHED, "top", columns=COLUMNS, lines=LINES) as terminal:
            terminal.expect(r"(?s)2 queues.*unscheduled")
            for _ in range(25):  # until the kernels are compiled, and an interval has passed
                terminal.read(0.2)
            print(terminal.text)
            draw(terminal.screen)


if __name__ == "__main__":
    main()
