"""Hand-scheduled TVM TensorIR kernels. Tile sizes suit the host: AVX-512, or else AVX2."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import TypeAlias

import tvm
from tvm import te, tirx, topi
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import LoopRV, SBlockRV
from tvm.te import Tensor

from workloads import (
    AVX512,
    F32,
    LANES,
    LAYER_NORM_EPSILON,
    WORKLOADS,
    Kernel,
    Shape,
    Workload,
    aligned,
)

# Register tiles, as (rows, columns).
TILE = (4, 64) if AVX512 else (4, 16)
ODD_TILE = (8, 48) if AVX512 else (4, 24)
CONV_TILE = (7, 32) if AVX512 else (4, 16)
# exp(r) for |r| <= ln(2)/2, highest power first; least-squares fit, relative error 8e-8.
_EXP_COEFFICIENTS = (0.008291747, 0.041915236, 0.16667664, 0.49998897, 0.99999967, 1.0000001)

Block: TypeAlias = SBlockRV | str
Parallel = Callable[[LoopRV], None]
"""Marks the loop worth threading. TVM refuses that after decompose_reduction, so call it early."""
Plan = tuple[Tensor, Callable[[Schedule, Parallel], None]]
"""The output tensor and the function that schedules it."""


@dataclass(frozen=True)
class Math:
    """A choice of elementwise functions. Each adds one block, which the schedule inlines."""

    exp: Callable[[Tensor], Tensor]
    erf: Callable[[Tensor], Tensor]


def _exp_nonpositive(x: Tensor) -> Tensor:
    """exp(x) for x <= 0 as 2^n * p(r), in fewer operations than topi.fast_exp."""

    def element(*at: tirx.Var) -> tirx.Expr:
        clamped = tirx.max(x[at], -87.0)
        n = tirx.nearbyint(clamped * math.log2(math.e))
        r = n * -math.log(2.0) + clamped
        p = reduce(lambda high, low: high * r + low, _EXP_COEFFICIENTS)
        return p * tirx.reinterpret("float32", (n.astype("int32") + 127) << 23)

    return te.compute(x.shape, element, name="exp")


POLYNOMIAL = Math(_exp_nonpositive, topi.fast_erf)
LIBM = Math(topi.exp, topi.erf)


def _vectorize(sch: Schedule, loop: LoopRV, unroll: bool = False) -> None:
    outer, lanes = sch.split(loop, [None, LANES])
    sch.vectorize(lanes)
    if unroll:
        sch.unroll(outer)


def _unroll_tile(sch: Schedule, block: Block) -> None:
    """Turn the block's two innermost loops into straight-line vector code."""
    *_, rows, columns = sch.get_loops(block)
    sch.unroll(rows)
    _vectorize(sch, columns, unroll=True)


def _accumulate_in_registers(sch: Schedule, block: Block, first_reduction: LoopRV) -> None:
    sch.set_scope(block, 0, "local")
    _unroll_tile(sch, block)
    sch.decompose_reduction(block, first_reduction)


def _register_tile(sch: Schedule, block: str, under: LoopRV) -> None:
    """Compute one tile of a matrix product under a loop, with the reduction outermost."""
    sch.compute_at(block, under)
    *_, rows, columns, reduction = sch.get_loops(block)
    sch.reorder(reduction, rows, columns)
    _accumulate_in_registers(sch, block, reduction)


def _reduce_by_lanes(sch: Schedule, block: str, row: LoopRV, width: int) -> None:
    """Compute a row reduction under `row`: `width` partial results, then a tree over them."""
    stages = []  # left in global scope: "local" ones go to the heap, small global ones do not
    for lanes in sorted({width, LANES, 4}, reverse=True):  # rfactor fails after compute_at
        _, inner = sch.split(sch.get_loops(block)[-1], [None, lanes])
        stages.append(sch.rfactor(inner, -1))
    sch.compute_at(block, row)
    for partials in reversed(stages):
        sch.compute_at(partials, row)
        *_, lane, step = sch.get_loops(partials)
        sch.reorder(step, lane)
        sch.vectorize(lane)
    for partials in stages:
        sch.decompose_reduction(partials, sch.get_loops(partials)[-2])


def _product(a: Tensor, b: Tensor, width: int) -> Tensor:
    """A @ B through zero-padded panels of B, `width` columns each. The result is padded too."""
    m, depth, n = int(a.shape[0]), int(a.shape[1]), int(b.shape[1])
    panels = -(-n // width)

    def pack(p: tirx.Var, k: tirx.Var, j: tirx.Var) -> tirx.Expr:
        column = p * width + j
        return tirx.if_then_else(column < n, b[k, column], 0.0) if n % width else b[k, column]

    packed = te.compute((panels, depth, width), pack, name="packed")
    k = te.reduce_axis((0, depth), "k")
    return te.compute(
        (m, panels * width),
        lambda i, j: te.sum(a[i, k] * packed[j // width, k, j % width], axis=k),
        name="acc",
    )


def _schedule_product(
    sch: Schedule, parallel: Parallel, height: int, width: int, group: int = 1
) -> None:
    """Tile `out`; pack `group` panels at a time, and compute `acc` one register tile at a time."""
    i, j = sch.get_loops("out")
    i_outer, i_inner = sch.split(i, [None, height])
    j_outer, j_middle, j_inner = sch.split(j, [None, group, width])
    sch.reorder(j_outer, j_middle, i_outer, i_inner, j_inner)
    parallel(j_outer)
    _register_tile(sch, "acc", i_outer)
    sch.compute_at("packed", j_outer, preserve_unit_loops=True)
    *_, panel, row, _ = sch.get_loops("packed")
    sch.reorder(row, panel)
    _vectorize(sch, sch.get_loops("packed")[-1], unroll=True)


def _matmul(a: Tensor, b: Tensor, tile: tuple[int, int] = TILE) -> Plan:
    height, width = tile
    acc = _product(a, b, width)
    out = te.compute((a.shape[0], b.shape[1]), lambda i, j: acc[i, j], name="out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        _schedule_product(sch, parallel, height, width)
        _unroll_tile(sch, "out")

    return out, schedule


def _matmul_unpacked(a: Tensor, b: Tensor, tile: tuple[int, int] = TILE) -> Plan:
    height, width = tile
    out, _ = _matmul(a, b, tile)

    def schedule(sch: Schedule, _parallel: Parallel) -> None:
        sch.compute_inline("packed")
        i, j, k = sch.get_loops("acc")
        i_outer, i_inner = sch.split(i, [None, height])
        j_outer, j_inner = sch.split(j, [None, width])
        sch.reorder(j_outer, i_outer, k, i_inner, j_inner)
        sch.reverse_compute_at("out", i_outer)
        _unroll_tile(sch, "out")
        _accumulate_in_registers(sch, "acc", k)

    return out, schedule


def _dense_gelu(x: Tensor, w: Tensor, bias: Tensor, fns: Math = POLYNOMIAL) -> Plan:
    (height, width), group = TILE, 4
    acc = _product(x, w, width)
    y = te.compute(acc.shape, lambda i, j: acc[i, j] + bias[j], name="y")
    erf = fns.erf(te.compute(y.shape, lambda i, j: y[i, j] * math.sqrt(0.5), name="scaled"))
    out = te.compute(y.shape, lambda i, j: 0.5 * y[i, j] * (1.0 + erf[i, j]), name="out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        for block in (erf.op.name, "scaled", "y"):
            sch.compute_inline(block)
        _schedule_product(sch, parallel, height, width, group)
        _vectorize(sch, sch.get_loops("out")[-1], unroll=True)

    return out, schedule


def _conv2d(x: Tensor, w: Tensor, bias: Tensor, tile: tuple[int, int] = CONV_TILE) -> Plan:
    pixels, width = tile
    _, size, _, channels = map(int, x.shape)
    padded = te.compute(
        (size + 2, size + 2, channels),
        lambda i, j, c: tirx.if_then_else(
            tirx.all(i >= 1, i <= size, j >= 1, j <= size), x[0, i - 1, j - 1, c], 0.0
        ),
        name="padded",
    )
    r, s, c = (te.reduce_axis((0, extent)) for extent in (3, 3, channels))
    acc = te.compute(
        (size, size, channels),
        lambda i, j, o: te.sum(padded[i + r, j + s, c] * w[r, s, c, o], axis=[r, s, c]),
        name="acc",
    )
    out = te.compute(x.shape, lambda _, i, j, o: tirx.max(acc[i, j, o] + bias[o], 0.0), name="out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        _, i, j, o = sch.get_loops("out")
        band, i_inner = sch.split(i, [None, 14])
        j_outer, j_inner = sch.split(j, [None, pixels])
        o_outer, o_inner = sch.split(o, [None, width])
        sch.reorder(o_outer, i_inner, j_outer, j_inner, o_inner)
        parallel(band)
        sch.compute_at("acc", j_outer)
        sch.compute_at("padded", band)
        _vectorize(sch, sch.get_loops("padded")[-1], unroll=True)
        *_, rows, columns, tap_row, tap_column, channel = sch.get_loops("acc")
        sch.reorder(tap_row, tap_column, channel, rows, columns)
        _accumulate_in_registers(sch, "acc", tap_row)
        _unroll_tile(sch, "out")

    return out, schedule


def _row_reduce(
    name: str, x: Tensor, reducer: Callable[..., tirx.Expr], term: Callable[..., tirx.Expr]
) -> Tensor:
    k = te.reduce_axis((0, x.shape[-1]), "k")
    return te.compute(x.shape[:-1], lambda *row: reducer(term(*row, k), axis=k), name=name)


def _exponentials(x: Tensor, fns: Math) -> tuple[Tensor, Tensor]:
    """exp(x - max) and the reciprocal of its sum, along the last axis."""
    peak = _row_reduce("peak", x, te.max, x)
    e = fns.exp(te.compute(x.shape, lambda *at: x[at] - peak[at[:-1]], name="shifted"))
    total = _row_reduce("total", e, te.sum, e)
    return e, te.compute(total.shape, lambda *row: 1.0 / total[row], name="scale")


def _schedule_exponentials(sch: Schedule, exp: str, row: LoopRV) -> None:
    sch.compute_inline("shifted")
    sch.compute_at("scale", row)
    _reduce_by_lanes(sch, "total", row, 4 * LANES)
    sch.compute_at(exp, row)
    _vectorize(sch, sch.get_loops(exp)[-1])
    _reduce_by_lanes(sch, "peak", row, 4 * LANES)


def _softmax(x: Tensor, fns: Math = POLYNOMIAL) -> Plan:
    e, scale = _exponentials(x, fns)
    out = te.compute(x.shape, lambda i, j: e[i, j] * scale[i], name="out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        row, column = sch.get_loops("out")
        parallel(row)
        _schedule_exponentials(sch, e.op.name, row)
        _vectorize(sch, column)

    return out, schedule


def _layer_norm(x: Tensor, gamma: Tensor, beta: Tensor) -> Plan:
    share = 1.0 / int(x.shape[1])
    total = _row_reduce("total", x, te.sum, x)

    def centred(i: tirx.Var, j: tirx.Var) -> tirx.Expr:
        return x[i, j] - total[i] * share

    squares = _row_reduce("squares", x, te.sum, lambda i, j: centred(i, j) * centred(i, j))
    scale = te.compute(
        total.shape, lambda i: tirx.rsqrt(squares[i] * share + LAYER_NORM_EPSILON), name="scale"
    )
    out = te.compute(x.shape, lambda i, j: centred(i, j) * scale[i] * gamma[j] + beta[j], "out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        row, column = sch.get_loops("out")
        parallel(row)
        sch.compute_at("scale", row)
        _reduce_by_lanes(sch, "squares", row, 4 * LANES)
        _reduce_by_lanes(sch, "total", row, 4 * LANES)
        _vectorize(sch, column)

    return out, schedule


def _blur(x: Tensor, height: int = 8) -> Plan:
    size = int(x.shape[0]) - 2
    third = 1.0 / 3.0
    rows = te.compute(
        (size + 2, size), lambda i, j: (x[i, j] + x[i, j + 1] + x[i, j + 2]) * third, name="rows"
    )
    out = te.compute(
        (size, size), lambda i, j: (rows[i, j] + rows[i + 1, j] + rows[i + 2, j]) * third, "out"
    )

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        i, j = sch.get_loops("out")
        i_outer, i_inner = sch.split(i, [None, height])
        j_outer, j_inner = sch.split(j, [None, LANES])
        sch.reorder(i_outer, j_outer, i_inner, j_inner)
        parallel(i_outer)
        sch.compute_at("rows", j_outer)
        _unroll_tile(sch, "rows")
        _unroll_tile(sch, "out")

    return out, schedule


def _multiply(a: Tensor, b: Tensor) -> Plan:
    out = te.compute(a.shape, lambda i, j: a[i, j] * b[i, j], name="out")

    def schedule(sch: Schedule, _parallel: Parallel) -> None:
        _vectorize(sch, sch.fuse(*sch.get_loops("out")))

    return out, schedule


def _transpose(x: Tensor, rows: int = 8) -> Plan:
    out = te.compute(x.shape[::-1], lambda i, j: x[j, i], name="out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        i, j = sch.get_loops("out")
        i_outer, i_middle, i_inner = sch.split(i, [None, rows, LANES])
        j_outer, j_inner = sch.split(j, [None, LANES])
        sch.reorder(i_outer, j_outer, i_middle, i_inner, j_inner)
        parallel(i_outer)
        loaded = sch.cache_read("out", 0, "global")
        sch.compute_at(loaded, i_middle)
        for block in (loaded, "out"):
            *_, row, column = sch.get_loops(block)
            sch.unroll(row)
            sch.vectorize(column)

    return out, schedule


def _attention(q: Tensor, k: Tensor, v: Tensor, fns: Math = POLYNOMIAL, band: int = 16) -> Plan:
    heads, tokens, dims = map(int, q.shape)
    height, width = TILE
    keys = te.compute(
        (heads, tokens // width, dims, width),
        lambda h, p, d, j: k[h, p * width + j, d] * 0.125,
        name="keys",
    )
    d = te.reduce_axis((0, dims), "d")
    dots = te.compute(
        (heads, tokens, tokens),
        lambda h, i, j: te.sum(q[h, i, d] * keys[h, j // width, d, j % width], axis=d),
        name="dots",
    )
    scores = te.compute(dots.shape, lambda h, i, j: dots[h, i, j], name="scores")
    e, scale = _exponentials(scores, fns)
    t = te.reduce_axis((0, tokens), "t")
    acc = te.compute(q.shape, lambda h, i, j: te.sum(e[h, i, t] * v[h, t, j], axis=t), name="acc")
    out = te.compute(q.shape, lambda h, i, j: acc[h, i, j] * scale[h, i], name="out")

    def schedule(sch: Schedule, parallel: Parallel) -> None:
        head, i, _ = sch.get_loops("out")
        parallel(head)
        queries, i_middle, _ = sch.split(i, [None, band // height, height])
        _register_tile(sch, "acc", i_middle)
        _unroll_tile(sch, "out")
        sch.compute_at("scale", queries)
        row = sch.get_loops("scale")[-1]
        sch.compute_inline("shifted")
        _reduce_by_lanes(sch, "total", row, LANES)
        sch.compute_at(e.op.name, queries)
        *_, row, column = sch.get_loops(e.op.name)
        _vectorize(sch, column)
        _reduce_by_lanes(sch, "peak", row, 4 * LANES)
        sch.compute_at("scores", queries)
        *_, i, j = sch.get_loops("scores")
        i_outer, i_inner = sch.split(i, [None, height])
        j_outer, j_inner = sch.split(j, [None, width])
        sch.reorder(j_outer, i_outer, i_inner, j_inner)
        _register_tile(sch, "dots", i_outer)
        _unroll_tile(sch, "scores")
        sch.compute_at("keys", head)
        _vectorize(sch, sch.get_loops("keys")[-1])

    return out, schedule


_PLANS: dict[str, Callable[..., Plan]] = {
    "matmul_1024": _matmul,
    "matmul_odd": partial(_matmul, tile=ODD_TILE),
    "matmul_small": _matmul_unpacked,
    "dense_gelu": _dense_gelu,
    "conv2d": _conv2d,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "blur": _blur,
    "mul_100x500": _multiply,
    "transpose": _transpose,
    "attention": _attention,
}
_TRANSCENDENTAL = {"dense_gelu", "softmax", "attention"}


@cache
def host_target() -> tvm.target.Target:
    """The host CPU by name; a plain "llvm" target would mean baseline x86-64."""
    cpu = tvm.get_global_func("target.llvm_get_system_cpu")()
    return tvm.target.Target({"kind": "llvm", "mcpu": str(cpu)})


def describe() -> dict[str, str]:
    """The version and the target."""
    llvm = tvm.target.codegen.llvm_version_major()
    return {"tvm": f"{tvm.__version__} (LLVM {llvm}, {host_target().attrs['mcpu']})"}


def _schedule(
    plan: Callable[..., Plan], shapes: list[Shape], threads: int
) -> tuple[Schedule, float]:
    """The scheduled program, and the seconds that scheduling took."""
    placeholders = [te.placeholder(shape, "float32", f"in{n}") for n, shape in enumerate(shapes)]
    out, schedule = plan(*placeholders)
    func = te.create_prim_func([*placeholders, out])
    start = time.perf_counter()
    sch = Schedule(func)
    schedule(sch, sch.parallel if threads > 1 else lambda _: None)
    return sch, time.perf_counter() - start


def scheduled(workload: Workload, threads: int) -> tvm.IRModule:
    """The program that `build` compiles."""
    return _schedule(_PLANS[workload.name], [*workload.inputs], threads)[0].mod


def _compile(plan: Callable[..., Plan], inputs: list[F32], output: F32, threads: int) -> Kernel:
    sch, schedule_seconds = _schedule(plan, [x.shape for x in inputs], threads)
    start = time.perf_counter()
    module = tvm.compile(sch.mod, host_target()).jit()
    module.get_function("main")  # machine code is generated here, not in tvm.compile
    compiled = time.perf_counter()
    tensors = [tvm.runtime.from_dlpack(array) for array in (*inputs, output)]

    def run(count: int) -> float:
        return float(module.time_evaluator("main", tvm.cpu(), number=count)(*tensors).mean)

    return Kernel(run, compiled - start, schedule_seconds, lambda: module.inspect_source("s"))


def build(workload: Workload, inputs: list[F32], output: F32, threads: int) -> Kernel:
    """The workload under its hand schedule."""
    return _compile(_PLANS[workload.name], inputs, output, threads)


def build_libm(workload: Workload, inputs: list[F32], output: F32, threads: int) -> Kernel | None:
    """The same schedule with the stock exp or erf, for the workloads that use one."""
    if workload.name not in _TRANSCENDENTAL:
        return None
    return _compile(partial(_PLANS[workload.name], fns=LIBM), inputs, output, threads)


def warm_up() -> None:
    """Pay LLVM's start-up now, so that no workload's compile time includes it."""
    workload = WORKLOADS["mul_100x500"]
    build(workload, workload.make_inputs(), aligned(workload.output), 1)
