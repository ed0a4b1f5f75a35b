#!/usr/bin/env python3
"""Gridloom against the fastest GPU peer that gets each model right, side by side.

Checks Gridloom's result, then times it and the best peer in turn, three processes each, and prints the ratio of their
median times. Fails if a ratio is under --each or their geometric mean under --mean.
"""

import statistics
import sys
from pathlib import Path

from chart import Bar, draw
from ours import Gridloom, parse, parser_for
from peers import PEERS, measure_in_child


def digits(ms: float) -> str:
    return f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}"


def race(gridloom: Gridloom, case: Path, peers: list[str]) -> Bar | None:
    """Prints the model's row. A wrong result has the ratio 0, and a model that no peer runs has none."""
    if problem := gridloom.fault(case):
        print(f"| `{case.name}` | {problem} | | | 0 | |", flush=True)
        return Bar(case.name, 0, "wrong")
    results = {peer: measure_in_child(case, peer) for peer in peers}
    first = {peer: float(result["median_ms"]) for peer, result in results.items() if "median_ms" in result}
    best = min(first, key=first.__getitem__, default=None)
    others = "; ".join(
        f"{result['peer']} {digits(first[peer])}"
        if peer in first
        else f"{peer} fails ({' '.join(result['failed'].split())[:60]})"
        for peer, result in results.items()
        if peer != best
    )
    ours = [gridloom.bench(case)["median_ms"]]
    if best is None:
        print(f"| `{case.name}` | {digits(ours[0])} | none | | | {others} |", flush=True)
        return None
    theirs = [first[best]]
    for _ in range(2):
        theirs.append(measure_in_child(case, best)["median_ms"])
        ours.append(gridloom.bench(case)["median_ms"])
    our_ms, their_ms = statistics.median(ours), statistics.median(theirs)
    peer = results[best]["peer"]
    print(
        f"| `{case.name}` | {digits(our_ms)} | {peer} | {digits(their_ms)} | {their_ms / our_ms:.2f} | {others} |",
        flush=True,
    )
    return Bar(case.name, their_ms / our_ms, f"{digits(our_ms)} ms against {digits(their_ms)} for {peer}")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--each", type=float, default=0)
    parser.add_argument("--mean", type=float, default=0)
    parser.add_argument("--peers", default="ort-webgpu,ncnn-vulkan,tinygrad-webgpu,iree-vulkan", help=", ".join(PEERS))
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios")
    gridloom, options = parse(parser)
    adapter = gridloom.bench(options.cases[0], "--runs", "1")["adapter"]
    print(f"On {adapter}\n\n| Model | Gridloom, ms | Fastest peer | ms | Ratio | Other peers, ms |")
    print("|---|--:|---|--:|--:|---|")
    bars = [bar for case in options.cases if (bar := race(gridloom, case.resolve(), options.peers.split(",")))]
    ratios = [bar.ratio for bar in bars]
    mean = statistics.geometric_mean(ratios) if ratios and all(ratios) else 0
    worst = min(ratios, default=0)
    print(f"\nworst {worst:.2f}x, geometric mean {mean:.2f}x, over {len(ratios)} models")
    if options.chart and bars:
        options.chart.write_text(draw(bars, adapter), encoding="utf-8")
    sys.exit(not (worst > 0 and worst >= options.each and mean >= options.mean))
