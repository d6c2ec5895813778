"""Make the folder of a new plugin. The same as `xsched autogen template`."""

import sys

from xsched_autogen.cli import main

if __name__ == "__main__":
    sys.exit(main("template"))
