"""Runs either add-one design through pyxrt, and checks it against NumPy."""

import numpy as np
import pyxrt
from aie.utils import test
from aie.utils.xrt import read_insts

parser = test.create_default_argparser()
parser.add_argument("--size", type=int, default=48)
options = parser.parse_args()

device, kernel = test.init_xrt_load_kernel(options)
instructions = read_insts(options.instr)
values = np.random.default_rng(0).integers(-(2**31), 2**31, options.size, np.int32)

code = pyxrt.bo(device, instructions.nbytes, pyxrt.bo.cacheable, kernel.group_id(1))
source = pyxrt.bo(device, values.nbytes, pyxrt.bo.host_only, kernel.group_id(3))
result = pyxrt.bo(device, values.nbytes, pyxrt.bo.host_only, kernel.group_id(4))
for buffer, content in ((code, instructions), (source, values)):
    buffer.write(content, 0)
    buffer.sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)

for _ in range(options.iters):
    state = kernel(3, code, len(instructions), source, result).wait()
    if state != pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED:
        raise SystemExit(f"the command ended as {state.name}")

result.sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE)
np.testing.assert_array_equal(result.read(values.nbytes, 0).view(np.int32), values + 1)
print("PASS")
