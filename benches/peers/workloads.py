"""The workloads (shapes, inputs, float64 references) and what a peer must provide."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf

Shape = tuple[int, ...]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]

LAYER_NORM_EPSILON = 1e-5
ALIGNMENT = 64
AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()
LANES = 16 if AVX512 else 8


@dataclass(frozen=True)
class Kernel:
    """One peer's compiled form of a workload, bound to its input and output arrays."""

    run: Callable[[int], float]
    """Runs the kernel n times and returns the seconds per run."""
    compile_seconds: float | None = None
    schedule_seconds: float | None = None
    assembly: Callable[[], str] | None = None


@dataclass(frozen=True)
class Workload:
    """A computation on dense row-major f32 arrays."""

    name: str
    formula: str
    inputs: tuple[Shape, ...]
    output: Shape
    reference: Callable[..., F64]
    flops: int | None = None

    def make_inputs(self) -> list[F32]:
        """Reproducible inputs, uniform in [-1, 1)."""
        rng = np.random.default_rng(0)
        arrays = [aligned(shape) for shape in self.inputs]
        for array in arrays:
            array[...] = rng.uniform(-1.0, 1.0, array.shape)
        return arrays


Peer = Callable[[Workload, list[F32], F32, int], Kernel | None]
"""Takes (workload, inputs, output, threads); gives None for a workload it does not cover."""


def aligned(shape: Shape) -> F32:
    """A cache-line aligned array of NaNs, so that an unwritten element fails the check."""
    size = math.prod(shape)
    raw = np.full(size + ALIGNMENT // 4, np.nan, dtype=np.float32)
    start = -raw.ctypes.data % ALIGNMENT // 4
    return raw[start : start + size].reshape(shape)


def python_loop(call: Callable[[], object]) -> Callable[[int], float]:
    """A `Kernel.run` for peers with no native timer; it includes the Python call."""

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    return run


def _dense_gelu(x: F64, w: F64, bias: F64) -> F64:
    y = x @ w + bias
    return 0.5 * y * (1.0 + erf(y / math.sqrt(2.0)))


def _conv2d(x: F64, w: F64, bias: F64) -> F64:
    _, height, width, _ = x.shape
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    taps = (padded[:, r : r + height, s : s + width] @ w[r, s] for r, s in np.ndindex(3, 3))
    return np.maximum(sum(taps, bias), 0.0)


def _softmax(x: F64) -> F64:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def _layer_norm(x: F64, gamma: F64, beta: F64) -> F64:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(x.var(axis=-1, keepdims=True) + LAYER_NORM_EPSILON) * gamma + beta


def _blur(x: F64) -> F64:
    rows = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3.0
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 3.0


def _attention(q: F64, k: F64, v: F64) -> F64:
    return _softmax(q @ k.swapaxes(1, 2) / 8.0) @ v


def _matmul(name: str, m: int, n: int, k: int) -> Workload:
    return Workload(name, "matmul", ((m, k), (k, n)), (m, n), np.matmul, 2 * m * n * k)


def _workloads(
    matmuls: tuple[Shape, Shape, Shape],
    dense: Shape,
    image: Shape,
    rows: tuple[Shape, Shape, Shape],
    pictures: tuple[int, Shape],
    heads: Shape,
) -> dict[str, Workload]:
    (m, n, k), channels, (soft, norm, flat), (side, wide) = dense, image[-1], rows, pictures
    names = ("matmul_1024", "matmul_odd", "matmul_small")
    filters = ((3, 3, channels, channels), (channels,))
    taps, scores = 2 * math.prod(image) * 9 * channels, 4 * math.prod(heads) * heads[1]
    every = (
        *(_matmul(name, *sizes) for name, sizes in zip(names, matmuls, strict=True)),
        Workload(
            "dense_gelu", "dense_gelu", ((m, k), (k, n), (n,)), (m, n), _dense_gelu, 2 * m * n * k
        ),
        Workload("conv2d", "conv2d", (image, *filters), image, _conv2d, taps),
        Workload("softmax", "softmax", (soft,), soft, _softmax),
        Workload("layer_norm", "layer_norm", (norm, norm[1:], norm[1:]), norm, _layer_norm),
        Workload("blur", "blur", ((side + 2, side + 2),), (side, side), _blur),
        Workload("mul_100x500", "multiply", (flat, flat), flat, np.multiply),
        Workload("transpose", "transpose", (wide,), wide[::-1], np.transpose),
        Workload("attention", "attention", (heads,) * 3, heads, _attention, scores),
    )
    return {workload.name: workload for workload in every}


WORKLOADS = _workloads(
    matmuls=((1024, 1024, 1024), (1000, 999, 1001), (64, 64, 64)),
    dense=(128, 3072, 768),
    image=(1, 56, 56, 64),
    rows=((1024, 1024), (1024, 768), (100, 500)),
    pictures=(2048, (2048, 2048)),
    heads=(12, 256, 64),
)

# Under the same names, to check that nothing was fitted to the shapes above.
_SECOND_SHAPES = _workloads(
    matmuls=((768, 1536, 640), (517, 771, 1203), (96, 128, 48)),
    dense=(256, 1536, 384),
    image=(1, 28, 28, 128),
    rows=((3000, 512), (512, 1280), (90, 730)),
    pictures=(1280, (1536, 2560)),
    heads=(8, 384, 64),
)
_THIRD_SHAPES = _workloads(
    matmuls=((2048, 512, 896), (333, 1111, 777), (48, 80, 112)),
    dense=(64, 2048, 512),
    image=(1, 40, 40, 96),
    rows=((256, 4096), (512, 1024), (300, 170)),
    pictures=(1024, (1536, 1536)),
    heads=(16, 128, 64),
)
SHAPE_SETS = (WORKLOADS, _SECOND_SHAPES, _THIRD_SHAPES)
