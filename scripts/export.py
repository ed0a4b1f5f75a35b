#!/usr/bin/env python3
"""Export a model from Hugging Face to ONNX, with what its example needs beside it.

pip install -r scripts/requirements.txt
python scripts/export.py resnet50    # for the example `classify`
python scripts/export.py smollm2     # for the example `chat`
"""

import argparse
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

RESNETS = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def export(
    module: nn.Module, inputs: Mapping[str, Any], path: Path, outputs: Sequence[str] = ("output",), **options: Any
) -> None:
    """Trace `module` on `inputs`, which are arrays or tensors by name, into one file."""
    torch.onnx.export(
        module.eval(),
        tuple(torch.as_tensor(value) for value in inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=list(outputs),
        external_data=False,
        verbose=False,
        **options,
    )


def export_classifier(name: str, path: Path) -> None:
    """One of timm's ImageNet classifiers, for one picture of 224x224."""
    import timm

    export(timm.create_model(name, pretrained=True), {"image": torch.zeros(1, 3, 224, 224)}, path)


class DecodeStep(nn.Module):  # type: ignore[misc, unused-ignore]
    """A causal language model whose cache is plain tensors: each layer's keys and then its values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, position_ids: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask, position_ids, cache, use_cache=True).logits
        return logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))


def decoder_inputs(model: Any, new: int, cached: int) -> dict[str, torch.Tensor]:
    """Random inputs for a `DecodeStep`."""
    config = model.config
    slots = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    past = (1, config.num_key_value_heads, cached, config.head_dim)
    return {
        "input_ids": torch.randint(config.vocab_size, (1, new)),
        "attention_mask": torch.ones(1, cached + new, dtype=torch.int64),
        "position_ids": torch.arange(cached, cached + new)[None],
        **{f"past_key_values.{slot}": 0.5 * torch.randn(past, dtype=model.dtype) for slot in slots},
    }


def export_decoder(model: Any, path: Path) -> None:
    """One step of decoding, for any number of new tokens after a cache of any length."""
    # The tracer would take a size of 0 or 1 to be fixed.
    inputs = decoder_inputs(model, new=3, cached=8)
    present = [name.replace("past_key_values", "present") for name in list(inputs)[3:]]
    free = torch.export.Dim.DYNAMIC
    sizes = ({1: free}, {1: free}, {1: free}, tuple({2: free} for _ in present))
    export(DecodeStep(model), inputs, path, ["logits", *present], dynamic_shapes=sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=[*RESNETS, "smollm2"])
    parser.add_argument("folder", nargs="?", type=Path, help="where to write it; by default models/MODEL")
    args = parser.parse_args()
    folder = args.folder or Path("models", args.model)
    folder.mkdir(parents=True, exist_ok=True)
    if args.model in RESNETS:
        from timm.data import ImageNetInfo

        export_classifier(RESNETS[args.model], folder / "model.onnx")
        (folder / "labels.txt").write_text("\n".join(ImageNetInfo().label_descriptions()) + "\n", encoding="utf-8")
    else:
        from huggingface_hub import hf_hub_download
        from transformers import AutoModelForCausalLM

        export_decoder(AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32), folder / "model.onnx")
        shutil.copyfile(hf_hub_download(SMOLLM2, "tokenizer.json"), folder / "tokenizer.json")
    print("Wrote", folder)


if __name__ == "__main__":
    main()
