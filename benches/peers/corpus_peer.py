"""OpenBLAS, SciPy, numpy and OpenCV on the arguments of the kernels in benches/corpus.

That program starts this one. It first prints the names of the cases that it has. Then it reads
a request a line, and answers each with the seconds of one call, or with how its result differs.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft as fourier
from scipy import signal, sparse, special
from scipy.cluster import vq
from scipy.linalg import blas, lapack
from scipy.sparse import csgraph

Array = NDArray[Any]

DURATION_SECONDS = 0.25
ROUNDS = 3
# A part of the largest value.
TOLERANCE = 1e-4


@dataclass
class Job:
    """A call to time, which gives what the kernel leaves in one of its outputs."""

    call: Callable[[], Any]
    output: int = 0
    # How many steps of a pixel the library's own coefficients and rounding may cost.
    steps: int = 0


# Each takes a kernel's arguments. What it does before it gives its job is not timed.
CASES: dict[str, Callable[..., Job]] = {}


def case(*names: str) -> Callable[[Callable[..., Job]], Callable[..., Job]]:
    def register(prepare: Callable[..., Job]) -> Callable[..., Job]:
        CASES.update(dict.fromkeys(names, prepare))
        return prepare

    return register


# BLAS is column-major, so it works on the transposes, without a copy.
def product(alpha: float, beta: float, a: Array, b: Array, c: Array) -> Array:
    return blas.dgemm(alpha, b.T, a.T, beta, c.T, overwrite_c=1).T


@case("gemm", "gemm_formula", "gemm_helper")
def gemm(alpha: float, beta: float, a: Array, b: Array, c: Array) -> Job:
    return Job(lambda: product(alpha, beta, a, b, c))


@case("gemm_flat")
def gemm_flat(n: int, alpha: float, beta: float, *matrices: Array) -> Job:
    return gemm(alpha, beta, *(matrix.reshape(n, n) for matrix in matrices))


@case("2mm")
def two_products(alpha: float, beta: float, a: Array, b: Array, c: Array, d: Array) -> Job:
    return Job(lambda: product(1.0, beta, blas.dgemm(alpha, b.T, a.T).T, c, d))


@case("syrk")
def syrk(alpha: float, beta: float, a: Array, c: Array) -> Job:
    return Job(lambda: blas.dsyrk(alpha, a.T, beta, c.T, trans=1, overwrite_c=1).T)


@case("trmm")
def trmm(alpha: float, a: Array, b: Array) -> Job:
    return Job(lambda: blas.dtrmm(alpha, a.T, b.T, side=1, trans_a=1, diag=1, overwrite_b=1).T)


@case("cholesky")
def cholesky(a: Array) -> Job:
    return Job(lambda: lapack.dpotrf(a.T, clean=0, overwrite_a=1)[0].T)


@case("lu")
def lu(a: Array) -> Job:
    # The matrix is its own transpose, and needs no pivoting.
    return Job(lambda: lapack.dgetrf(a.T, overwrite_a=1)[0])


@case("covariance")
def covariance(data: Array, out: Array) -> Job:
    def call() -> Array:
        np.subtract(data, data.mean(0), out=data)
        return np.divide(np.matmul(data.T, data, out=out), len(data) - 1, out=out)

    return Job(call, output=1)


@case("atax")
def atax(a: Array, x: Array, _y: Array) -> Job:
    return Job(lambda: (a @ x) @ a)


@case("bicg")
def bicg(a: Array, p: Array, r: Array, _s: Array, _q: Array) -> Job:
    return Job(lambda: (r @ a, a @ p)[0])


@case("gemver")
def gemver(alpha: float, beta: float, a: Array, *vectors: Array) -> Job:
    u1, v1, u2, v2, y, z, _x, _w = vectors

    def call() -> Array:
        blas.dger(1.0, v1, u1, a=a.T, overwrite_a=1)
        blas.dger(1.0, v2, u2, a=a.T, overwrite_a=1)
        return alpha * (a @ (beta * (y @ a) + z))

    return Job(call, output=2)


@case("trisolv", "trisolv_sum")
def trisolv(lower: Array, b: Array, _x: Array) -> Job:
    return Job(lambda: blas.dtrsv(lower.T, b, trans=1))


@case("floyd")
def floyd(distances: Array) -> Job:
    return Job(lambda: csgraph.floyd_warshall(distances, overwrite=True))


@case("grey")
def grey(rgb: Array, out: Array) -> Job:
    return Job(lambda: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY, out), steps=1)


@case("gauss5_rgb", "gauss5_grey", "gauss5_grey_1366")
def gauss5(image: Array, out: Array) -> Job:
    return Job(lambda: cv2.GaussianBlur(image, (5, 5), 0, out, borderType=cv2.BORDER_REPLICATE))


@case("sobel")
def sobel(image: Array, out: Array) -> Job:
    dx, dy = (np.empty(image.shape, np.int16) for _ in range(2))
    across, down = out.copy(), out.copy()

    def call() -> Array:
        cv2.spatialGradient(image, dx, dy, 3, cv2.BORDER_REPLICATE)
        return cv2.add(cv2.convertScaleAbs(dx, across), cv2.convertScaleAbs(dy, down), out)

    return Job(call)


@case("median3_rgb")
def median3(image: Array, out: Array) -> Job:
    return Job(lambda: cv2.medianBlur(image, 3, out))


@case("resize_rgb")
def resize(image: Array, out: Array) -> Job:
    return Job(lambda: cv2.resize(image, (out.shape[1], out.shape[0]), out), steps=1)


@case("lut_rgb")
def lut(image: Array, table: Array, out: Array) -> Job:
    return Job(lambda: cv2.LUT(image, table, out))


@case("brighten_rgb")
def brighten(image: Array, by: int, out: Array) -> Job:
    rows, out_rows = image.reshape(len(image), -1), out.reshape(len(image), -1)
    return Job(lambda: cv2.add(rows, by, out_rows))


@case("histogram")
def histogram(image: Array, _counts: Array) -> Job:
    return Job(lambda: cv2.calcHist([image], [0], None, [256], [0, 256]))


@case("integral")
def integral(image: Array, out: Array) -> Job:
    sums = out.view(np.int32)
    return Job(lambda: cv2.integral(image, sums))


@case("nv12_to_rgb")
def nv12_to_rgb(luma: Array, chroma: Array, out: Array) -> Job:
    frame = np.vstack([luma, chroma.reshape(len(chroma), -1)])
    return Job(lambda: cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, out), steps=1)


@case("fir")
def fir(x: Array, taps: Array, _y: Array) -> Job:
    return Job(lambda: np.convolve(x, taps, "valid"))


@case("biquad")
def biquad(coefficients: Array, x: Array, _y: Array) -> Job:
    sections = np.insert(coefficients, 3, 1)[None]
    return Job(lambda: signal.sosfilt(sections, x, axis=0))


@case("cmul")
def cmul(*pairs: Array) -> Job:
    a, b, c = (array.view(np.complex64) for array in pairs)
    return Job(lambda: np.multiply(a, b, out=c).view(np.float32))


@case("fft")
def fft(_cosines: Array, _sines: Array, real: Array, imaginary: Array) -> Job:
    z = real + 1j * imaginary
    return Job(lambda: fourier.fft(z).real)


@case("black_scholes_f32", "black_scholes_f64")
def black_scholes(rate: float, volatility: float, *arrays: Array) -> Job:
    spot, strike, years, _calls, puts = arrays

    def call() -> Array:
        root = volatility * np.sqrt(years)
        d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / root
        paid = strike * np.exp(-rate * years)
        calls = spot * special.ndtr(d1) - paid * special.ndtr(d1 - root)
        return np.add(calls - spot, paid, out=puts)

    return Job(call, output=1)


@case("kmeans_d32", "kmeans_d3")
def kmeans(points: Array, centres: Array, _labels: Array) -> Job:
    return Job(lambda: vq.vq(points, centres, check_finite=False)[0])


@case("spmv")
def spmv(starts: Array, columns: Array, values: Array, x: Array, y: Array) -> Job:
    parts = (values, columns.astype(np.int32), starts.astype(np.int32))
    matrix = sparse.csr_array(parts, shape=(len(y), len(x)))
    return Job(lambda: matrix @ x)


@case("prefix_sum")
def prefix_sum(x: Array, y: Array) -> Job:
    return Job(lambda: np.cumsum(x, dtype=np.int32, out=y))


@case("batch4x4")
def batch4x4(a: Array, b: Array, c: Array) -> Job:
    return Job(lambda: np.matmul(a, b, out=c))


@case("stats")
def stats(x: Array, _out: Array) -> Job:
    return Job(lambda: (x.min(), x.max(), x.sum(), x @ x))


def read(described: dict[str, Any]) -> Array:
    kind, bits = described["type"][0], int(described["type"][1:])
    return np.fromfile(described["file"], f"{kind}{bits // 8}").reshape(described["shape"])


def answer(request: dict[str, Any]) -> float | str:
    arguments, outputs = [], []
    for described in request["arguments"]:
        is_array = isinstance(described, dict)
        arguments.append(read(described) if is_array else described)
        if is_array and described["is_output"]:
            outputs.append((arguments[-1], arguments[-1].copy()))
    job = CASES[request["name"]](*arguments)

    wanted = np.fromfile(request["wanted"][job.output])
    error = np.abs(np.ravel(job.call()) - wanted).max()
    if not error <= max(job.steps, TOLERANCE * np.abs(wanted).max()):
        return f"an element is {error} away"

    best, rounds, started = float("inf"), 0, time.perf_counter()
    while rounds < ROUNDS or time.perf_counter() - started < DURATION_SECONDS:
        for output, start in outputs:
            output[...] = start
        lap = time.perf_counter()
        job.call()
        best, rounds = min(best, time.perf_counter() - lap), rounds + 1
    return best


def main() -> None:
    cv2.setNumThreads(int(sys.argv[1]))
    print(json.dumps(list(CASES)), flush=True)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
