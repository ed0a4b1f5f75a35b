#!/usr/bin/env python3
"""Times `gridloom opt --passes canonicalize` and `iree-opt --canonicalize` on one function of many ops.

Usage: bench/ir_scaling.py GRIDLOOM [--ops N ...] [--runs N]
Each time is that of a whole process: it parses, verifies, canonicalizes, verifies again and prints.
Needs `iree-opt` on the PATH (PyPI: iree-base-compiler).
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path


def function(ops: int) -> str:
    """A chain of integer arithmetic. Of each ten ops, five stay and the others are constant, identities or dead."""
    rng = random.Random(0)
    lines = ["func.func @main(%v0: i32, %x: i32) -> i32 {"]
    for step in range(ops // 10):
        lines += [
            f"%a{step} = arith.constant {rng.randrange(2, 1000)} : i32",
            f"%b{step} = arith.muli %a{step}, %a{step} : i32",
            f"%c{step} = arith.muli %b{step}, %v{step} : i32",
            f"%zero{step} = arith.subi %x, %x : i32",
            f"%d{step} = arith.addi %c{step}, %zero{step} : i32",
            f"%dead{step} = arith.andi %d{step}, %x : i32",
            f"%e{step} = arith.xori %d{step}, %v{rng.randrange(step + 1)} : i32",
            f"%f{step} = arith.cmpi slt, %e{step}, %x : i32",
            f"%g{step} = arith.select %f{step}, %e{step}, %c{step} : i32",
            f"%v{step + 1} = arith.addi %g{step}, %x : i32",
        ]
    return "\n  ".join([*lines, f"return %v{ops // 10} : i32"]) + "\n}\n"


def median_seconds(command: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gridloom")
    parser.add_argument("--ops", type=int, nargs="+", default=[10, 100_000, 1_000_000])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print("| ops | gridloom opt | iree-opt | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "function.mlir"
        for ops in args.ops:
            path.write_text(function(ops), encoding="utf-8")
            ours = median_seconds([args.gridloom, "opt", str(path), "--passes", "canonicalize"], args.runs)
            theirs = median_seconds(["iree-opt", str(path), "--canonicalize"], args.runs)
            print(f"| {ops:,} | {ours:.3f} s | {theirs:.3f} s | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
