#!/usr/bin/env python3
"""Measures the time and the memory of `gridloom compile --emit sequencer` on ONNX graphs of very many nodes.

Usage: bench/graph_scaling.py GRIDLOOM [--nodes N ...] [--graphs NAME ...]
Each figure is that of a whole process, which loads, compiles and prints: its processor time, and its peak memory.
"""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

Nodes = list[onnx.NodeProto]

CONSTANTS = {
    "w": np.eye(6, dtype=np.float32),
    "pads": np.array([0, 1, 0, -1]),
    "fill0": np.array(1, np.float32),
    "fill1": np.array(2, np.float32),
}


def elementwise(x: str, y: str, step: int) -> Nodes:
    return [make_node("Tanh", [x], [f"{y}t"]), make_node("Add", [f"{y}t", x], [y])]


def layers(x: str, y: str, step: int) -> Nodes:
    return [
        make_node("MatMul", [x, "w"], [f"{y}m"]),
        make_node("Relu", [f"{y}m"], [f"{y}r"]),
        make_node("Add", [f"{y}r", x], [f"{y}a"]),
        make_node("Softmax", [f"{y}a"], [y]),
    ]


def views(x: str, y: str, step: int) -> Nodes:
    """Pads with different values, which cannot be merged."""
    return [make_node("Pad", [x, "pads", f"fill{step % 2}"], [y])]


def shapes(x: str, y: str, step: int) -> Nodes:
    return [
        make_node("Shape", [x], [f"{y}s"]),
        make_node("Transpose", [x], [f"{y}t"]),
        make_node("Reshape", [f"{y}t", f"{y}s"], [f"{y}r"]),
        make_node("Sin", [f"{y}r"], [y]),
    ]


def shared(x: str, y: str, step: int) -> Nodes:
    """One tensor that every layer reads, as a mask is."""
    return [make_node("Mul", [x, "v0"], [f"{y}m"]), make_node("MatMul", [f"{y}m", "w"], [y])]


GRAPHS = {graph.__name__: graph for graph in (elementwise, layers, views, shapes, shared)}


def write(path: Path, link: Callable[[str, str, int], Nodes], count: int) -> None:
    """Chains `link` until there are `count` nodes."""
    steps = count // len(link("x", "y", 0))
    nodes = [node for step in range(steps) for node in link(f"v{step}", f"v{step + 1}", step)]
    x, y = (make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", 6]) for name in ("v0", f"v{steps}"))
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in CONSTANTS.items()]
    onnx.save(make_model(make_graph(nodes, "chain", [x], [y], constants), opset_imports=[make_opsetid("", 21)]), path)


def measure(command: list[str]) -> str:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss // 1024} MB" if status == 0 else "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gridloom")
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    args = parser.parse_args()
    print("| graph |", *(f"{count:,} nodes |" for count in args.nodes))
    print("|---|" + "---|" * len(args.nodes))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for name in args.graphs:
            cells = []
            for count in args.nodes:
                # A child starts with its parent's peak of memory, so this process must stay small.
                writer = multiprocessing.Process(target=write, args=(path, GRAPHS[name], count))
                writer.start()
                writer.join()
                cells.append(measure([args.gridloom, "compile", str(path), "--emit", "sequencer"]))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
