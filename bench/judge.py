#!/usr/bin/env python3
"""Run cases through `gridloom run` and compare with their expected.npz, sharing no code with it.

    judge.py GRIDLOOM CASE_DIR... [-- FLAGS FOR `gridloom run`]

Integers and booleans must be equal. Floats must have NaN and infinity in the same places and
agree to 1e-3 (f16: 1e-2), relative to the element or to a typical element of its tensor, or to 1e-6.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def difference(got: np.ndarray, want: np.ndarray) -> str | None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype}{list(got.shape)}, should be {want.dtype}{list(want.shape)}"
    if want.dtype.kind == "f":
        tolerance = 1e-2 if want.dtype == np.float16 else 1e-3
        got, want = got.astype(np.float64), want.astype(np.float64)
        sizes = np.abs(want[np.isfinite(want) & (want != 0)])
        typical = np.median(sizes) if sizes.size else 1e-3
        wrong = ~np.isclose(got, want, rtol=tolerance, atol=max(tolerance * typical, 1e-6), equal_nan=True)
    else:
        wrong = got != want
    if wrong.any():
        return f"has {wrong.sum()} of {wrong.size} wrong, first {got[wrong][0]} for {want[wrong][0]}"
    return None


def fault(binary: str, case: Path, flags: list[str]) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.npz"
        done = subprocess.run(
            [
                "timeout",
                "300",
                binary,
                "run",
                case / "model.onnx",
                "--input",
                case / "inputs.npz",
                "--output",
                out,
                *flags,
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            return f"exit status {done.returncode}: {' '.join(done.stderr.split())[:200]}"
        got = np.load(out)
        for name, want in np.load(case / "expected.npz").items():
            if problem := difference(got[name], want) if name in got else "is missing":
                return f"{name} {problem}"
    return None


if __name__ == "__main__":
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    if split < 2:
        sys.exit(__doc__)
    cases, failed = [Path(word) for word in words[1:split]], 0
    for case in cases:
        if problem := fault(words[0], case, words[split + 1 :]):
            failed += 1
            print(f"{case.name}: {problem}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    sys.exit(bool(failed))
