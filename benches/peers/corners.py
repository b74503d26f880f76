"""Times the pipeline of `examples/corners.rs` in tir and in Halide, and compares the pictures.

cargo build --release --example corners
python benches/peers/corners.py target/release/examples/corners [--threads N]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import halide as hl
import imageio.v3 as imageio
import numpy as np

HEIGHT, WIDTH = 1080, 1920
THRESHOLD = 2e7
TILES = [(40, 320), (32, 256), (64, 128), (16, 512), (32, WIDTH)]
STYLES = ["whole", "sliding", "jammed"]
ROUNDS = 3

x, y, xo, yo, xi, yi = (hl.Var(name) for name in ("x", "y", "xo", "yo", "xi", "yi"))
lane, row = hl.Var("lane"), hl.Var("row")


def blur(at: Callable[[int], hl.Expr]) -> hl.Expr:
    return (at(-2) + at(2) + (at(-1) + at(1)) * 4.0 + at(0) * 6.0) * 0.0625


def sobel(difference: Callable[[int], hl.Expr]) -> hl.Expr:
    return (difference(-1) + difference(0) * 2.0 + difference(1)) * 0.125


def window(a: hl.Func, b: hl.Func) -> hl.Expr:
    def line(down: int) -> hl.Expr:
        left, middle, right = (a[x + d, y + down] * b[x + d, y + down] for d in (-1, 0, 1))
        return left + middle + right

    return line(-1) + line(0) + line(1)


def pipeline(picture: hl.Buffer, tile: tuple[int, int], style: str) -> hl.Func:
    """Fused by tiles.

    A "sliding" stage keeps only the rows still needed, and a "jammed" one computes several at once.
    """
    padded, soft, sharp, dx, dy, marked = (hl.Func() for _ in range(6))
    padded[x, y] = hl.f32(hl.BoundaryConditions.repeat_edge(picture)[x, y])
    soft[x, y] = blur(lambda d: padded[x, y + d])
    sharp[x, y] = padded[x, y] * 2.0 - blur(lambda d: soft[x + d, y])
    dx[x, y] = sobel(lambda d: sharp[x + 1, y + d] - sharp[x - 1, y + d])
    dy[x, y] = sobel(lambda d: sharp[x + d, y + 1] - sharp[x + d, y - 1])
    xx, xy, yy = window(dx, dx), window(dx, dy), window(dy, dy)
    response = xx * yy - xy * xy - (xx + yy) * (xx + yy) * hl.f32(0.04)
    shade = hl.clamp(sharp[x, y], 0.0, 255.0) * 0.75
    marked[x, y] = hl.u8(hl.select(response > THRESHOLD, 255.0, shade))

    lanes = hl.get_host_target().natural_vector_size(hl.Float(32))
    marked.bound(x, 0, WIDTH).bound(y, 0, HEIGHT)
    marked.tile(x, y, xo, yo, xi, yi, tile[1], tile[0]).parallel(yo)
    for stage, rows in ((marked, 4), (dy, 6), (dx, 6), (sharp, 1), (soft, 4), (padded, 1)):
        across, down = (xi, yi) if stage is marked else (x, y)
        if stage is not marked:
            stage.store_at(marked, xo).compute_at(marked, yi if style == "sliding" else xo)
        if style == "jammed":
            stage.tile(across, down, lane, row, lanes, rows).vectorize(lane).unroll(row)
        else:
            stage.vectorize(across, lanes)
    marked.compile_jit()
    return marked


def halide_seconds(marked: hl.Func, output: hl.Buffer) -> float:
    return min(timeit.repeat(lambda: marked.realize(output), number=1, repeat=50))


def tir_seconds(command: list[str]) -> float:
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"in ([\d.]+) ms", report)[0]) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="the built example")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    os.environ["HL_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(args.threads)

    squares = np.random.default_rng(0).integers(0, 256, (HEIGHT // 24, WIDTH // 24), np.uint8)
    picture = squares.repeat(24, axis=0).repeat(24, axis=1)
    expected = np.zeros_like(picture)
    source, output = hl.Buffer(picture), hl.Buffer(expected)
    schedules = [pipeline(source, tile, style) for tile in TILES for style in STYLES]

    ours: list[float] = []
    theirs: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "in.png"), Path(folder, "out.png")
        imageio.imwrite(before, picture)
        for _ in range(ROUNDS):
            ours.append(tir_seconds([args.example, str(before), str(after)]))
            theirs.extend(halide_seconds(schedule, output) for schedule in schedules)
        found = imageio.imread(after)

    # Fused multiply-adds may tip a response that is right at the threshold.
    differing = np.count_nonzero(np.abs(found.astype(int) - expected) > 1)
    if differing > picture.size // 100_000:
        sys.exit(f"{differing} pixels differ from Halide's")
    print(f"tir     {min(ours) * 1e3:.3f} ms")
    print(f"Halide  {min(theirs) * 1e3:.3f} ms, the best of {len(schedules)} schedules")
    print(f"tir is {min(theirs) / min(ours):.2f}x as fast")


if __name__ == "__main__":
    main()
