"""The workloads as plain TVM tensor expressions, with no thought for a schedule."""

import math
from collections.abc import Callable

from tvm import te, tirx
from tvm.te import Tensor

from workloads import LAYER_NORM_EPSILON, Workload


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    k = te.reduce_axis((0, a.shape[1]), "k")
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], k), "dots")


def _dense_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    dots = _matmul(x, w)
    y = te.compute(dots.shape, lambda i, j: dots[i, j] + bias[j], "y")
    return te.compute(
        y.shape, lambda i, j: 0.5 * y[i, j] * (1.0 + te.erf(y[i, j] * math.sqrt(0.5))), "out"
    )


def _conv2d(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    padded = te.compute(
        (batch, height + 2, width + 2, channels),
        lambda n, i, j, c: tirx.if_then_else(
            tirx.all(i >= 1, i <= height, j >= 1, j <= width), x[n, i - 1, j - 1, c], 0.0
        ),
        "padded",
    )
    r, s, c = (te.reduce_axis((0, extent)) for extent in (3, 3, channels))
    sums = te.compute(
        x.shape,
        lambda n, i, j, o: te.sum(padded[n, i + r, j + s, c] * w[r, s, c, o], [r, s, c]),
        "sums",
    )
    return te.compute(x.shape, lambda n, i, j, o: tirx.max(sums[n, i, j, o] + bias[o], 0.0), "out")


def _over_rows(name: str, reducer: Callable[..., tirx.Expr], x: Tensor) -> Tensor:
    k = te.reduce_axis((0, x.shape[-1]), "k")
    return te.compute(x.shape[:-1], lambda *row: reducer(x[(*row, k)], k), name)


def _softmax(x: Tensor) -> Tensor:
    peak = _over_rows("peak", te.max, x)
    e = te.compute(x.shape, lambda *at: te.exp(x[at] - peak[at[:-1]]), "e")
    total = _over_rows("total", te.sum, e)
    return te.compute(x.shape, lambda *at: e[at] / total[at[:-1]], "weights")


def _layer_norm(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    count = float(int(x.shape[1]))
    total = _over_rows("total", te.sum, x)
    mean = te.compute(total.shape, lambda i: total[i] / count, "mean")
    centred = te.compute(x.shape, lambda i, j: x[i, j] - mean[i], "centred")
    squared = te.compute(x.shape, lambda i, j: centred[i, j] * centred[i, j], "squared")
    squares = _over_rows("squares", te.sum, squared)
    return te.compute(
        x.shape,
        lambda i, j: (
            centred[i, j] * te.rsqrt(squares[i] / count + LAYER_NORM_EPSILON) * gamma[j] + beta[j]
        ),
        "out",
    )


def _blur(x: Tensor) -> Tensor:
    height, width = x.shape
    rows = te.compute(
        (height, width - 2), lambda i, j: (x[i, j] + x[i, j + 1] + x[i, j + 2]) / 3.0, "rows"
    )
    return te.compute(
        (height - 2, width - 2),
        lambda i, j: (rows[i, j] + rows[i + 1, j] + rows[i + 2, j]) / 3.0,
        "out",
    )


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return te.compute(a.shape, lambda i, j: a[i, j] * b[i, j], "out")


def _transpose(x: Tensor) -> Tensor:
    return te.compute(x.shape[::-1], lambda i, j: x[j, i], "out")


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    heads, tokens, dims = q.shape
    d, t = te.reduce_axis((0, dims), "d"), te.reduce_axis((0, tokens), "t")
    dots = te.compute(
        (heads, tokens, tokens), lambda h, i, j: te.sum(q[h, i, d] * k[h, j, d], d), "dots"
    )
    weights = _softmax(te.compute(dots.shape, lambda *at: dots[at] * 0.125, "scores"))
    return te.compute(q.shape, lambda h, i, j: te.sum(weights[h, i, t] * v[h, t, j], t), "out")


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "matmul": _matmul,
    "dense_gelu": _dense_gelu,
    "conv2d": _conv2d,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "blur": _blur,
    "multiply": _multiply,
    "transpose": _transpose,
    "attention": _attention,
}


def prim_func(workload: Workload) -> tirx.PrimFunc:
    """The workload, as `te.create_prim_func` gives it."""
    inputs = [te.placeholder(shape, "float32", f"in{n}") for n, shape in enumerate(workload.inputs)]
    return te.create_prim_func([*inputs, _FORMULAS[workload.formula](*inputs)])
