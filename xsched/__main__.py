import sys

from xsched._cli.main import main

sys.exit(main())
