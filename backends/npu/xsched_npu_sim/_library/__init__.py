"""The shipped NumPy kernels, under the names and with the data layouts of mlir-aie's own."""

from xsched_npu_sim._compiler.routines import Definition
from xsched_npu_sim._library import convolutions, elementwise, images, matrices

DEFINITIONS: dict[str, Definition] = {
    name: definition
    for module in (elementwise, matrices, convolutions, images)
    for name, definition in module.KERNELS.items()
}
