"""Runs the matrix multiply, checks it against NumPy, and prints the device's counters."""

import numpy as np
from aie.utils import test
from aie.utils.xrt import execute, setup_aie

parser = test.create_default_argparser()
parser.add_argument("--size", type=int, default=256)
options = parser.parse_args()

shape = (options.size, options.size)
a, b = np.random.default_rng(0).integers(-1000, 1000, (2, *shape), np.int16)
app = setup_aie(options.xclbin, options.instr, shape, np.int16, shape, np.int16, shape, np.int32)
c = execute(app, a, b)

np.testing.assert_array_equal(c, a.astype(np.int32) @ b.astype(np.int32))
stats = app.context.queue.stats()  # only the simulator has this
print(f"PASS: {stats.operations} operations in {stats.cycles} cycles")
