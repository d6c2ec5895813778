"""Kernels that add a product to C. Each has `zero`, the kernel that clears C first."""

from __future__ import annotations

from typing import Any

import numpy as np

from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim._library.matrices import (
    BLOCK_FLOAT_SHAPE,
    MAC_SHAPES,
    NO_BLOCKS,
    Matmul,
    matvec,
)
from xsched_npu_sim.aie.iron.dtype import dtype_to_str
from xsched_npu_sim.aie.iron.kernel import Kernel
from xsched_npu_sim.aie.iron.kernels._shipped import Shipped, array, on_the_cascade, one_of
from xsched_npu_sim.aie.utils.hostruntime import get_current_device

_OUTPUTS = {
    "int8": ("int8", "int16", "int32"),
    "int16": ("int16", "int32"),
    "bfloat16": ("bfloat16", "float32"),
}


def _operands(m: int, k: int, n: int, source: Any, result: Any) -> tuple[list[Any], str]:
    """Return the types of A, B and C, and how a kernel's name ends for them."""
    one_of(result, _OUTPUTS[one_of(source, _OUTPUTS)])
    types = [array(m * k, source), array(k * n, source), array(m * n, result)]
    return types, f"{dtype_to_str(source)}_{dtype_to_str(result)}"


def mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int16,
    vectorized: bool = True,
    b_col_maj: bool = False,
    c_col_maj: bool = False,
    use_chess: bool = False,
    emulate_bf16_mmul_with_bfp16: bool = False,
) -> Shipped:
    """Return a product of matrices. If it is vectorized, they lie in blocks of its `mac_dims`."""
    sizes = (dim_m, dim_k, dim_n)
    types, ending = _operands(*sizes, input_dtype, output_dtype)
    generation, source = get_current_device().generation, one_of(input_dtype, _OUTPUTS)
    emulated = bool(emulate_bf16_mmul_with_bfp16) and (generation, source) == ("npu2", "bfloat16")
    mac_dims = BLOCK_FLOAT_SHAPE if emulated else MAC_SHAPES[generation][source]
    blocks, scalar = (mac_dims, "") if vectorized else (NO_BLOCKS, "scalar_")
    if any(size % block for size, block in zip(sizes, blocks, strict=True)):
        raise mistake(f"the sizes {sizes} are not multiples of the matrix instruction's {blocks}")
    product = Matmul(sizes, blocks, bool(b_col_maj), bool(c_col_maj), emulated and vectorized)
    kernel = Shipped(f"matmul_{scalar}{ending}", types, product.defined())
    kernel.mac_dims = mac_dims
    kernel.zero = Shipped(f"zero_{scalar}{dtype_to_str(output_dtype)}", types[2:])
    return kernel


def mv(
    dim_m: int = 32,
    dim_k: int = 32,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int32,
    vectorized: bool = True,
    use_chess: bool = False,
) -> Shipped:
    """Return a product of a matrix and a vector."""
    dtypes = (one_of(input_dtype, ("int16",)), one_of(output_dtype, ("int32",)))
    types, ending = _operands(dim_m, dim_k, 1, *dtypes)
    form = "vectorized" if vectorized else "scalar"
    kernel = Shipped(f"matvec_{form}_{ending}", types, matvec(dim_m, dim_k, vectorized=vectorized))
    kernel.zero = Shipped(f"zero_{form}_i32", types[2:])
    return kernel


def cascade_mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int16,
    use_chess: bool = False,
) -> Any:
    """Return a product that a chain of cores shares: `put_only`, `put_get` and last `get_only`."""
    source = one_of(input_dtype, ("int16", "bfloat16"))
    types, ending = _operands(dim_m, dim_k, dim_n, source, output_dtype)
    roles = ("get_only", "put_only", "put_get")
    names = {role.upper(): f"matmul_scalar_cascade_{role}_{ending}" for role in roles}
    names["ZERO"] = f"zero_scalar_{dtype_to_str(output_dtype)}"
    kernel = on_the_cascade(
        names["GET_ONLY"],
        types,
        **names,
        MATMUL=1,
        ROWS=dim_m,
        DEPTH=dim_k,
        COLUMNS=dim_n,
        INPUT=np.dtype(input_dtype),
        OUTPUT=np.dtype(output_dtype),
    )
    kernel.mac_dims, kernel.get_only = NO_BLOCKS, kernel
    kernel.put_only = Kernel(names["PUT_ONLY"], kernel.object_file_name, types)
    kernel.put_get = Kernel(names["PUT_GET"], kernel.object_file_name, types)
    kernel.zero = Kernel(names["ZERO"], kernel.object_file_name, types[2:])
    return kernel
