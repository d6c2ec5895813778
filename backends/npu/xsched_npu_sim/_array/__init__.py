"""A deterministic event simulation of the tiles that one design occupies."""

from xsched_npu_sim._array.partition import Partition, Stop

__all__ = ["Partition", "Stop"]
