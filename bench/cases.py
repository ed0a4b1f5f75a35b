"""A case is a folder of model.onnx, inputs.npz and expected.npz, the outputs of ONNX Runtime on the CPU."""

from pathlib import Path
from typing import TypeAlias

import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]

# A file of this name marks a case of the zoo whose weights are random.
SEEDED = "seeded"


def finish_case(folder: Path, inputs: Arrays) -> None:
    """Writes the inputs and the expected outputs beside the folder's model."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # With more threads, its ScatterND loses some of the updates to a place that is named twice.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "expected.npz", **dict(zip(names, session.run(None, inputs), strict=True)))


def difference(got: np.ndarray, want: np.ndarray) -> str | None:
    """Integers and booleans must be equal. Floats must have NaN and infinity in the same places, and agree to 1e-3
    (f16: 1e-2), relative to the element or to a typical element of its tensor, or to 1e-6."""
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
