#!/usr/bin/env python3
"""Times each family of operators beside ONNX Runtime WebGPU, at four sizes, and checks the results.

A family fails if Gridloom is wrong or slower at any size, if a unit of work takes over twice as long at a large size
as at the medium one, or if a symbolic size takes over 1.2 times as long as a pinned one. A family that fails on time
is measured again, and both engines keep their best medians. Times in brackets are not held against Gridloom, since
ONNX Runtime has no WebGPU kernel there and runs native code on the CPU.
"""

import math
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from cases import finish_case
from families import FAMILIES, Family
from ours import Gridloom, parse, parser_for
from peers import Engine, check, median_ms, ort_cpu, ort_webgpu

MOST_GROWTH = 2.0
MOST_SYMBOLIC = 1.2
MEASURE_S = 0.1


@dataclass
class Entry:
    """A family at one size, and the best medians so far."""

    case: Path
    size: int
    our_ms: float = math.inf
    their_ms: float = math.inf
    peer: Engine | None = None
    peer_on_cpu: bool = False

    def load_peer(self) -> None:
        inputs = dict(np.load(self.case / "inputs.npz"))
        try:
            self.peer = ort_webgpu(self.case / "model.onnx", inputs, self.case, cpu_fallback=False)
        except Exception as refusal:
            if "fallback to CPU" not in str(refusal):
                raise
            self.peer, self.peer_on_cpu = ort_cpu(self.case / "model.onnx", inputs, self.case), True
        try:
            check(self.peer.run(), self.case)
        except Exception:
            self.peer = None

    def measure(self, gridloom: Gridloom) -> None:
        if self.peer:
            self.their_ms = min(self.their_ms, median_ms(self.peer.run, MEASURE_S))
        runs = 51 if self.size < 16 else 9
        self.our_ms = min(self.our_ms, gridloom.bench(self.case, "--runs", str(runs))["median_ms"])

    def __str__(self) -> str:
        theirs = "fails" if not self.peer else f"({self.their_ms:.2f})" if self.peer_on_cpu else f"{self.their_ms:.2f}"
        return f"{self.our_ms:.2f} / {theirs}"


def write_entries(name: str, family: Family, folder: Path) -> dict[str, Entry]:
    entries = {}
    for label, size in {**family.sizes(), "symbolic": family.large}.items():
        model, inputs = family.model(size, symbolic=label == "symbolic")
        if label == "symbolic" and model == family.model(size, symbolic=False)[0]:
            continue
        case = folder / f"{name}-{label}"
        case.mkdir(parents=True, exist_ok=True)
        onnx.save(model, case / "model.onnx")
        finish_case(case, inputs)
        entries[label] = Entry(case, size)
    return entries


def shortfalls(family: Family, entries: dict[str, Entry]) -> dict[str, list[Entry]]:
    """Each complaint, with the entries whose times it rests on."""
    found = {}
    for label, entry in entries.items():
        if not entry.peer_on_cpu and entry.our_ms > entry.their_ms:
            found[f"slower at {label}"] = [entry]
    medium, large = entries["medium"], entries["large"]
    for label in ("large", "odd"):
        growth = entries[label].our_ms / medium.our_ms / (entries[label].size / medium.size) ** family.power
        if growth > MOST_GROWTH:
            found[f"{label} grows {growth:.1f}x its work"] = [medium, entries[label]]
    if (symbolic := entries.get("symbolic")) and symbolic.our_ms > MOST_SYMBOLIC * large.our_ms:
        found[f"symbolic {symbolic.our_ms / large.our_ms:.2f}x"] = [large, symbolic]
    return found


def run_family(gridloom: Gridloom, name: str, folder: Path, tries: int) -> bool:
    """Prints the family's row, and says whether it passed."""
    family = FAMILIES[name]
    entries = write_entries(name, family, folder)
    for label, entry in entries.items():
        if problem := gridloom.fault(entry.case):
            print(f"| {name} | | | | | | {label}: {problem} |", flush=True)
            return False
        if label != "symbolic":
            entry.load_peer()
        entry.measure(gridloom)
    for _ in range(tries - 1):
        for entry in {entry.case: entry for group in shortfalls(family, entries).values() for entry in group}.values():
            entry.measure(gridloom)
    complaints = shortfalls(family, entries)
    times = " | ".join(f"{entries[label]!s:>17}" for label in family.sizes())
    symbolic = f"{entries['symbolic'].our_ms:.2f}" if "symbolic" in entries else ""
    print(f"| {name:<19} | {times} | {symbolic:>8} | {', '.join(complaints)} |", flush=True)
    return not complaints


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the families' names")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the cases in this folder")
    parser.add_argument("--tries", type=int, default=3, help="how often a failing time is measured")
    gridloom, options = parse(parser)
    names = [name for name in FAMILIES if re.search(options.filter, name)]
    if not names:
        parser.error(f"no family matches; there are {', '.join(FAMILIES)}")
    print("Gridloom / ONNX Runtime WebGPU, in ms\n")
    print("| Family | Small | Medium | Large | Large and odd | Symbolic | Fails |\n|---|--:|--:|--:|--:|--:|---|")
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        passed = sum(run_family(gridloom, name, options.keep or Path(scratch), options.tries) for name in names)
    print(f"\n{passed} passed, {len(names) - passed} failed, in {time.perf_counter() - start:.0f} s")
    sys.exit(passed < len(names))
