"""The IRON API. Under `xsched npu build` and `xsched npu python`, this is `import aie`."""
