"""Write ONNX's node tests, of which the onnx package has only the generators, as folders for `gridloom check`.

Only the cases for inference on numeric tensors are written. all.txt lists them, and sample.txt lists the first case
that has each operator.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

OTHER_ELEMENT_TYPES = {onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128}
OTHER_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
# Text, image files, and random numbers, which no other generator would match.
OTHER_OPERATORS = ("TfIdfVectorizer", "ImageDecoder", "Random", "Bernoulli", "Multinomial")


def applies(case: Any) -> bool:
    """Whether the case is one of inference on numeric tensors."""
    graph = case.model.graph
    for value in [*graph.input, *graph.output]:
        if value.type.WhichOneof("value") != "tensor_type" or value.type.tensor_type.elem_type in OTHER_ELEMENT_TYPES:
            return False
    is_other = any(node.domain in OTHER_DOMAINS or node.op_type.startswith(OTHER_OPERATORS) for node in graph.node)
    return not is_other and "training_dropout" not in case.name


def write_tensors(folder: Path, role: str, values: list[Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, value in enumerate(values):
        tensor = value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(value))
        onnx.save_tensor(tensor, folder / f"{role}_{number}.pb")


def write_case(folder: Path, case: Any) -> None:
    for number, (inputs, outputs) in enumerate(case.data_sets):
        write_tensors(folder / f"test_data_set_{number}", "input", inputs)
        write_tensors(folder / f"test_data_set_{number}", "output", outputs)
    onnx.save_model(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    # The generators divide by zero and overflow on purpose.
    warnings.simplefilter("ignore")
    cases = sorted(filter(applies, collect_testcases(None)), key=lambda case: case.name)
    sample: dict[str, str] = {}
    for case in cases:
        write_case(folder / case.name, case)
        for node in case.model.graph.node:
            sample.setdefault(node.op_type, case.name)
    (folder / "sample.txt").write_text("".join(f"{name}\n" for name in sorted(set(sample.values()))))
    (folder / "all.txt").write_text("".join(f"{case.name}\n" for case in cases))


if __name__ == "__main__":
    main()
