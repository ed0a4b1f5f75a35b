"""The benchmark models as PyTorch modules, with trained weights or, needing no network, with seeded random ones."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from cases import Arrays
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))

from export import RESNETS, DecodeStep, decoder_inputs, export, export_decoder
from export import SMOLLM2 as SMOLLM2


@dataclass
class Network:
    module: nn.Module
    inputs: Arrays
    # Writes the ONNX file, if that takes more than a plain export.
    write: Callable[[Path], object] | None = None

    def save(self, path: Path) -> None:
        if self.write:
            self.write(path)
        else:
            export(self.module, self.inputs, path)


class LastHiddenState(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.encoder(*inputs).last_hidden_state


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def from_timm(name: str) -> Callable[[bool], Network]:
    def build(seeded: bool) -> Network:
        import timm

        return Network(timm.create_model(name, pretrained=not seeded), {"image": normal(1, 3, 224, 224)})

    return build


def minilm(seeded: bool) -> Network:
    """With trained weights, the file is the published export, whose sizes are symbolic."""
    from huggingface_hub import hf_hub_download
    from transformers import BertConfig, BertModel

    ids = np.random.default_rng(0).integers(1000, 20000, (1, 128))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    if seeded:
        config = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
        return Network(LastHiddenState(BertModel(config, add_pooling_layer=False)), inputs)
    return Network(
        LastHiddenState(BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)),
        inputs,
        lambda path: shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path),
    )


def whisper_encoder(seeded: bool) -> Network:
    from transformers import WhisperConfig, WhisperModel

    # The default configuration is that of whisper-tiny.
    model = WhisperModel(WhisperConfig()) if seeded else WhisperModel.from_pretrained("openai/whisper-tiny")
    return Network(LastHiddenState(model.encoder), {"mel": 0.3 * normal(1, 80, 3000)})


def smollm2_decode(seeded: bool, dtype: torch.dtype = torch.float32) -> Network:
    """One decoding step over a cache of 64 tokens. The number of tokens and the cache's length stay symbolic."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    model = LlamaForCausalLM(config).to(dtype) if seeded else LlamaForCausalLM.from_pretrained(SMOLLM2, dtype=dtype)
    inputs = {name: tensor.numpy() for name, tensor in decoder_inputs(model, new=1, cached=64).items()}
    return Network(DecodeStep(model), inputs, lambda path: export_decoder(model, path))


def upscaler(_seeded: bool) -> Network:
    """A 2x sub-pixel upscaler of the size that a game runs each frame. Its weights are always random."""
    layers = nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 12, 3, padding=1),
        nn.PixelShuffle(2),
        nn.Sigmoid(),
    )
    return Network(layers, {"frame": np.random.default_rng(0).random((1, 3, 270, 480), dtype=np.float32)})


def tiny_mlp(_seeded: bool) -> Network:
    """Almost no arithmetic, so its time is the cost of a call. Its weights are always random."""
    layers = [layer for _ in range(8) for layer in (nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU())]
    return Network(nn.Sequential(*layers), {"x": normal(1, 64)})


MODELS: dict[str, Callable[[bool], Network]] = {
    "tiny_mlp": tiny_mlp,
    "mobilenetv3": from_timm("mobilenetv3_small_100.lamb_in1k"),
    "resnet18": from_timm(RESNETS["resnet18"]),
    "resnet50": from_timm(RESNETS["resnet50"]),
    "upscaler": upscaler,
    "minilm": minilm,
    "whisper_encoder": whisper_encoder,
    "smollm2_decode": smollm2_decode,
}


def make_lifelike(network: Network) -> None:
    """Fresh biases and scales are all zero or one, which an exporter removes, and fresh batch norms scale nothing."""
    with torch.no_grad():
        for parameter in network.module.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        if norms := [layer for layer in network.module.modules() if isinstance(layer, nn.BatchNorm2d)]:
            for norm in norms:
                norm.momentum = 1.0
            network.module.train()(*map(torch.from_numpy, network.inputs.values()))


def build(name: str, seeded: bool) -> Network:
    """The same network each time."""
    torch.manual_seed(0)
    network = MODELS[name](seeded)
    if seeded:
        make_lifelike(network)
    network.module.eval()
    return network
