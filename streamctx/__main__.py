"""`python -m streamctx`."""

import sys

from streamctx.cli import main

if __name__ == "__main__":
    sys.exit(main())
