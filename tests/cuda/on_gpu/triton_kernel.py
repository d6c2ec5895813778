"""A kernel for torch_launches.py, which must run where Triton is missing too."""

import triton
import triton.language as tl


@triton.jit
def double(x, BLOCK: tl.constexpr):
    at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))
