"""Train the demo's 2x upscaler, export it to ONNX and score it against bicubic interpolation.

The pictures are public-domain and CC0 samples that ship inside the scikit-image wheel, so nothing is
downloaded. README.md, beside this file, credits them and lists the packages to install.
"""

import argparse
import importlib.resources
import time
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw, ImageOps

HERE = Path(__file__).resolve().parent

TRAINING_PHOTOS = ("astronaut.png", "brick.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "text.png")
HELD_OUT_PHOTOS = ("camera.png", "chelsea.png", "coffee.png", "rocket.jpg")
DEMO_PHOTO, DEMO_CROP = "coffee.png", (170, 70, 426, 326)

# Training on two filters keeps the model from learning to invert only one of them.
SHRINK_FILTERS = (Image.Resampling.BICUBIC, Image.Resampling.BOX)

CHANNELS = 24
HIDDEN_LAYERS = 3
COLLAGES = 60
PATCH = 32
BATCH = 8
LEARNING_RATE = 3e-3

# These keep activations near unit scale while training. The export folds them into the weights.
INPUT_GAIN = 4.0
DETAIL_GAIN = 0.1

Pixels: TypeAlias = NDArray[np.float32]
"""An RGB picture as [3, height, width], in 0..1."""

Pair: TypeAlias = tuple[Pixels, Pixels]
"""A half-size picture and its original."""


def load_photo(name: str) -> Image.Image:
    with (importlib.resources.files("skimage") / "data" / name).open("rb") as file:
        return Image.open(file).convert("RGB")


def to_pixels(picture: Image.Image) -> Pixels:
    return np.ascontiguousarray(np.asarray(picture).transpose(2, 0, 1) / 255, dtype=np.float32)


def crop_to_even(picture: Image.Image) -> Image.Image:
    return picture.crop((0, 0, picture.width // 2 * 2, picture.height // 2 * 2))


def halve(picture: Image.Image, shrink: Image.Resampling) -> Image.Image:
    return picture.resize((picture.width // 2, picture.height // 2), shrink)


def collage(photos: list[Image.Image], rng: np.random.Generator) -> Image.Image:
    """Pile up shapes cut from recoloured photographs, for edges of more angles and colours than the photos have."""
    side, supersampling = 256, 3
    canvas_side = side * supersampling
    canvas = Image.new("RGB", (canvas_side, canvas_side), "gray")
    for size in np.geomspace(canvas_side, 16, 250).astype(int).tolist():
        photo = photos[rng.integers(len(photos))]
        span = min(size // 2, *photo.size)
        left, top = (int(rng.integers(extent - span + 1)) for extent in photo.size)
        texture = photo.crop((left, top, left + span, top + span)).convert("L")
        base = rng.uniform(0, 255) + rng.normal(0, rng.uniform(0, 70), 3)
        contrast = rng.uniform(0, 110) * rng.choice((0, 1, 1))
        dark, light = (tuple(np.clip(base + offset, 0, 255).astype(int).tolist()) for offset in (-contrast, contrast))
        fill = ImageOps.colorize(texture, dark, light).resize((size, size), Image.Resampling.BICUBIC)

        mask = Image.new("L", (size, size))
        draw = ImageDraw.Draw(mask)
        corners = rng.uniform(0, size, 8).tolist()
        stroke = int(rng.integers(2, 10))
        match rng.integers(5):
            case 0:
                draw.ellipse((0, 0, size - 1, (size - 1) * rng.uniform(0.3, 1)), fill=255)
            case 1:
                draw.ellipse((0, 0, size - 1, size - 1), outline=255, width=stroke)
            case 2:
                draw.rectangle((0, 0, size * rng.uniform(0.05, 1), size * rng.uniform(0.05, 1)), fill=255)
            case 3:
                draw.line(corners[:4], fill=255, width=stroke)
            case _:
                draw.polygon(corners, fill=255)
        x, y = rng.integers(-size // 2, canvas_side - size // 2, 2).tolist()
        canvas.paste(fill, (x, y), mask)
    return canvas.resize((side, side), Image.Resampling.BICUBIC)


def make_pairs(pictures: list[Image.Image]) -> list[Pair]:
    originals = [crop_to_even(picture) for picture in pictures]
    return [
        (to_pixels(halve(picture, shrink)), to_pixels(picture)) for picture in originals for shrink in SHRINK_FILTERS
    ]


def training_sets(rng: np.random.Generator) -> list[list[Pair]]:
    """Return the photographs at several scales and the collages. Batches draw equally on both."""
    photos = [load_photo(name) for name in TRAINING_PHOTOS]
    # The astronaut is the only everyday colour scene, so it gets as many entries as the textures together.
    scaled = [ImageOps.scale(photos[0], scale, Image.Resampling.LANCZOS) for scale in np.linspace(0.5, 1, 10).tolist()]
    scaled += [ImageOps.scale(photo, scale, Image.Resampling.LANCZOS) for photo in photos[1:] for scale in (0.7, 1.0)]
    return [make_pairs(scaled), make_pairs([collage(photos, rng) for _ in range(COLLAGES)])]


def random_patch(pairs: list[Pair], rng: np.random.Generator) -> Pair:
    """Cut matching patches from a random pair, then flip, transpose and shuffle the channels of both alike."""
    small, large = pairs[rng.integers(len(pairs))]
    y, x = (int(rng.integers(extent - PATCH + 1)) for extent in small.shape[1:])
    channels = rng.permutation(3)
    step_y, step_x, transpose = rng.choice((-1, 1), 3).tolist()

    def cut(pixels: Pixels, scale: int) -> Pixels:
        patch = pixels[channels, y * scale : (y + PATCH) * scale, x * scale : (x + PATCH) * scale]
        patch = patch[:, ::step_y, ::step_x]
        return patch.transpose(0, 2, 1) if transpose < 0 else patch

    return cut(small, 1), cut(large, 2)


def bicubic_kernel() -> torch.Tensor:
    """Return the [12, 3, 5, 5] weights that give Catmull-Rom interpolation when a pixel shuffle follows."""
    before = torch.tensor([-3.0, 29.0, 111.0, -9.0, 0.0]) / 128
    phases = torch.stack([before, before.flip(0)])
    return torch.einsum("oi,py,qx->opqiyx", torch.eye(3), phases, phases).reshape(12, 3, 5, 5)


class Upscaler(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A linear 5x5 interpolator plus a small network that adds detail, both at the input's resolution.

    The two layers that read the picture repeat its edge pixels, so a border never looks like a step to black.
    Hidden layers pad with zeros; training patches are small enough that they learn to allow for it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.skip = torch.nn.Conv2d(3, 12, 5, bias=False)
        self.head = torch.nn.Conv2d(3, CHANNELS, 3)
        self.hidden = torch.nn.ModuleList(
            torch.nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(HIDDEN_LAYERS)
        )
        self.activations = torch.nn.ModuleList(torch.nn.PReLU(CHANNELS) for _ in range(HIDDEN_LAYERS + 1))
        self.tail = torch.nn.Conv2d(CHANNELS, 12, 3, padding=1)
        # Start as exactly bicubic, with hidden layers close to the identity.
        with torch.no_grad():
            self.skip.weight.copy_(bicubic_kernel())
            self.head.weight -= 0.9 * self.head.weight.mean((2, 3), keepdim=True)
            self.head.bias.zero_()
            for layer in self.hidden:
                layer.weight[:, :, 1, 1] += torch.eye(CHANNELS)
                layer.bias.zero_()
            self.tail.weight.zero_()
            self.tail.bias.zero_()

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = F.pad((image - 0.5) * INPUT_GAIN, (1, 1, 1, 1), mode="replicate")
        for layer, activation in zip([self.head, *self.hidden], self.activations, strict=True):
            features = activation(layer(features))
        smooth = self.skip(F.pad(image, (2, 2, 2, 2), mode="replicate"))
        return F.pixel_shuffle(smooth + DETAIL_GAIN * self.tail(features), 2)


def train(steps: int, seed: int) -> Upscaler:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    sets = training_sets(rng)
    model = Upscaler()
    model.to(memory_format=torch.channels_last)
    detail = [parameter for name, parameter in model.named_parameters() if not name.startswith("skip")]
    optimizer = torch.optim.Adam([{"params": detail}, {"params": [model.skip.weight]}], betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        [LEARNING_RATE, LEARNING_RATE / 50],
        total_steps=steps,
        pct_start=0.03,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    start, losses = time.monotonic(), []
    for step in range(1, steps + 1):
        patches = [random_patch(sets[index % len(sets)], rng) for index in range(BATCH)]
        small, large = (torch.from_numpy(np.stack(side)) for side in zip(*patches, strict=True))
        error = model(small.contiguous(memory_format=torch.channels_last)) - large
        # Per-patch RMSE tracks PSNR without letting the busiest patches drown out the rest.
        loss = (error.square().mean((1, 2, 3)) + 1e-6).sqrt().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 1000 == 0:
            print(f"step {step:6}  RMSE {np.mean(losses[-1000:]):.5f}  {time.monotonic() - start:4.0f} s", flush=True)
    return model


def export(model: Upscaler, path: Path) -> None:
    """Write the graph node by node, which keeps it minimal and free of an exporter's source-path metadata."""
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def node(op: str, name: str, inputs: list[str | torch.Tensor], **attributes: int | str | list[int]) -> str:
        names = [value if isinstance(value, str) else f"{name}.{index}" for index, value in enumerate(inputs)]
        for value, value_name in zip(inputs, names, strict=True):
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(value.detach().contiguous().numpy(), value_name))
        nodes.append(helper.make_node(op, names, [name], name))
        nodes[-1].attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        return name

    def conv(name: str, source: str, *weights: torch.Tensor, pad: int) -> str:
        return node("Conv", name, [source, *weights], kernel_shape=list(weights[0].shape[2:]), pads=[pad] * 4)

    def edge_pad(name: str, width: int) -> str:
        return node("Pad", name, ["image", torch.tensor([0, 0, width, width] * 2)], mode="edge")

    slopes = [activation.weight.reshape(-1, 1, 1) for activation in model.activations]
    head_weight = model.head.weight * INPUT_GAIN
    head_bias = model.head.bias - 0.5 * head_weight.sum((1, 2, 3))
    features = conv("head", edge_pad("head_pad", 1), head_weight, head_bias, pad=0)
    features = node("PRelu", "head_prelu", [features, slopes[0]])
    for index, layer in enumerate(model.hidden, 1):
        features = conv(f"hidden{index}", features, layer.weight, layer.bias, pad=1)
        features = node("PRelu", f"hidden{index}_prelu", [features, slopes[index]])
    detail = conv("tail", features, model.tail.weight * DETAIL_GAIN, model.tail.bias * DETAIL_GAIN, pad=1)
    smooth = conv("skip", edge_pad("skip_pad", 2), model.skip.weight, pad=0)
    clipped = node("Clip", "clip", [node("Add", "sum", [smooth, detail]), torch.tensor(0.0), torch.tensor(1.0)])
    node("DepthToSpace", "upscaled", [clipped], blocksize=2, mode="CRD")

    graph = helper.make_graph(
        nodes,
        "upscaler",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, "height", "width"])],
        [helper.make_tensor_value_info("upscaled", TensorProto.FLOAT, [1, 3, "2*height", "2*width"])],
        constants,
    )
    proto = helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)], producer_name="gridloom"
    )
    onnx.checker.check_model(proto, full_check=True)
    onnx.save(proto, path)

    session = open_session(path)
    for height, width in ((1, 1), (2, 7), (33, 20)):
        image = torch.rand(1, 3, height, width)
        (actual,) = session.run(None, {"image": image.numpy()})
        np.testing.assert_allclose(actual, model(image).clamp(0, 1).detach().numpy(), atol=1e-4)


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def psnr(actual: Pixels, expected: Pixels) -> float:
    """Return the PSNR in dB over all RGB samples, borders included, after rounding to 8 bits."""
    return float(-10 * np.log10(np.mean(np.square(np.round(actual * 255) / 255 - expected))))


def evaluate(path: Path) -> None:
    session = open_session(path)
    pictures = {name: crop_to_even(load_photo(name)) for name in HELD_OUT_PHOTOS}
    pictures["picture.png"] = load_photo(DEMO_PHOTO).crop(DEMO_CROP)
    print(f"{'picture':12} {'halved by':9} {'bicubic':>8} {'model':>8} {'gain':>6}")
    for shrink in SHRINK_FILTERS:
        for name, original in pictures.items():
            small, expected = halve(original, shrink), to_pixels(original)
            baseline = psnr(to_pixels(small.resize(original.size, Image.Resampling.BICUBIC)), expected)
            (upscaled,) = session.run(None, {"image": to_pixels(small)[None]})
            score = psnr(upscaled[0], expected)
            print(f"{name:12} {shrink.name.lower():9} {baseline:8.2f} {score:8.2f} {score - baseline:+6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=HERE / "upscaler.onnx", help="the ONNX file to write and score")
    parser.add_argument("--steps", type=int, default=30_000, help="training steps (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")
    parser.add_argument("--evaluate", action="store_true", help="score the existing model without training")
    args = parser.parse_args()
    if args.steps < 100:
        parser.error("--steps must be at least 100")

    if not args.evaluate:
        # One thread fixes the order of floating-point sums, so a seed repeats on the same CPU and packages.
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        export(train(args.steps, args.seed), args.model)
        load_photo(DEMO_PHOTO).crop(DEMO_CROP).save(args.model.with_name("picture.png"), optimize=True)
    evaluate(args.model)


if __name__ == "__main__":
    main()
