#!/usr/bin/env python3
"""Exports SmolLM2-135M in f32, f16 and int4, each with the text that ONNX Runtime on the CPU generates from it.

    make_decoders.py OUT_DIR [f32] [f16] [int4]

Each OUT_DIR/NAME is a case of one decoding step after the prompt, with greedy.npz for `cargo bench --bench decode`.
One that is there already is left alone.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from cases import Arrays, finish_case
from onnx import numpy_helper
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers import AutoTokenizer
from zoo import SMOLLM2, smollm2_decode

REQUEST = (
    "Write a long story about a lighthouse keeper who finds a map in a bottle. Describe the island, the weather and "
    "the voyage, and say what is found at the end."
)
TOKENS = 200


def export_floats(path: Path, dtype: torch.dtype = torch.float32) -> None:
    smollm2_decode(False, dtype).save(path)


def export_int4(path: Path) -> None:
    """Blocks of 32 weights, in the matrix products and in the embedding."""
    export_floats(path)
    model = onnx.load(path)
    # The quantiser takes only constants, and the last product reads the embedding through a Transpose.
    weights = {weight.name: weight for weight in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == "Transpose" and node.input[0] in weights]:
        transposed = numpy_helper.to_array(weights[node.input[0]]).T
        model.graph.initializer.append(numpy_helper.from_array(transposed, node.output[0]))
        model.graph.node.remove(node)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    onnx.save(quantizer.model.model, path)


EXPORTS: dict[str, Callable[[Path], object]] = {
    "f32": export_floats,
    "f16": lambda path: export_floats(path, torch.float16),
    "int4": export_int4,
}


def generate(folder: Path, prompt: list[int]) -> Arrays:
    """Writes greedy.npz, and returns the inputs of the first step after the prompt."""
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    cache: Arrays = {
        past.name: np.zeros((*past.shape[:2], 0, past.shape[3]), np.float16 if "16" in past.type else np.float32)
        for past in session.get_inputs()[3:]
    }
    text, cached, first_step = list(prompt), 0, {}
    for step in range(TOKENS):
        inputs = {
            "input_ids": np.array([text[cached:]], np.int64),
            "attention_mask": np.ones((1, len(text)), np.int64),
            "position_ids": np.arange(cached, len(text), dtype=np.int64)[None],
            **cache,
        }
        if step == 1:
            first_step = inputs
        logits, *present = session.run(None, inputs)
        cache, cached = dict(zip(cache, present, strict=True)), len(text)
        text.append(int(logits[0, -1].argmax()))
    np.savez(folder / "greedy.npz", prompt=np.array(prompt, np.int64), tokens=np.array(text[len(prompt) :], np.int64))
    return first_step


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(EXPORTS):
        sys.exit(__doc__)
    chat = [{"role": "user", "content": REQUEST}]
    prompt = AutoTokenizer.from_pretrained(SMOLLM2).apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    for name in sys.argv[2:] or EXPORTS:
        folder = Path(sys.argv[1]) / name
        if (folder / "expected.npz").exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        EXPORTS[name](folder / "model.onnx")
        finish_case(folder, generate(folder, prompt))
        print("wrote", folder, flush=True)
