"""`python -m rulewise` is the command line."""

import sys

from rulewise.cli import main

if __name__ == "__main__":
    sys.exit(main())
