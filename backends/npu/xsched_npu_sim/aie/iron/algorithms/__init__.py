"""Ready-made designs, and ready-made loops for a Worker."""

from xsched_npu_sim.aie.iron.algorithms._designs import (
    for_each,
    reduce,
    transform,
    transform_binary,
    transform_parallel,
    transform_parallel_binary,
)
from xsched_npu_sim.aie.iron.algorithms.conv_pipeline import (
    row_at_a_time,
    row_at_a_time_tiled,
    row_at_a_time_with_skip,
    sliding_3row,
)

__all__ = [
    "for_each",
    "for_each_typed",
    "reduce",
    "reduce_typed",
    "row_at_a_time",
    "row_at_a_time_tiled",
    "row_at_a_time_with_skip",
    "sliding_3row",
    "transform",
    "transform_binary",
    "transform_binary_typed",
    "transform_parallel",
    "transform_parallel_binary",
    "transform_parallel_binary_typed",
    "transform_parallel_typed",
    "transform_typed",
]

# For two weeks of June 2026, the forms that take types had names of their own.
for_each_typed = for_each
reduce_typed = reduce
transform_typed = transform
transform_binary_typed = transform_binary
transform_parallel_typed = transform_parallel
transform_parallel_binary_typed = transform_parallel_binary
