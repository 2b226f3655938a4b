"""`python -m spnmc`."""

import sys

from spnmc.cli import main

sys.exit(main())
