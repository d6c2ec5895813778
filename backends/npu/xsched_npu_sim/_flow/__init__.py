"""Stand-ins for the tools that mlir-aie's Makefiles run, so that those work unchanged."""
