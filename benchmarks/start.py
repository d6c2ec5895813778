"""How long `xsched run` takes to start a program, with the shims built and a server running."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.support import own_server, verdict
from tests.support import XSCHED

ROUNDS = 101


def milliseconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def main():
    with own_server(), tempfile.TemporaryDirectory() as folder:
        commands = {
            "`env true`": ["env", "true"],
            "`xsched run -- true`": [XSCHED, "run", "--", "true"],
            "`xsched run --priority 1 -- true`": [XSCHED, "run", "--priority", "1", "--", "true"],
        }
        for command in [*commands.values()] * 2:  # which build the shims, and make the plans
            milliseconds(*command)
        rounds = [[milliseconds(*each) for each in commands.values()] for _ in range(ROUNDS)]
        strangers = [f"{folder}/{number}" for number in range(11)]
        for name in strangers:
            os.symlink(shutil.which("true"), name)
        first = median(milliseconds(XSCHED, "run", "--", name) for name in strangers)
    (bare_name, bare), *ours = zip(commands, map(median, zip(*rounds, strict=True)), strict=True)
    print(f"{bare_name}: {bare:.1f} ms", flush=True)
    met = [verdict(f"{name}: {ms:.1f} ms", "25 ms", ms <= 25) for name, ms in ours]
    print(f"the day's first start of a program with some options: {first:.0f} ms", flush=True)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
