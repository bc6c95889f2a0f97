"""`python -m jointbench`."""

import sys

from .cli import main

sys.exit(main())
