#!/usr/bin/env python3
"""Exports each benchmark model as a case in OUT_DIR/NAME, unless it is there already."""

import argparse
from pathlib import Path

from cases import SEEDED, finish_case
from zoo import MODELS, build

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--seeded", action="store_true", help="use seeded random weights, and download nothing")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"there is no model {', '.join(unknown)}")
    for name in options.names or MODELS:
        folder = options.out_dir / name
        if (folder / "expected.npz").exists() and (folder / SEEDED).exists() == options.seeded:
            continue
        folder.mkdir(parents=True, exist_ok=True)
        for stale in ("expected.npz", SEEDED):
            (folder / stale).unlink(missing_ok=True)
        if options.seeded:
            (folder / SEEDED).touch()
        network = build(name, options.seeded)
        network.save(folder / "model.onnx")
        finish_case(folder, network.inputs)
        print("wrote", folder, flush=True)
