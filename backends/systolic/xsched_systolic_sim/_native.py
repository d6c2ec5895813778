from pathlib import Path

NATIVE_FOLDER = Path(__file__).with_name("native")
"""Holds systolic.h and libsystolic.so, for C programs."""
