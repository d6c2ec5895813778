"""Merge a folder of headers into one. The same as `xsched autogen merge`."""

import sys

from xsched_autogen.cli import main

if __name__ == "__main__":
    sys.exit(main("merge"))
