import sys

from xsched._cli import main

sys.exit(main())
