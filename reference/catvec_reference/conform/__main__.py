"""`python -m catvec_reference.conform`."""

import sys

from catvec_reference.conform.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], "python -m catvec_reference.conform"))
