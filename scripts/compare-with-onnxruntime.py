#!/usr/bin/env python3
"""Compare the reference evaluator's results for random graphs with ONNX Runtime's on the CPU.

The device and the evaluator share the importer, so only another engine can show a fault in that.
docs/correctness.md says how to write the graphs. Needs `pip install onnx onnxruntime`.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime


def read_tensors(folder: Path, role: str) -> dict[str, Any]:
    count = len(list(folder.glob(f"{role}_*.pb")))
    tensors = (onnx.load_tensor(str(folder / f"{role}_{position}.pb")) for position in range(count))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def difference(theirs: Any, ours: Any, tolerance: float) -> str | None:
    if (theirs.dtype, theirs.shape) != (ours.dtype, ours.shape):
        return f"it is {theirs.dtype}{list(theirs.shape)} there, and {ours.dtype}{list(ours.shape)} here"
    wrong = np.flatnonzero(~np.isclose(theirs.astype(float), ours.astype(float), 0, tolerance, equal_nan=True))
    if wrong.size == 0:
        return None
    first = wrong[0]
    return f"element {first} is {theirs.flat[first]} there, and {ours.flat[first]} ± {tolerance:.2g} here"


def compare(case: Path) -> tuple[str, str]:
    """The outcome, and its reason. ONNX Runtime lacks some types of some operators, and refuses some empty tensors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    tolerances = json.loads((case / "data.json").read_text())["atols"]
    data_sets = sorted(case.glob("test_data_set_*"))
    try:
        session = onnxruntime.InferenceSession(str(case / "model.onnx"), options, ["CPUExecutionProvider"])
        runs = [session.run(None, read_tensors(data, "input")) for data in data_sets]
    except Exception as error:  # Its errors have no base class of their own.
        return "refused", " ".join(str(error).split())
    for data, results in zip(data_sets, runs, strict=True):
        expected = read_tensors(data, "output").items()
        for theirs, (name, ours), tolerance in zip(results, expected, tolerances, strict=True):
            if reason := difference(theirs, ours, tolerance):
                return "differ", f"{data.name}, {name}: {reason}"
    return "agree", ""


def compare_all(cases: list[Path]) -> Iterator[tuple[str, str]]:
    """The same for each case, in another process, since some empty tensors crash ONNX Runtime."""
    pool = ProcessPoolExecutor(1)
    for case in cases:
        try:
            yield pool.submit(compare, case).result()
        except BrokenProcessPool:
            pool = ProcessPoolExecutor(1)
            yield "refused", "it crashed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a test folder for each graph")
    parser.add_argument("--verbose", action="store_true", help="also say why ONNX Runtime refuses a graph")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    cases = sorted(arguments.folder.iterdir())
    for case, (outcome, reason) in zip(cases, compare_all(cases), strict=True):
        counts[outcome] += 1
        if outcome == "differ" or (outcome == "refused" and arguments.verbose):
            print(f"{case.name}: {outcome}: {reason}", flush=True)
    print(f"{counts['agree']} agree, {counts['differ']} differ, and ONNX Runtime refuses {counts['refused']}")
    return int(counts["differ"] > 0 or counts["agree"] == 0)


if __name__ == "__main__":
    sys.exit(main())
