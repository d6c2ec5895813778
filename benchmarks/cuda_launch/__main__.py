"""What a lone CUDA launch costs in the shim, on a driver whose calls cost nothing."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from xsched_cuda._locate import SONAME, find_header

from benchmarks.support import own_server, verdict
from tests.support import XSCHED, run

HERE = Path(__file__).parent
LIMIT_NS = 200
# The arguments of launches.c.
HABITS = {
    "one kernel, with no wait": (1, 1, 10**9),
    "300 kernels, with a wait after every 200 launches": (300, 1, 200),
    "the same, on four streams in turn": (300, 4, 200),
}


def build(folder: Path) -> Path:
    library = ["-shared", "-fPIC", f"-Wl,-soname,{SONAME}", "-o", folder / SONAME]
    run("cc", "-O2", *library, HERE / "free_driver.c")
    flags = [f"-I{find_header().parent}", f"-L{folder}", f"-l:{SONAME}"]
    run("cc", "-O2", "-o", folder / "launches", HERE / "launches.c", *flags)
    return folder / "launches"


def extra_ns(*command: object) -> float:
    scheduled = run(XSCHED, "run", "--platform=cuda", "--verbose", "--", *command)
    assert "scheduling cuda queue" in scheduled.stderr
    return float(scheduled.stdout) - float(run(*command).stdout)


def main() -> bool:
    met = []
    with tempfile.TemporaryDirectory() as folder, own_server():
        program = build(Path(folder))
        os.environ["LD_LIBRARY_PATH"] = folder
        for habit, arguments in HABITS.items():
            found = median(extra_ns(program, *arguments) for _ in range(7))
            figure = f"A launch of {habit}: {found:.0f} ns more than bare"
            met.append(verdict(figure, f"under {LIMIT_NS} ns", found < LIMIT_NS))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
