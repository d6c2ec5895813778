from xsched_npu_sim.aie.helpers.dialects.ext.func import call, func

__all__ = ["call", "func"]
