"""Puts an image and weights into the kernel's layouts with DataShaper, and checks the result."""

import sys

import numpy as np
from aie.utils import test
from aie.utils.ml import DataShaper
from aie.utils.xrt import execute, setup_aie

HEIGHT, WIDTH, INPUTS, OUTPUTS, SHIFT = 16, 32, 16, 24, 7
options = test.parse_args(sys.argv[1:])

random = np.random.default_rng(0)
image = random.integers(-50, 50, (INPUTS, HEIGHT, WIDTH), np.int8)
weights = random.integers(-30, 30, (OUTPUTS, INPUTS, 3, 3), np.int8)

shaper = DataShaper()
packed_image = shaper.reorder_mat(image, "YCXC8", "CYX")
packed_weights = shaper.reorder_mat(weights, "OIYXI8O8", "OIYX")
shape = (OUTPUTS, HEIGHT, WIDTH)
app = setup_aie(
    options.xclbin,
    options.instr,
    *(packed_image.shape, np.int8, packed_weights.shape, np.int8, shape, np.int8),
)
packed_result = execute(app, packed_image, packed_weights)
result = shaper.reorder_mat(packed_result, "YCXC8", "CYX", inverse=True).reshape(shape)

padded = np.pad(image.astype(np.int32), ((0, 0), (1, 1), (1, 1)))
windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
sums = np.einsum("iyxkl,oikl->oyx", windows, weights.astype(np.int32))
expected = np.clip((sums + (1 << SHIFT - 1)) >> SHIFT, -128, 127)
np.testing.assert_array_equal(result, expected)
print("PASS")
