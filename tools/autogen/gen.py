"""Generate a shim from a header and a library. The same as `xsched autogen gen`."""

import sys

from xsched_autogen.cli import main

if __name__ == "__main__":
    sys.exit(main("gen"))
