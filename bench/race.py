#!/usr/bin/env python3
"""Gridloom against the fastest GPU peer that gets each model right, side by side.

    race.py GRIDLOOM CASE_DIR... [--each RATIO] [--mean RATIO] [--peers A,B]

Checks Gridloom's result, then times it and the best peer in turn, three processes each, and prints
the ratio of their median times. Fails if a ratio is under --each or their geometric mean under --mean.
"""

import statistics
import sys
from pathlib import Path

from ours import Gridloom, parse, parser_for
from peers import measure_in_child


def our_ms(gridloom: Gridloom, case: Path) -> float:
    return float(gridloom.bench(case)["median_ms"])


def race(gridloom: Gridloom, case: Path, peers: list[str]) -> float | None:
    if problem := gridloom.fault(case):
        print(f"{case.name}: {problem}")
        return 0
    first = {peer: measure_in_child(case, peer).get("median_ms", 0.0) for peer in peers}
    best = min((peer for peer in peers if first[peer]), key=first.__getitem__, default=None)
    if best is None:
        print(f"{case.name}: {our_ms(gridloom, case):.2f} ms, and no peer runs it")
        return None
    ours, theirs = [our_ms(gridloom, case)], [first[best]]
    for _ in range(2):
        theirs.append(measure_in_child(case, best)["median_ms"])
        ours.append(our_ms(gridloom, case))
    our_median, their_median = statistics.median(ours), float(statistics.median(theirs))
    ratio = their_median / our_median
    print(f"{case.name}: {our_median:.2f} ms, {best} {their_median:.2f} ms, {ratio:.2f}x", flush=True)
    return ratio


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--each", type=float, default=0)
    parser.add_argument("--mean", type=float, default=0)
    parser.add_argument("--peers", default="ort-webgpu,ncnn-vulkan,tinygrad-webgpu,iree-vulkan")
    gridloom, options = parse(parser)
    results = [race(gridloom, case.resolve(), options.peers.split(",")) for case in options.cases]
    ratios = [ratio for ratio in results if ratio is not None]
    mean = statistics.geometric_mean(ratios) if ratios and all(ratios) else 0
    worst = min(ratios, default=0)
    print(f"worst {worst:.2f}x, geometric mean {mean:.2f}x, over {len(ratios)} models")
    sys.exit(not (worst > 0 and worst >= options.each and mean >= options.mean))
