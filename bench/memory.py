#!/usr/bin/env python3
"""Compares the memory that a model takes with what its file and its graph need. Linux only.

The need is the file's weights and the largest live set of the unfused graph, run in the file's order. A model fails
if `device_bytes`, less what Winograd's convolution adds to the weights, is over 1.25 times that, or if wgpu's allocator
has handed out much more or less than `device_bytes`. It fails too if the host's anonymous memory during warm runs is
enough for a second copy of large weights. That memory includes the driver's, and on Mesa 22's lavapipe the device's.
"""

import json
import math
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from ours import Gridloom, parse, parser_for

MOST_OF_NEED = 1.25
# The allocator also counts wgpu's own buffers, and rounds each of ours up.
ALLOCATOR_SLACK = 2e6
# What the driver may keep on the host, for itself and for each pipeline.
DRIVER_BYTES, PIPELINE_BYTES = 50e6, 2e6


def need(case: Path) -> tuple[int, int]:
    """The bytes of the weights and of the largest live set. What follows from weights alone counts as neither."""
    model, inputs = onnx.load(case / "model.onnx"), dict(np.load(case / "inputs.npz"))
    graph, results = model.graph, {output.name for output in model.graph.output}
    tensors = [*graph.initializer, *(node.attribute[0].t for node in graph.node if node.op_type == "Constant")]
    weights = sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in tensors if tensor.data_type)
    # The position of the node that makes each value, and of the last that reads it.
    lives = {name: [0, 0] for name in inputs}
    for position, node in enumerate(graph.node):
        if reads := [name for name in node.input if name in lives]:
            for name in reads:
                lives[name][1] = max(lives[name][1], position)
            lives |= {
                name: [position, len(graph.node) if name in results else position] for name in node.output if name
            }

    made = [name for name in lives if name not in inputs]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in results)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    live = np.zeros(len(graph.node) + 1, np.int64)
    for name, value in [*inputs.items(), *zip(made, session.run(made, inputs), strict=True)]:
        live[lives[name][0] : lives[name][1] + 1] += value.nbytes
    return weights, int(live.max())


def winograd_bytes(gridloom: Gridloom, case: Path) -> int:
    """By how much the transformed filters are larger than the 3x3 ones."""
    text = Gridloom(gridloom.binary, gridloom.compile_flags()).call("compile", case, "--emit", "dispatch")
    filters = re.findall(r"(%\w+) = gl\.transform.* : tensor<([\dx]+)xf(\d+)>.*\n.*gl\.precompute\(\1\)", text)
    shapes = [([int(size) for size in shape.split("x")], int(bits)) for _, shape, bits in filters]
    return sum((math.prod(shape) - 9 * shape[0] * shape[1]) * bits // 8 for shape, bits in shapes)


def watch(gridloom: Gridloom, case: Path) -> tuple[dict[str, Any], list[int]]:
    """What `gridloom bench` reports, and its anonymous memory every few milliseconds."""
    samples = []
    with subprocess.Popen(
        gridloom.words("bench", case, "--json"), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
            samples += [1024 * int(kib) for kib in re.findall(r"RssAnon:\s*(\d+)", status)]
            time.sleep(0.005)
        return json.loads(process.communicate()[0]), samples


def measure(gridloom: Gridloom, case: Path) -> bool:
    """Prints the model's row, and says whether it passed."""
    (weights, live), winograd = need(case), winograd_bytes(gridloom, case)
    # The driver's compiler leaves memory behind, so its cache is filled first.
    gridloom.bench(case, "--runs", "1")
    report, samples = watch(gridloom, case)
    device, allocated = report["device_bytes"], report["allocated_bytes"] or math.nan
    # The last second or so, which is all warm runs.
    host = statistics.median(samples[-200:])
    ratio = (device - winograd) / (weights + live)
    sizes = " | ".join(f"{size / 1e6:.1f}" for size in (weights, live, device, allocated, winograd))
    print(f"| `{case.name}` | {sizes} | {ratio:.2f} | {host / 1e6:.0f} | {max(samples) / 1e6:.0f} |", flush=True)
    most_host = weights / 2 + DRIVER_BYTES + PIPELINE_BYTES * report["pipelines"]
    return not (ratio > MOST_OF_NEED or abs(allocated - device) > ALLOCATOR_SLACK or host > most_host)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    gridloom, options = parse(parser)
    print("| Model | Weights, MB | Live set | Device | Allocator | Winograd's | Of the need | Host | Host's peak |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    passed = [measure(gridloom, case) for case in options.cases]
    sys.exit(not all(passed))
