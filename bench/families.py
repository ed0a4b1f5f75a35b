"""One small model for each family of operators, at any size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from cases import Arrays
from onnx import TensorProto, helper, numpy_helper


class Free(int):
    """The size that a family varies. A symbolic model leaves it open wherever it is the length of an input's axis."""


class Graph:
    def __init__(self, symbolic: bool) -> None:
        self.symbolic = symbolic
        self.rng = np.random.default_rng(0)
        self.inputs: Arrays = {}
        self.proto = onnx.GraphProto(name="family")
        self.opset = 21

    def input(self, *shape: int, values: np.ndarray | None = None) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = self.rng.standard_normal(shape, np.float32) if values is None else values.reshape(shape)
        sizes = ["n" if self.symbolic and isinstance(size, Free) else int(size) for size in shape]
        element = helper.np_dtype_to_tensor_dtype(self.inputs[name].dtype)
        self.proto.input.append(helper.make_tensor_value_info(name, element, sizes))
        return name

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(0.1 * self.rng.standard_normal(shape, np.float32))

    def op(self, kind: str, *inputs: str, more_outputs: Sequence[str] = (), **attributes: Any) -> str:
        name = f"value{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(kind, inputs, [name, *more_outputs], **attributes))
        return name

    def model(self, output: str, element: int) -> onnx.ModelProto:
        self.proto.output.append(helper.make_tensor_value_info(output, element, None))
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=10)


@dataclass
class Family:
    # The large size, a power of two.
    large: int
    # The work grows as this power of the size.
    power: int
    build: Callable[[Graph, Free], str]
    element: int = TensorProto.FLOAT

    def sizes(self) -> dict[str, int]:
        medium = self.large // {1: 8, 2: 4, 3: 2}[self.power]
        return {"small": min(13, medium - 1), "medium": medium, "large": self.large, "odd": self.large * 31 // 32 | 1}

    def model(self, size: int, symbolic: bool) -> tuple[onnx.ModelProto, Arrays]:
        graph = Graph(symbolic)
        return graph.model(self.build(graph, Free(size)), self.element), graph.inputs


def reduce(kind: str, *axes: int) -> Family:
    return Family(128, 3, lambda g, n: g.op(kind, g.input(n, n, n), g.constant(axes)))


def transpose(*order: int) -> Family:
    return Family(128, 3, lambda g, n: g.op("Transpose", g.input(n, n, n), perm=order))


def resize(mode: str) -> Family:
    scales = np.array([1, 1, 2, 2], np.float32)
    return Family(128, 2, lambda g, n: g.op("Resize", g.input(1, 16, n, n), "", g.constant(scales), mode=mode))


def on_image(kind: str, **attributes: Any) -> Family:
    return Family(256, 2, lambda g, n: g.op(kind, g.input(1, 32, n, n), **attributes))


def convolve(kind: str, large: int, channels: int, weight: list[int], **attributes: Any) -> Family:
    rank = len(weight) - 2
    return Family(
        large, rank, lambda g, n: g.op(kind, g.input(1, channels, *[n] * rank), g.weight(*weight), **attributes)
    )


def indices(g: Graph, *shape: int, below: int) -> str:
    return g.input(*shape, values=g.rng.integers(0, below, shape))


def scatter_elements(g: Graph, n: int) -> str:
    places = g.rng.permuted(np.tile(np.arange(512), (n, 1)), axis=1)[:, :128]
    return g.op("ScatterElements", g.input(n, 512), g.input(n, 128, values=places), g.input(n, 128), axis=1)


def scatter_rows(g: Graph, n: int, reduction: str) -> str:
    places = g.rng.permutation(n) if reduction == "none" else g.rng.integers(0, n, n)
    return g.op("ScatterND", g.input(n, 128), g.input(n, 1, values=places), g.input(n, 128), reduction=reduction)


def recurrent(kind: str, gates: int) -> Family:
    def build(g: Graph, n: int) -> str:
        weights = [g.weight(1, gates * 128, 128) for _ in range(2)]
        return g.op(kind, g.input(n, 1, 128), *weights, g.weight(1, 2 * gates * 128), hidden_size=128)

    return Family(128, 1, build)


def matmul_int4(g: Graph, rows: int, depth: int, columns: int) -> str:
    blocks = -(-depth // 32)
    packed = g.constant(g.rng.integers(0, 256, (columns, blocks, 16), np.uint8))
    operands = g.input(rows, depth), packed, g.weight(columns * blocks)
    return g.op("MatMulNBits", *operands, domain="com.microsoft", K=int(depth), N=int(columns), bits=4, block_size=32)


def matmul_int8(g: Graph, n: int) -> str:
    # Seven bits of weight, since the reference's 16-bit partial sums saturate on some processors.
    weight = g.constant(g.rng.integers(-64, 64, (512, 512), np.int8))
    rows = g.input(n, 512, values=g.rng.integers(0, 256, (n, 512), np.uint8))
    return g.op("MatMulInteger", rows, weight, g.constant(np.uint8(128)))


def attention(g: Graph, queries: int, keys: int) -> str:
    query, key, value = g.input(1, 4, queries, 64), g.input(1, 4, keys, 64), g.input(1, 4, keys, 64)
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2]))
    return g.op("MatMul", g.op("Softmax", g.op("Mul", scores, g.constant(np.float32(0.125)))), value)


def causal_attention(g: Graph, n: int) -> str:
    g.opset = 23
    return g.op("Attention", g.input(1, 4, n, 64), g.input(1, 2, n, 64), g.input(1, 2, n, 64), is_causal=1)


def rms_norm(g: Graph, n: int) -> str:
    g.opset = 23
    return g.op("RMSNormalization", g.input(n, 768), g.weight(768))


def elementwise(g: Graph, n: int) -> str:
    x = g.op("Add", g.input(n, n), g.input(n))
    return g.op("Mul", g.op("Sigmoid", x), g.op("Erf", x))


def batch_of_convolutions(g: Graph, n: int) -> str:
    x = g.op("Relu", g.op("Conv", g.input(n, 16, 28, 28), g.weight(32, 16, 3, 3), pads=[1] * 4))
    return g.op("GlobalAveragePool", g.op("Conv", x, g.weight(64, 32, 3, 3), strides=[2, 2]))


def batch_of_perceptrons(g: Graph, n: int) -> str:
    x = g.op("Gelu", g.op("Gemm", g.input(n, 256), g.weight(1024, 256), g.weight(1024), transB=1))
    return g.op("Gemm", x, g.weight(256, 1024), g.weight(256), transB=1)


FAMILIES: dict[str, Family] = {
    "reduce_first": reduce("ReduceSum", 0),
    "reduce_middle": reduce("ReduceMax", 1),
    "reduce_last": reduce("ReduceMean", 2),
    "reduce_outer": reduce("ReduceL2", 0, 2),
    "reduce_all": reduce("ReduceSumSquare", 0, 1, 2),
    "argmax": Family(1024, 2, lambda g, n: g.op("ArgMax", g.input(n, n), axis=1), TensorProto.INT64),
    "softmax_last": Family(1024, 2, lambda g, n: g.op("Softmax", g.input(n, n))),
    "softmax_first": Family(1024, 2, lambda g, n: g.op("Softmax", g.input(n, n), axis=0)),
    "softmax_one_row": Family(1 << 18, 1, lambda g, n: g.op("Softmax", g.input(1, n))),
    "layer_norm": Family(1024, 1, lambda g, n: g.op("LayerNormalization", g.input(n, 768), g.weight(768))),
    "rms_norm": Family(1024, 1, rms_norm),
    "instance_norm": Family(
        128, 2, lambda g, n: g.op("InstanceNormalization", g.input(1, 64, n, n), g.weight(64), g.weight(64))
    ),
    "transpose_matrix": Family(1024, 2, lambda g, n: g.op("Transpose", g.input(n, n))),
    "transpose_outer": transpose(1, 0, 2),
    "transpose_rotate": transpose(2, 0, 1),
    "elementwise": Family(1024, 2, elementwise),
    "concat": Family(512, 2, lambda g, n: g.op("Concat", g.input(n, n), g.input(n, 3), g.input(n, n), axis=1)),
    "gather_rows": Family(4096, 1, lambda g, n: g.op("Gather", g.weight(4000, 256), indices(g, n, below=4000))),
    "gather_elements": Family(
        1024, 2, lambda g, n: g.op("GatherElements", g.input(n, n), indices(g, n, n, below=n), axis=1)
    ),
    "scatter_elements": Family(2048, 1, scatter_elements),
    "scatter_rows": Family(4096, 1, lambda g, n: scatter_rows(g, n, "none")),
    "scatter_add": Family(4096, 1, lambda g, n: scatter_rows(g, n, "add")),
    "resize_nearest": resize("nearest"),
    "resize_linear": resize("linear"),
    "resize_cubic": resize("cubic"),
    "max_pool": on_image("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "average_pool": on_image("AveragePool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "global_pool": on_image("GlobalAveragePool"),
    "conv_3x3": convolve("Conv", 64, 64, [64, 64, 3, 3], pads=[1] * 4),
    "conv_transposed": convolve("ConvTranspose", 64, 32, [32, 16, 4, 4], strides=[2, 2], pads=[1] * 4),
    "conv_transposed_1d": convolve("ConvTranspose", 512, 64, [64, 32, 16], strides=[8], pads=[4, 4]),
    "conv_grouped": convolve("Conv", 64, 64, [64, 8, 3, 3], group=8, pads=[1] * 4),
    "conv_depthwise": convolve("Conv", 128, 64, [64, 1, 3, 3], group=64, pads=[1] * 4),
    "conv_1d": convolve("Conv", 4096, 64, [64, 64, 5], dilations=[2], pads=[4, 4]),
    "scan_last": Family(512, 2, lambda g, n: g.op("CumSum", g.input(n, n), g.constant(1))),
    "scan_first": Family(512, 2, lambda g, n: g.op("CumSum", g.input(n, n), g.constant(0))),
    "scan_one_row": Family(4096, 1, lambda g, n: g.op("CumSum", g.input(n), g.constant(0))),
    "top_k_rows": Family(256, 1, lambda g, n: g.op("TopK", g.input(n, 1000), g.constant([5]), more_outputs=["at"])),
    "top_k_one_row": Family(1 << 16, 1, lambda g, n: g.op("TopK", g.input(n), g.constant([10]), more_outputs=["at"])),
    "lstm": recurrent("LSTM", 4),
    "gru": recurrent("GRU", 3),
    "matmul": Family(512, 3, lambda g, n: g.op("MatMul", g.input(n, n), g.input(n, n))),
    "matmul_vector": Family(2048, 2, lambda g, n: g.op("MatMul", g.input(1, int(n)), g.weight(n, n))),
    "int4_matmul": Family(256, 1, lambda g, n: matmul_int4(g, n, 512, 512)),
    "int4_vector": Family(2048, 2, lambda g, n: matmul_int4(g, 1, int(n), n)),
    "int8_matmul": Family(256, 1, matmul_int8, TensorProto.INT32),
    "attention": Family(512, 2, lambda g, n: attention(g, n, n)),
    "attention_causal": Family(512, 2, causal_attention),
    "attention_one_query": Family(4096, 1, lambda g, n: attention(g, 1, n)),
    "batch_matmul": Family(256, 1, lambda g, n: g.op("MatMul", g.input(n, 32, 48), g.input(n, 48, 32))),
    "batch_conv": Family(32, 1, batch_of_convolutions),
    "batch_mlp": Family(256, 1, batch_of_perceptrons),
}
