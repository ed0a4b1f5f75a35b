#!/usr/bin/env python3
"""Gridloom against the fastest GPU peer that gets each model right, side by side.

    race.py GRIDLOOM CASE_DIR... [--each RATIO] [--mean RATIO] [--peers A,B]

Checks Gridloom's result, then times it and the best peer in turn, three processes each, and prints
the ratio of their median times. Fails if a ratio is under --each or their geometric mean under --mean.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from judge import fault
from peers import measure_in_child


def our_ms(binary: str, case: Path) -> float:
    words = [binary, "bench", str(case / "model.onnx"), "--input", str(case / "inputs.npz"), "--json"]
    return float(json.loads(subprocess.run(words, capture_output=True, text=True, check=True).stdout)["median_ms"])


def race(binary: str, case: Path, peers: list[str]) -> float | None:
    if problem := fault(binary, case, []):
        print(f"{case.name}: {problem}")
        return 0
    first = {peer: measure_in_child(case, peer).get("median_ms", 0.0) for peer in peers}
    best = min((peer for peer in peers if first[peer]), key=first.__getitem__, default=None)
    if best is None:
        print(f"{case.name}: {our_ms(binary, case):.2f} ms, and no peer runs it")
        return None
    ours, theirs = [our_ms(binary, case)], [first[best]]
    for _ in range(2):
        theirs.append(measure_in_child(case, best)["median_ms"])
        ours.append(our_ms(binary, case))
    our_median, their_median = statistics.median(ours), float(statistics.median(theirs))
    ratio = their_median / our_median
    print(f"{case.name}: {our_median:.2f} ms, {best} {their_median:.2f} ms, {ratio:.2f}x", flush=True)
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--each", type=float, default=0)
    parser.add_argument("--mean", type=float, default=0)
    parser.add_argument("--peers", default="ort-webgpu,ncnn-vulkan,tinygrad-webgpu,iree-vulkan")
    options = parser.parse_args()
    results = [race(options.binary, case.resolve(), options.peers.split(",")) for case in options.cases]
    ratios = [ratio for ratio in results if ratio is not None]
    mean = statistics.geometric_mean(ratios) if ratios and all(ratios) else 0
    worst = min(ratios, default=0)
    print(f"worst {worst:.2f}x, geometric mean {mean:.2f}x, over {len(ratios)} models")
    sys.exit(not (worst > 0 and worst >= options.each and mean >= options.mean))
