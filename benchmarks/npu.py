"""How fast the NPU simulator runs a design and decodes a trace, and how both grow with size.

Times are of whole commands, with Python's start-up and the start of the device.

example:
  python benchmarks/npu.py --scales 1 10
"""

import argparse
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

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "npu"
CORES, OBJECT = 3, 1024
TRACE_FILE_BYTES = 10_000_000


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
    return f"add-one, {size:,} values", seconds, f"{device_mb:.0f} MB in the device"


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
    copies = scale * TRACE_FILE_BYTES // (len("00000000\n") * len(packets))
    write_out_trace(np.tile(packets, copies), folder / "trace.txt")
    seconds, peak_mb = xsched_npu(
        "trace", "trace.txt", "--insts", "insts.txt", "--out", "trace.json", cwd=folder
    )
    sizes = [(folder / name).stat().st_size / 1e6 for name in ("trace.txt", "trace.json")]
    (folder / "trace.json").unlink()
    return f"decode, {sizes[0]:.0f} MB to {sizes[1]:.0f} MB of JSON", seconds, f"{peak_mb:.0f} MB"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    scales = parser.parse_args().scales
    with tempfile.TemporaryDirectory(prefix="xs-") as name:
        os.environ["XSCHED_SIM_DIR"] = name
        os.environ.pop("XSCHED_SIM_IDLE_S", None)
        try:
            for workload in (add_one, decode):
                results = [workload(Path(name), scale) for scale in scales]
                for title, seconds, memory in results:
                    ratio = seconds / results[0][1]
                    print(f"{title:<40}{seconds:7.2f} s  x{ratio:<5.1f} {memory}", flush=True)
        finally:
            stop_devices(Path(name))


if __name__ == "__main__":
    main()
