"""The Vulkan platform: a layer for unmodified programs, and a HwQueue for Python."""
