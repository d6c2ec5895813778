"""Measures the generator on real headers, and what a generated shim adds to the toy driver."""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from xsched_autogen import merge_headers

from benchmarks.support import own_server, verdict
from xsched.ports import build_shim

ROOT = Path(__file__).parents[1]
TOY = ROOT / "examples" / "toy_driver"
LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
HEADERS = [
    ("OpenCL", "/usr/include/CL/opencl.h", "cl", "libOpenCL.so"),
    ("SQLite", "/usr/include/sqlite3.h", "sqlite3_", "libsqlite3.so"),
    ("Vulkan", "/usr/include/vulkan", "vk", "libvulkan.so"),
    ("Level Zero", "/usr/include/level_zero", "ze", "libze_loader.so"),
]
# Prints microseconds for each command: `main COMMANDS BETWEEN_WAITS MICROSECONDS_EACH`.
PROGRAM = """
#include "toy.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}
int main(int argc, char **argv) {
    int count = atoi(argv[1]), burst = atoi(argv[2]), each = atoi(argv[3]);
    ToyLog log = {calloc(count, sizeof(long)), count, 0};
    ToyQueue *queue;
    toyQueueCreate(0, &queue);
    double start = now();
    for (int i = 1; i <= count; i++) {
        if (each < 0) toyQueueCreate(1, NULL); /* refused at once */
        else toySum(queue, &i, 1, (ToyEffort){each > 0, each}, &log);
        if (i % burst == 0) toyQueueWait(queue);
    }
    printf("%f", (now() - start) / count);
}
"""
WORKLOADS = {
    "a call that does nothing": (5_000_000, 5_000_000, -1),
    "empty commands, one wait": (100_000, 100_000, 0),
    "200 us commands, one wait": (1000, 1000, 200),
    "200 us commands, a wait after each": (1000, 1, 200),
}


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def time_generator(folder):
    for name, header, prefix, library in HEADERS:
        source = Path(header)
        if not source.exists() or not (LIBRARIES / library).exists():
            continue
        start = time.perf_counter()
        if source.is_dir():
            (folder / "merged.h").write_text(merge_headers(source))
            source = folder / "merged.h"
        arguments = ["-s", source, "--platform", "bench", "--prefix", prefix]
        arguments += ["--lib", LIBRARIES / library, "--driver", folder / "driver.h"]
        run(
            sys.executable, ROOT / "tools/autogen/gen.py", *arguments, "--intercept", folder / "i.c"
        )
        seconds = time.perf_counter() - start
        yield verdict(f"merging and generating {name}: {seconds:.1f} s", "3 s", seconds < 3)


def time_shim(folder):
    library, main = folder / "libtoy.so", folder / "main"
    run("cc", "-O2", "-shared", "-fPIC", "-Wl,-soname,libtoy.so", "-o", library, TOY / "toy.c")
    (folder / "main.c").write_text(PROGRAM)
    run("cc", "-O2", f"-I{TOY}", "-o", main, folder / "main.c", library, f"-Wl,-rpath,{folder}")
    shim = build_shim(
        name="toy", header=TOY / "toy.h", library=library, prefix="toy", port=TOY / "port.toml"
    )
    environments = (os.environ, os.environ | {shim.variable: str(shim.path)})
    for name, arguments in WORKLOADS.items():
        pairs = [[float(run(main, *arguments, env=env)) for env in environments] for _ in range(9)]
        bare, scheduled = map(statistics.median, zip(*pairs, strict=True))
        # A deep backlog builds up in only some runs, so the median would hide what one costs.
        slowest = max(scheduled for _, scheduled in pairs)
        times = f"{bare:.3f} us each bare, {scheduled:.3f} us scheduled, {slowest:.3f} at most"
        print(f"toy driver, {name}: {times}")


if __name__ == "__main__":
    with own_server(), tempfile.TemporaryDirectory() as scratch:
        os.environ["XSCHED_CACHE_DIR"] = scratch
        met = list(time_generator(Path(scratch)))
        time_shim(Path(scratch))
    sys.exit(not all(met))
