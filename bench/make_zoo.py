#!/usr/bin/env python3
"""Export the benchmark models, each with inputs and ONNX Runtime's CPU outputs.

    make_zoo.py OUT_DIR [NAME ...]

Writes OUT_DIR/NAME/{model.onnx, inputs.npz, expected.npz}.
Needs torch, timm, transformers, onnx, onnxscript and onnxruntime.
"""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
import torch
from torch import nn

Inputs: TypeAlias = dict[str, np.ndarray]

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def export(
    module: nn.Module, inputs: Inputs, path: Path, outputs: Sequence[str] = ("output",), **options: Any
) -> Inputs:
    arguments = tuple(torch.from_numpy(value) for value in inputs.values())
    torch.onnx.export(
        module.eval(),
        arguments,
        str(path),
        input_names=list(inputs),
        output_names=list(outputs),
        external_data=False,
        verbose=False,
        **options,
    )
    return inputs


def from_timm(name: str) -> Callable[[Path], Inputs]:
    def build(path: Path) -> Inputs:
        import timm

        return export(timm.create_model(name, pretrained=True), {"image": normal(1, 3, 224, 224)}, path)

    return build


def minilm(path: Path) -> Inputs:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    ids = rng.integers(1000, 20000, (1, 128))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def whisper_encoder(path: Path) -> Inputs:
    from transformers import WhisperModel

    class Encoder(nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder

        def forward(self, mel: torch.Tensor) -> torch.Tensor:
            return self.encoder(mel).last_hidden_state

    return export(Encoder(), {"mel": 0.3 * normal(1, 80, 3000)}, path)


def smollm2_decode(path: Path) -> Inputs:
    """One decoding step over a 64-token cache; the token count and cache length stay symbolic."""
    from transformers import AutoModelForCausalLM, DynamicCache

    class Step(nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(
                "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
            )

        def forward(
            self, input_ids: torch.Tensor, attention_mask: torch.Tensor, position_ids: torch.Tensor, *past: torch.Tensor
        ) -> tuple[torch.Tensor, ...]:
            cache = DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.model(input_ids, attention_mask, position_ids, cache, use_cache=True).logits
            return logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))

    step = Step()
    config = step.model.config
    slots = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]

    def inputs(new: int, cached: int) -> Inputs:
        return {
            "input_ids": rng.integers(100, 20000, (1, new)),
            "attention_mask": np.ones((1, cached + new), np.int64),
            "position_ids": np.arange(cached, cached + new)[None],
            **{
                f"past_key_values.{slot}": 0.5 * normal(1, config.num_key_value_heads, cached, config.head_dim)
                for slot in slots
            },
        }

    free = torch.export.Dim.DYNAMIC
    export(
        step,
        inputs(3, 8),
        path,
        ["logits", *(f"present.{slot}" for slot in slots)],
        dynamic_shapes=({1: free}, {1: free}, {1: free}, tuple({2: free} for _ in slots)),
    )
    return inputs(1, 64)


def upscaler(path: Path) -> Inputs:
    """A 2x sub-pixel upscaler of the size that a game runs each frame; seeded random weights."""
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 12, 3, padding=1),
        nn.PixelShuffle(2),
        nn.Sigmoid(),
    )
    return export(net, {"frame": rng.random((1, 3, 270, 480), dtype=np.float32)}, path)


def tiny_mlp(path: Path) -> Inputs:
    """Almost no arithmetic, so its time is the cost of a call; seeded random weights."""
    torch.manual_seed(0)
    layers = [layer for _ in range(8) for layer in (nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU())]
    return export(nn.Sequential(*layers), {"x": normal(1, 64)}, path)


MODELS: dict[str, Callable[[Path], Inputs]] = {
    "tiny_mlp": tiny_mlp,
    "mobilenetv3": from_timm("mobilenetv3_small_100.lamb_in1k"),
    "resnet18": from_timm("resnet18.a1_in1k"),
    "resnet50": from_timm("resnet50.a1_in1k"),
    "upscaler": upscaler,
    "minilm": minilm,
    "whisper_encoder": whisper_encoder,
    "smollm2_decode": smollm2_decode,
}


def write_case(folder: Path, build: Callable[[Path], Inputs]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    inputs = build(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "expected.npz", **dict(zip(names, session.run(None, inputs), strict=True)))
    print("wrote", folder, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or MODELS:
        write_case(Path(sys.argv[1]) / name, MODELS[name])
