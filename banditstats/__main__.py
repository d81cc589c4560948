"""Run the command line with `python -m banditstats`."""

import sys

from banditstats.cli import main

sys.exit(main())
