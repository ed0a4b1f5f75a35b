#!/usr/bin/env python3
"""Times the compiler, and the way from a model's file to its first result beside ONNX Runtime WebGPU.

The compiler's time is that of a whole `gridloom compile --emit wgsl` process for the adapter, less that of `gridloom
devices`, which only loads the drivers. A first result leaves out opening the device, for both engines. Warm times are
medians of three processes, after one that fills the driver's cache. Cold ones have the caches of Mesa, NVIDIA and
Gridloom switched off. Fails if the warm first result comes later than ONNX Runtime's.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from ours import Gridloom, parse, parser_for
from peers import measure_in_child, median_ms

NO_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0", "GRIDLOOM_CACHE": "off"}


def process_ms(words: list[str]) -> float:
    return median_ms(lambda: subprocess.run(words, capture_output=True, check=True), seconds=0)


def compile_ms(gridloom: Gridloom, case: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        words = [gridloom.binary, "compile", str(case / "model.onnx"), "--emit", "wgsl", "-o", scratch]
        return process_ms(words + gridloom.compile_flags()) - process_ms([gridloom.binary, "devices"])


def first_ms(gridloom: Gridloom, case: Path) -> tuple[float, float]:
    """Ours, and ONNX Runtime's or NaN."""
    ours = gridloom.bench(case, "--runs", "1")["first_ms"]
    return ours, measure_in_child(case, "ort-webgpu", first_only=True).get("first_ms", math.nan)


def measure(gridloom: Gridloom, case: Path, cold: bool) -> bool:
    """Prints the model's row, and says whether it passed."""
    first_ms(gridloom, case)
    ours, theirs = map(statistics.median, zip(*(first_ms(gridloom, case) for _ in range(3)), strict=True))
    times = [compile_ms(gridloom, case), ours, theirs]
    if cold:
        with patch.dict(os.environ, NO_CACHES):
            times += first_ms(gridloom, case)
    print(f"| `{case.name}` | {' | '.join(f'{ms:,.0f}' for ms in times)} |", flush=True)
    return bool(ours <= theirs)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--no-cold", action="store_true", help="leave out the cold times")
    gridloom, options = parse(parser)
    print("| Model | File to WGSL, ms | First result, ms | ONNX Runtime's | Cold, ms | ONNX Runtime's |")
    print("|---|--:|--:|--:|--:|--:|")
    passed = [measure(gridloom, case.resolve(), not options.no_cold) for case in options.cases]
    sys.exit(not all(passed))
