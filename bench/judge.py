#!/usr/bin/env python3
"""Runs cases through `gridloom run` and compares with their expected.npz, sharing no code with it."""

import sys
from pathlib import Path

from ours import parse, parser_for

if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    gridloom, options = parse(parser)
    failed = 0
    for case in options.cases:
        if problem := gridloom.fault(case):
            failed += 1
            print(f"{case.name}: {problem}", flush=True)
    print(f"{len(options.cases) - failed} passed, {failed} failed")
    sys.exit(bool(failed))
