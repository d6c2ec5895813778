"""Runs the vector scale, checks it against NumPy, and saves its trace."""

import numpy as np
from aie.utils import test
from aie.utils.xrt import execute, extract_trace, setup_aie, write_out_trace

parser = test.create_default_argparser()
parser.set_defaults(trace_size=8192)
options = parser.parse_args()

values = np.arange(4096, dtype=np.int16)
factor = np.array([3], np.int32)
app = setup_aie(
    options.xclbin,
    options.instr,
    *(values.shape, values.dtype, factor.shape, factor.dtype, values.shape, values.dtype),
    enable_trace=True,
    trace_size=options.trace_size,
)
output = execute(app, values, factor)
result, trace = extract_trace(output, values.shape, values.dtype, options.trace_size)
write_out_trace(trace, options.trace_file)

np.testing.assert_array_equal(result, values * 3)
print("PASS")
