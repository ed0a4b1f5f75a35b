#!/usr/bin/env python3
"""Times other engines on a case, on the Vulkan device that the loader finds.

Prints one JSON line for each peer: `first_ms` (model file to first result, compilation included), `median_ms` (host
inputs to host outputs, warm) and `error` (the largest relative L2 error of an output), or `failed`. Each peer runs in
f32, in its own process, with its fastest known settings. `torch` is eager PyTorch on the module that a case of the zoo
was exported from, with CUDA if there is a device for it. Without one, it is native code and no GPU engine, like
`ort-cpu`: on lavapipe those show what the same cores can do.
"""

import argparse
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cases import SEEDED, Arrays

SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
TIME_LIMIT_S = int(os.environ.get("PEER_TIME_LIMIT_S", 240))
MEASURE_S = float(os.environ.get("PEER_MEASURE_S", 3))


@dataclass
class Engine:
    """A peer that has loaded a model."""

    run: Callable[[], list[np.ndarray]]
    # Set for a peer that times itself.
    warm_ms: Callable[[], float] | None = None
    # Set for a peer that chooses where it runs.
    device: str | None = None


def command(*words: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run([str(word) for word in words], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{Path(words[0]).name}: {(done.stderr or done.stdout).strip()[:200]}")
    return done.stdout


@functools.cache
def open_ort_webgpu() -> tuple[Any, Any]:
    """The device, and a session of one operator that keeps it open."""
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    import onnx.parser
    import onnxruntime as ort
    import onnxruntime_ep_webgpu as webgpu

    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    device = next(device for device in ort.get_ep_devices() if device.ep_name == webgpu.get_ep_name())
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    return device, ort_webgpu_session(device, onnx.parser.parse_model(text).SerializeToString(), cpu_fallback=True)


def ort_webgpu_session(device: Any, model: Path | bytes, cpu_fallback: bool) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not cpu_fallback)))
    options.add_provider_for_devices([device], {"validationMode": "disabled", "enableRobustness": "0"})
    session = ort.InferenceSession(model, options)
    assert "WebGpuExecutionProvider" in session.get_providers()
    return session


def ort_webgpu(model: Path, inputs: Arrays, _scratch: Path, cpu_fallback: bool = True) -> Engine:
    session = ort_webgpu_session(open_ort_webgpu()[0], model, cpu_fallback)
    return Engine(lambda: session.run(None, inputs))


def ort_cpu(model: Path, inputs: Arrays, _scratch: Path) -> Engine:
    import onnxruntime as ort

    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    return Engine(lambda: session.run(None, inputs))


def torch_eager(model: Path, inputs: Arrays, _scratch: Path) -> Engine:
    import torch
    from zoo import build

    device = "cuda" if torch.cuda.is_available() else "cpu"
    # By default cuDNN rounds a convolution's operands to 10 bits.
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    torch.backends.cudnn.benchmark = True
    module = build(model.parent.name, (model.parent / SEEDED).exists()).module.to(device)

    def run() -> list[np.ndarray]:
        with torch.inference_mode():
            outputs = module(*(torch.from_numpy(value).to(device) for value in inputs.values()))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return Engine(run, device=device)


def ncnn_vulkan(model: Path, inputs: Arrays, scratch: Path) -> Engine:
    import ncnn

    kinds = {"float32": "f32", "int32": "i32", "int64": "i64"}
    shapes = ",".join(f"{list(v.shape)}{kinds[v.dtype.name]}".replace(" ", "") for v in inputs.values())
    (scratch / "m.onnx").symlink_to(model)
    command(SITE_PACKAGES / "pnnx/pnnx", "m.onnx", f"inputshape={shapes}", "fp16=0", cwd=scratch)
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(scratch / "m.ncnn.param")) or net.load_model(str(scratch / "m.ncnn.bin")):
        raise RuntimeError("the converted model does not load")
    arrays = [np.ascontiguousarray(v[0], np.int32 if v.dtype == np.int64 else v.dtype) for v in inputs.values()]

    def run() -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            for index, array in enumerate(arrays):
                extractor.input(f"in{index}", ncnn.Mat(array).clone())
            return [np.array(extractor.extract(name)[1]) for name in net.output_names()]

    return Engine(run)


def tinygrad_webgpu(model: Path, inputs: Arrays, _scratch: Path) -> Engine:
    import platform

    os.environ["DEV"] = "WEBGPU"
    os.environ["WEBGPU_PATH"] = f"{SITE_PACKAGES}/pydawn/lib/libwebgpu_dawn_{platform.machine()}.so"
    from tinygrad import Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(model)
    step = TinyJit(lambda **feed: [output.realize() for output in runner(feed).values()])
    return Engine(lambda: [o.numpy() for o in step(**{name: Tensor(v).realize() for name, v in inputs.items()})])


def iree_vulkan(model: Path, inputs: Arrays, scratch: Path) -> Engine:
    """Goes through IREE's own tools, so it reports its own warm time."""
    import onnx

    tools = Path(sys.executable).parent
    proto = onnx.load(model)
    for graph_input in proto.graph.input:
        for dim, size in zip(graph_input.type.tensor_type.shape.dim, inputs[graph_input.name].shape, strict=True):
            dim.dim_value = size
    del proto.graph.value_info[:]
    onnx.save(proto, scratch / "m.onnx")
    upgrade = ["--opset-version=17"] if proto.opset_import[0].version < 17 else []
    command(tools / "iree-import-onnx", "m.onnx", *upgrade, "-o", "m.mlir", cwd=scratch)
    target = [f"--iree-vulkan-target={os.environ['IREE_TARGET']}"] if "IREE_TARGET" in os.environ else []
    command(
        tools / "iree-compile",
        "m.mlir",
        "--iree-hal-target-device=vulkan",
        "--iree-opt-level=O3",
        *target,
        "-o",
        "m.vmfb",
        cwd=scratch,
    )
    call = ["--device=vulkan", "--module=m.vmfb", f"--function={proto.graph.name}"]
    for index, value in enumerate(inputs.values()):
        np.save(scratch / f"in{index}.npy", value)
        call.append(f"--input=@in{index}.npy")
    outputs = [f"out{index}.npy" for index in range(len(proto.graph.output))]

    def run() -> list[np.ndarray]:
        command(tools / "iree-run-module", *call, *(f"--output=@{name}" for name in outputs), cwd=scratch)
        return [np.load(scratch / name) for name in outputs]

    def warm_ms() -> float:
        table = command(tools / "iree-benchmark-module", *call, f"--benchmark_min_time={MEASURE_S}s", cwd=scratch)
        return float(re.findall(r"real_time\s+([\d.e+]+) ms", table)[0])

    return Engine(run, warm_ms)


PEERS: dict[str, Callable[[Path, Arrays, Path], Engine]] = {
    "ort-webgpu": ort_webgpu,
    "ncnn-vulkan": ncnn_vulkan,
    "iree-vulkan": iree_vulkan,
    "tinygrad-webgpu": tinygrad_webgpu,
    "torch": torch_eager,
    "ort-cpu": ort_cpu,
}


def median_ms(run: Callable[[], object], seconds: float = MEASURE_S) -> float:
    """Of an engine that has run once already."""
    run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def check(outputs: list[np.ndarray], case: Path) -> float:
    """Returns the largest relative L2 error of an output, and raises if the result is wrong."""
    pairs = zip(outputs, np.load(case / "expected.npz").values(), strict=True)
    error = float(np.max([np.linalg.norm(got.ravel() - want.ravel()) / np.linalg.norm(want) for got, want in pairs]))
    if not error < 1e-3:
        raise RuntimeError(f"wrong result, relative error {error:.2g}")
    return error


def measure(case: Path, peer: str, first_only: bool) -> dict[str, Any]:
    inputs = dict(np.load(case / "inputs.npz"))
    if peer == "ort-webgpu":
        # Gridloom's first result, which is compared with this one's, leaves out opening the device too.
        open_ort_webgpu()
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        engine = PEERS[peer](case / "model.onnx", inputs, Path(scratch))
        outputs = engine.run()
        result: dict[str, Any] = {"first_ms": round(1e3 * (time.perf_counter() - start), 1)}
        result["error"] = float(f"{check(outputs, case):.2g}")
        if not first_only:
            result["median_ms"] = round(engine.warm_ms() if engine.warm_ms else median_ms(engine.run), 3)
    return result | {"peer": f"{peer}-{engine.device}" if engine.device else peer}


def measure_in_child(case: Path, peer: str, first_only: bool = False) -> dict[str, Any]:
    words = [sys.executable, __file__, str(case), peer, "--child", *["--first-only"] * first_only]
    done = subprocess.run(["timeout", str(TIME_LIMIT_S), *words], capture_output=True, text=True)
    results = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if results:
        return dict(json.loads(results[-1]))
    return {"failed": f"over {TIME_LIMIT_S} s" if done.returncode == 124 else f"exit status {done.returncode}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("peers", nargs="*", help=f"of {', '.join(PEERS)}; all by default")
    parser.add_argument("--first-only", action="store_true", help="time no warm runs")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    case = options.case.resolve()
    for peer in options.peers or PEERS:
        try:
            result = (measure if options.child else measure_in_child)(case, peer, options.first_only)
        except Exception as problem:
            result = {"failed": f"{type(problem).__name__}: {problem}"[:240]}
        print(json.dumps({"model": case.name, "peer": peer, **result}), flush=True)
