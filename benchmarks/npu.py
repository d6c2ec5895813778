"""How fast the NPU simulator runs a design and decodes a trace, and how both grow with size.

usage: python -m benchmarks.npu [add_one] [decode]
Times are of whole commands, with Python's start-up and the start of the device.
Exits with 1 if a target is missed. It takes under a minute.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from xsched_npu_sim import driver, toolchain
from xsched_npu_sim.aie.utils.trace import write_out_trace
from xsched_sim_transport import running_devices, stop_devices

from benchmarks.support import verdict

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "npu"
CORES, OBJECT = 3, 1024
TRACE_FILE_BYTES = 10_000_000
LINEAR_GROWTH = 12  # for ten times the work, with a fifth more for noise


def xsched_npu(*arguments, cwd):
    """The command's seconds, and its peak memory in MB."""
    command = [sys.executable, "-m", "xsched", "npu", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def add_one(folder, scale):
    whole = CORES * OBJECT
    size = -(-scale * 1_000_000 // whole) * whole
    options = ("--cores", CORES, "--object", OBJECT, "--size", size)
    xsched_npu("build", EXAMPLES / "add_one/design.py", "--out", ".", "--", *options, cwd=folder)
    stop_devices(folder)
    files = ("-x", "final.xclbin", "-i", "insts.txt", "-k", "MLIR_AIE")
    seconds, _ = xsched_npu(
        "python", EXAMPLES / "add_one/host.py", *files, "--size", size, cwd=folder
    )
    status = Path(f"/proc/{running_devices(folder)['npu1']}/status").read_text()
    device_mb = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
    return f"add-one on three cores, {size:,} values", seconds, device_mb


def scale_trace():
    """The packets of the traced vector scale, and the design that made them."""
    with contextlib.redirect_stdout(None):
        built = toolchain.build(EXAMPLES / "vector_scale/design.py")
    with driver.Context("npu1") as context:
        queue = driver.Queue(context, built.xclbin)
        buffers = [driver.Buffer(context, size) for size in (8192, 4, 16384)]
        queue.wait(queue.launch(driver.Program(context, built.instructions), buffers))
        return built, np.trim_zeros(buffers[2].data[8192:].view(np.uint32).copy(), "b")


def decode(folder, scale):
    built, packets = scale_trace()
    toolchain.save(built, folder)
    # In pieces, because a child's peak memory starts at its parent's.
    trace = folder / "trace.txt"
    write_out_trace(packets, trace)
    text = trace.read_text()
    with trace.open("w") as file:
        file.writelines(text for _ in range(scale * TRACE_FILE_BYTES // len(text)))
    seconds, peak_mb = xsched_npu(
        "trace", "trace.txt", "--insts", "insts.txt", "--out", "trace.json", cwd=folder
    )
    sizes = [(folder / name).stat().st_size / 1e6 for name in ("trace.txt", "trace.json")]
    (folder / "trace.json").unlink()
    return f"decoding a {sizes[0]:.0f} MB trace to {sizes[1]:.0f} MB of JSON", seconds, peak_mb


@contextlib.contextmanager
def private_devices():
    with tempfile.TemporaryDirectory(prefix="xs-") as name:
        os.environ["XSCHED_SIM_DIR"] = name
        os.environ.pop("XSCHED_SIM_IDLE_S", None)
        try:
            yield Path(name)
        finally:
            stop_devices(Path(name))


def measure(workload, target_s):
    with private_devices() as folder:
        title, seconds, peak_mb = workload(folder, 1)
        large_title, large_seconds, large_mb = workload(folder, 10)
    met = [verdict(f"{title}: {seconds:.2f} s", f"at most {target_s} s", seconds <= target_s)]
    for amount, growth in (
        (f"{large_seconds:.1f} s", large_seconds / seconds),
        (f"{large_mb:.0f} MB of memory in the simulator", large_mb / peak_mb),
    ):
        figure = f"{large_title}: {amount}, {growth:.1f} times that at a tenth of the size"
        met.append(verdict(figure, f"linear, at most {LINEAR_GROWTH}", growth <= LINEAR_GROWTH))
    return all(met)


if __name__ == "__main__":
    known = {"add_one": (add_one, 2), "decode": (decode, 10)}
    if not set(sys.argv[1:]) <= set(known):
        sys.exit(__doc__)
    results = [measure(*known[name]) for name in sys.argv[1:] or known]
    sys.exit(not all(results))
