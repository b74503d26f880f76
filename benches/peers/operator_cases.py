"""For each kernel of `benches/operators`: its inputs, its result by numpy, and its peers."""

import ctypes
import math
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnxruntime as ort
from numpy.lib.stride_tricks import sliding_window_view
from onnx import NodeProto, helper, numpy_helper

import ggml_peer
from ggml_peer import Array, Bound

Sizes = dict[str, Any]
Peer = Callable[[int], Bound]
"""Takes the number of threads."""

FOLDER = Path(__file__).resolve().parents[1] / "operators"
ALIGNMENT = 64
# On the largest error, relative to the largest reference value.
EXACT = 2e-5
ROUNDED = 2e-2  # where inputs or results are rounded to 8 or 16 bits
UNUSED_ROWS = 8
BLOCK = 32

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    """Arrays go by the names of the kernel's parameters."""

    inputs: dict[str, Array]
    expected: dict[str, Array]
    peers: dict[str, Peer]
    tolerance: float = EXACT
    peer_tolerance: float = EXACT


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as the arrays of `tir bench` do."""
    raw = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    copy = (
        raw[-raw.ctypes.data % ALIGNMENT :][: array.nbytes].view(array.dtype).reshape(array.shape)
    )
    copy[...] = array
    return copy


def floats(*shape: int) -> Array:
    return aligned(2 * random.random(shape, np.float32) - 1)


def integers(dtype: type, *shape: int) -> Array:
    """Small enough that no pair of products saturates 16 bits."""
    return random.integers(-127 if dtype is np.int8 else 0, 128, shape).astype(dtype)


def node(operator: str, inputs: str, output: str = "y", **attributes: object) -> NodeProto:
    return helper.make_node(operator, inputs.split(), [output], **attributes)


def onnxruntime(nodes: list[NodeProto], x: Array, constants: dict[str, Any], like: Array) -> Peer:
    """The nodes make `y` from `x` and the constants. `like` has the shape and type of `y`."""

    def bind(threads: int) -> Bound:
        y = aligned(np.zeros_like(like))
        ends = [
            [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)]
            for name, a in (("x", x), ("y", y))
        ]
        fixed = [numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()]
        sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "operator", ends[0], ends[1], fixed)
        model = helper.make_model(graph, ir_version=10, opset_imports=sets).SerializeToString()
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("y", "cpu", 0, y.dtype.type, y.shape, y.ctypes.data)
        return partial(session.run_with_iobinding, binding), lambda: [y]

    return bind


def numpy(call: Callable[[Array], object], like: Array) -> Peer:
    """`call` writes into its argument."""
    y = aligned(np.zeros_like(like))
    return lambda _: (partial(call, y), lambda: [y])


@cache
def c_library() -> ctypes.CDLL:
    flags = ["-O3", "-march=native", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC"]
    with tempfile.NamedTemporaryFile(suffix=".so") as built:
        subprocess.run(["cc", *flags, FOLDER / "loops.c", "-o", built.name, "-lm"], check=True)
        return ctypes.CDLL(built.name)


def c_loops(name: str, numbers: list[Any], inputs: list[Array], outputs: list[Array]) -> Peer:
    """A function of `loops.c`, on copies of the outputs."""

    def bind(threads: int) -> Bound:
        copies = [aligned(array) for array in outputs]
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (*inputs, *copies)]
        return partial(c_library()[name], *numbers, *pointers, threads), lambda: copies

    return bind


def adam(_: str, s: Sizes) -> Case:
    g, w, m, v = floats(s["N"]), floats(s["N"]), floats(s["N"]), np.abs(floats(s["N"]))
    new_m, new_v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    change = new_m / (1 - 0.9 ** s["step"]) / (np.sqrt(new_v / (1 - 0.999 ** s["step"])) + 1e-8)
    expected = {"w": w * (1 - s["lr"] * 0.01) - s["lr"] * change, "m": new_m, "v": new_v}
    peer = c_loops("adam", [s["N"], ctypes.c_float(s["lr"]), s["step"]], [g], [w, m, v])
    return Case({"g": g, "w": w, "m": m, "v": v}, expected, {"C": peer})


def layer_norm_backward(name: str, s: Sizes) -> Case:
    x, w, dy = floats(s["M"], s["E"]), floats(s["E"]), floats(s["M"], s["E"])
    inputs = {"x": x, "w": w, "mean": x.mean(axis=1), "rstd": 1 / x.std(axis=1), "dy": dy}
    hat = (x - inputs["mean"][:, None]) * inputs["rstd"][:, None]
    a, b = ((dy * w * factor).mean(axis=1, keepdims=True) for factor in (1, hat))
    dx = inputs["rstd"][:, None] * (dy * w - a - hat * b)
    expected = {"dx": dx, "dw": (dy * hat).sum(axis=0), "db": dy.sum(axis=0)}
    outputs = [np.zeros_like(array) for array in expected.values()]
    peer = c_loops(name, [s["M"], s["E"]], [*inputs.values()], outputs)
    return Case(inputs, expected, {"C": peer})


def argmax(_: str, s: Sizes) -> Case:
    x = floats(s["V"])
    y = np.flatnonzero(x == x.max())[:1]
    return Case({"x": x}, {"y": y}, {"numpy": numpy(partial(x.argmax, 0, keepdims=True), y)}, 0, 0)


def attend(q: Array, k: Array, v: Array, mask: Array | float) -> Array:
    def head(q: Array, k: Array, v: Array) -> Array:
        e = np.exp(q @ k.T.astype(np.float32) / math.sqrt(q.shape[-1]) + mask)
        return e @ v.astype(np.float32) / e.sum(axis=-1, keepdims=True)

    return np.stack([head(*each) for each in zip(q, k, v, strict=True)])


def causal(_: str, s: Sizes) -> Case:
    q, k, v = (floats(s["H"], s["T"], s["D"]) for _ in range(3))
    mask = np.triu(np.full((s["T"], s["T"]), -np.inf, np.float32), 1)
    halves = k.astype(np.float16), v.astype(np.float16)
    peers: dict[str, Peer] = {
        "ggml, flash": partial(ggml_peer.attention, q, k, v, mask, True),
        "ggml, flash f16": partial(ggml_peer.attention, q, *halves, mask, True),
    }
    return Case({"q": q, "k": k, "v": v}, {"y": attend(q, k, v, mask)}, peers, EXACT, ROUNDED)


def decode(_: str, s: Sizes) -> Case:
    rows = s.get("Cap") or s["T"]
    length = rows - UNUSED_ROWS if "Cap" in s else rows
    q = floats(s["KV"], s["G"], s["D"])
    k, v = (floats(s["KV"], rows, s["D"]).astype(np.float16) for _ in range(2))
    inputs, used = {"q": q, "k": k, "v": v}, (k[:, :length], v[:, :length])
    if "Cap" in s:
        inputs = {name: a[None] for name, a in inputs.items()} | {"lens": np.array([length], "i4")}
    peer = partial(ggml_peer.attention, q.reshape(-1, 1, s["D"]), *used, None)
    peers: dict[str, Peer] = {"ggml": partial(peer, False), "ggml, flash": partial(peer, True)}
    return Case(inputs, {"y": attend(q, *used, 0.0)}, peers, EXACT, ROUNDED)


def windows(x: Array, size: int, stride: int, fill: float = 0) -> Array:
    """(pictures, channels, rows, columns, size, size), padded by half a window."""
    padded = np.pad(x, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2, constant_values=fill)
    return sliding_window_view(padded, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]


def convolve(x: Array, w: Array, bias: Array, stride: int) -> Array:
    patches = windows(x.astype(np.float64), w.shape[-1], stride)
    return np.einsum("ncijrs,ocrs->noij", patches, w, optimize=True) + bias[:, None, None]


def conv(name: str, s: Sizes) -> Case:
    spelt = re.match(r"conv(\d)x\ds(\d)", name)
    size, stride = map(int, spelt.groups()) if spelt else (s["K"], s["stride"])
    x = floats(s["N"], s["C"], s["H"], s["W"])
    weights = {"w": floats(s["O"], s["C"], size, size), "bias": floats(s["O"])}
    y = np.maximum(convolve(x, weights["w"], weights["bias"], stride), 0).astype(np.float32)
    sums = node("Conv", "x w bias", "sums", strides=[stride] * 2, pads=[size // 2] * 4)
    peer = onnxruntime([sums, node("Relu", "sums")], x, weights, y)
    return Case({"x": x} | weights, {"y": y}, {"onnxruntime": peer})


def depthwise(_: str, s: Sizes) -> Case:
    x, w, bias = floats(s["N"], s["C"], s["H"], s["W"]), floats(s["C"], 3, 3), floats(s["C"])
    y = (np.einsum("ncijrs,crs->ncij", windows(x, 3, 1), w) + bias[:, None, None]).clip(0, 6)
    sums = node("Conv", "x w bias", "sums", group=s["C"], pads=[1] * 4)
    constants = {"w": w[:, None], "bias": bias, "low": np.float32(0), "high": np.float32(6)}
    peer = onnxruntime([sums, node("Clip", "sums low high")], x, constants, y)
    return Case({"x": x, "w": w, "bias": bias}, {"y": y}, {"onnxruntime": peer})


def max_pool(_: str, s: Sizes) -> Case:
    x = floats(s["N"], s["C"], s["H"], s["W"])
    y = windows(x, 3, 2, -np.inf).max(axis=(4, 5))
    pool = node("MaxPool", "x", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return Case({"x": x}, {"y": y}, {"onnxruntime": onnxruntime([pool], x, {}, y)}, 0, 0)


def qconv(_: str, s: Sizes) -> Case:
    x, scale = integers(np.uint8, s["N"], s["C"], s["H"], s["W"]), np.float32(s["scale"])
    w, bias = integers(np.int8, s["O"], s["C"], 3, 3), 100 * integers(np.int32, s["O"])
    sums = convolve(x - 128.0, w, bias, 1).astype(np.float32)
    y = (np.rint(sums * scale) + 128).clip(0, 255).astype(np.uint8)
    numbers = {"scale": scale, "one": np.float32(1), "middle": np.uint8(128), "zero": np.int8(0)}
    nodes = [node("QLinearConv", "x scale middle w one zero one middle bias", pads=[1] * 4)]
    peer = onnxruntime(nodes, x, numbers | {"w": w, "bias": bias}, y)
    return Case({"x": x, "w": w, "bias": bias}, {"y": y}, {"onnxruntime": peer}, 0, 1 / 255)


def matmul_u8i8(_: str, s: Sizes) -> Case:
    a, w = integers(np.uint8, s["M"], s["K"]), integers(np.int8, s["N"], s["K"])
    y = (a.astype(np.float64) @ w.T).astype(np.int32)
    peer = onnxruntime([node("MatMulInteger", "x w")], a, {"w": w.T}, y)
    return Case({"a": a, "w": w}, {"y": y}, {"onnxruntime": peer}, 0, 0)


def linear_f32(_: str, s: Sizes) -> Case:
    w, x = floats(s["N"], s["K"]), floats(s.get("M", 1), s["K"])
    y = (x.astype(np.float64) @ w.T).astype(np.float32)
    peers: dict[str, Peer] = {
        "onnxruntime": onnxruntime([node("MatMul", "x w")], x, {"w": w.T}, y),
        "numpy": numpy(partial(np.matmul, x, w.T), y),
        "ggml": partial(ggml_peer.linear, w, "f32", x),
    }
    return Case({"w": w, "x": x if "M" in s else x[0]}, {"y": y}, peers)


def linear_half(name: str, s: Sizes) -> Case:
    kind = name.rsplit("_", 1)[1]
    half = ml_dtypes.bfloat16 if kind == "bf16" else np.float16
    w, x = floats(s["N"], s["K"]).astype(half), floats(s["M"], s["K"]).astype(half).astype("f4")
    peers: dict[str, Peer] = {"ggml": partial(ggml_peer.linear, w, kind, x)}
    # The command reads `bf16` from `float32`.
    stored, tolerance = (w.astype(np.float32), ROUNDED) if kind == "bf16" else (w, EXACT)
    return Case({"w": stored, "x": x}, {"y": x @ w.astype(np.float64).T}, peers, tolerance)


def mlp(_: str, s: Sizes) -> Case:
    up, down, x = floats(s["I"], s["E"]), floats(s["E"], s["I"]), floats(s["M"], s["E"])
    y = (np.maximum(x.astype(np.float64) @ up.T, 0) @ down.T).astype(np.float32)
    h = floats(s["M"], s["I"])

    def call(out: Array) -> None:
        np.matmul(np.maximum(np.matmul(x, up.T, out=h), 0, out=h), down.T, out=out)

    nodes = [node("MatMul", "x up", "h"), node("Relu", "h", "r"), node("MatMul", "r down")]
    peer = onnxruntime(nodes, x, {"up": up.T, "down": down.T}, y)
    peers = {"onnxruntime": peer, "numpy": numpy(call, y)}
    return Case({"up": up, "down": down, "x": x}, {"y": y}, peers)


def onnxruntime_blocks(blocks: Array, bits: int, x: Array, y: Array) -> Peer:
    """Q4_0 or Q8_0, as `MatMulNBits` has them: scales apart, and unsigned codes in order."""
    scales, codes = blocks[..., :2].copy().view(np.float16).astype(np.float32), blocks[..., 2:]
    if bits == 4:
        nibbles = np.concatenate([codes & 15, codes >> 4], axis=-1)
        codes = nibbles[..., ::2] | nibbles[..., 1::2] << 4
    constants = {"w": codes if bits == 4 else codes ^ 128, "scales": scales[..., 0]}
    shape = {"K": x.shape[1], "N": len(blocks), "bits": bits, "block_size": BLOCK}
    # At this level it quantises the activations, as ggml does.
    product = node(
        "MatMulNBits", "x w scales", "y", domain="com.microsoft", accuracy_level=4, **shape
    )
    return onnxruntime([product], x, constants, y)


def block_product(name: str, s: Sizes) -> Case:
    kind = next(kind for kind in ("q4_0", "q8_0", "q4_K", "iq4_nl") if kind.lower() in name)
    block, rows = (8, BLOCK) if kind == "q4_K" else (BLOCK,), (s["M"],) if "M" in s else ()
    x = floats(*rows, s["B"], *block)
    inputs = {"x": x}
    if name.endswith("_q8"):
        xd = np.abs(x).max(axis=-1) / 127
        inputs = {"xd": xd, "xq": np.rint(x / xd[..., None]).astype(np.int8)}
        x = aligned(xd[..., None] * inputs["xq"])
    x = x.reshape(s.get("M", 1), -1)
    stored, w = ggml_peer.quantise(floats(s["N"], x.shape[1]), kind)
    blocks, y = stored.reshape(s["N"], s["B"], -1), (x.astype(np.float64) @ w.T).astype(np.float32)
    peers: dict[str, Peer] = {"ggml": partial(ggml_peer.linear, stored, kind, x)}
    if bits := {"q4_0": 4, "q8_0": 8}.get(kind):
        peers["onnxruntime"] = onnxruntime_blocks(blocks, bits, x, y)
    return Case(inputs | {"w": blocks}, {"y": y}, peers, EXACT, ROUNDED)


BY_PREFIX: dict[str, Callable[[str, Sizes], Case]] = {
    "adam": adam,
    "argmax": argmax,
    "causal": causal,
    "conv": conv,
    "decode": decode,
    "depthwise": depthwise,
    "layer_norm_backward": layer_norm_backward,
    "linear_all_bf16": linear_half,
    "linear_f16": linear_half,
    "linear_f32": linear_f32,
    "linear_q": block_product,
    "matmul_u8i8": matmul_u8i8,
    "matvec_dot": linear_f32,
    "matvec_iq": block_product,
    "matvec_q": block_product,
    "max_pool": max_pool,
    "mlp": mlp,
    "qconv": qconv,
}


def make_case(kernel: str, sizes: Sizes) -> Case:
    make = next(make for prefix, make in BY_PREFIX.items() if kernel.startswith(prefix))
    return make(kernel, sizes)
