#!/usr/bin/env python3
"""Runs the whole comparison: builds Gridloom, exports the models, and prints every table of docs/performance.md.

It leaves the models, report.md and the chart speed.svg in the folder --out, and fails if any part does. With --seeded
it needs no network: the weights are random, the peers are ONNX Runtime WebGPU and PyTorch, and no text is generated.
"""

import argparse
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
PARTS = ["speed", "startup", "memory", "breadth", "decode"]


def script(name: str, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, BENCH / name, *arguments]


def show(words: list[str | Path], report: list[str]) -> bool:
    """Runs a command, prints its output as it comes and adds it to the report, and says whether it succeeded."""
    with subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or []:
            print(line, end="", flush=True)
            report.append(line)
    return process.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeded", action="store_true", help="for a machine with a GPU and no network")
    parser.add_argument("--only", nargs="+", choices=PARTS, help="run these parts alone")
    parser.add_argument("--models", nargs="+", default=[], metavar="NAME", help="run these models alone")
    parser.add_argument("--peers", help="as for race.py")
    parser.add_argument("--binary", type=Path, help="use this `gridloom`, and build none")
    parser.add_argument("--out", type=Path, default=ROOT / "target/bench")
    options = parser.parse_args()
    parts = options.only or [part for part in PARTS if part != "decode" or not options.seeded]
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    zoo, decoders = out / ("seeded" if options.seeded else "zoo"), out / "decoders"

    binary = (options.binary or ROOT / "target/release/gridloom").resolve()
    if not options.binary:
        subprocess.run(["cargo", "build", "--release", "--target-dir", "target"], cwd=ROOT, check=True)
    if {"speed", "startup", "memory"} & set(parts):
        subprocess.run(script("make_zoo.py", zoo, *options.models, *["--seeded"] * options.seeded), check=True)
    if "decode" in parts:
        subprocess.run(script("make_decoders.py", decoders), check=True)

    cases = [zoo / name for name in options.models] or sorted(zoo.glob("*"))
    peers = options.peers or ("ort-webgpu,torch" if options.seeded else None)
    commands = {
        "speed": script(
            "race.py", binary, *cases, "--chart", out / "speed.svg", *(["--peers", peers] if peers else [])
        ),
        "startup": script("startup.py", binary, *cases),
        "memory": script("memory.py", binary, *cases),
        "breadth": script("breadth.py", binary),
        "decode": ["cargo", "bench", "--bench", "decode", "--", *sorted(decoders.glob("*"))],
    }
    report: list[str] = []
    failed = []
    for part in parts:
        report.append(f"\n## {part}\n\n")
        print(report[-1], end="", flush=True)
        if not show(commands[part], report):
            failed.append(part)
        (out / "report.md").write_text("".join(report).lstrip(), encoding="utf-8")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
