"""Time tir, TVM, Halide, numpy/OpenBLAS and onnxruntime on a fixed set of f32 kernels.

Every result is checked against a float64 reference; the exit status is 1 if any is wrong.
All read the same 64-byte aligned inputs, with warm caches, and take turns in short rounds so
that a busy machine slows them alike. `benches/run` builds and installs what this needs.

Entries:
    tir          hand schedule, for fixed sizes
    tir_symbolic the same schedule, for any sizes
    tir_import   TVM's scheduled program, read unchanged
    tir_auto     automatic schedule; tir_auto_te starts from TVM's plain formula
    tir_tuned    after a search, with --tune; tir_tuned_te likewise
    tvm          hand schedule, with polynomial exp and erf
    tvm_libm     the same schedule with the stock exp and erf
    halide       hand schedule, with fast_exp
    numpy        OpenBLAS and ufuncs, temporaries preallocated
    ort          onnxruntime, every operand given at run time (as for the peers above)
    ort_const    onnxruntime with constant weights, which it packs before the timing
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workloads import Kernel, Peer, Workload

TOLERANCE = 1e-5  # on the largest error, relative to the largest reference value
ROUNDS = 5
ROUND_SECONDS = 0.08
SAMPLE_SECONDS = 0.0005
POOL_SETTLE_SECONDS = 0.15


@dataclass(frozen=True)
class Result:
    """One peer's figures for one workload. Times are in seconds."""

    workload: str
    peer: str
    best: float
    median: float
    samples: int
    gflops: float | None
    compile_seconds: float | None
    schedule_seconds: float | None
    error: float
    correct: bool

    @property
    def seconds_to_code(self) -> float:
        """Scheduling and compiling together."""
        return (self.compile_seconds or 0.0) + (self.schedule_seconds or 0.0)


def configure_environment(threads: int, avx2: bool) -> None:
    """Set what the libraries read as they load; must precede importing any of them."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # let OpenBLAS detect the CPU
        os.environ.pop(name, None)
    if avx2:
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    for name in ("OPENBLAS_NUM_THREADS", "TVM_NUM_THREADS", "HL_NUM_THREADS"):
        os.environ[name] = str(threads)
    os.environ["TVM_BIND_THREADS"] = "0"  # leave the affinity to the caller
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # the pages a plain malloc gives


def load_peers(args: argparse.Namespace) -> tuple[dict[str, Peer], dict[str, str]]:
    """The peers by name, and each library's version and target."""
    import halide_peer
    import library_peer
    import tir_peer
    import tvm_peer

    peers = tir_peer.peers(args.tir, "avx2" if args.avx2 else "host", args.tune) | {
        "tvm": tvm_peer.build,
        "tvm_libm": tvm_peer.build_libm,
        "halide": halide_peer.build,
        "numpy": library_peer.build_numpy,
        "ort": library_peer.build_ort,
        "ort_const": library_peer.build_ort_const,
    }
    wanted = [name for name in peers if args.tune or "tuned" not in name]
    if args.avx2:  # the other peers cannot be held to it
        wanted = [name for name in wanted if name.startswith(("tir", "numpy"))]
    peers = {name: peers[name] for name in (args.entries.split(",") if args.entries else wanted)}
    tvm_peer.warm_up()
    halide_peer.warm_up()
    return peers, tvm_peer.describe() | halide_peer.describe() | library_peer.describe()


def sample(kernels: dict[str, Kernel], threads: int) -> dict[str, list[float]]:
    """Seconds per run, many times over, with the peers taking turns."""
    samples: dict[str, list[float]] = {name: [] for name in kernels}
    for _ in range(ROUNDS):
        for name, kernel in kernels.items():
            if threads > 1:  # the previous peer's idle workers spin for a while
                time.sleep(POOL_SETTLE_SECONDS)
            count = max(1, round(SAMPLE_SECONDS / min(kernel.run(1), kernel.run(1))))
            deadline = time.perf_counter() + ROUND_SECONDS
            samples[name].append(kernel.run(count))
            while time.perf_counter() < deadline:
                samples[name].append(kernel.run(count))
    return samples


def measure(
    workload: Workload, peers: dict[str, Peer], threads: int, assembly_dir: Path | None
) -> list[Result]:
    """Build, check and time every peer that covers the workload."""
    from workloads import aligned

    inputs = workload.make_inputs()
    expected = workload.reference(*(array.astype("float64") for array in inputs))
    output = aligned(workload.output)
    kernels: dict[str, Kernel] = {}
    errors: dict[str, float] = {}
    for name, build in peers.items():
        kernel = build(workload, inputs, output, threads)
        if kernel is None:
            continue
        output.fill(float("nan"))
        kernel.run(1)
        kernels[name] = kernel
        errors[name] = float(abs(output - expected).max() / abs(expected).max())
        if assembly_dir and kernel.assembly:
            (assembly_dir / f"{workload.name}.{name}.s").write_text(kernel.assembly())
    return [
        Result(
            workload=workload.name,
            peer=name,
            best=min(times),
            median=statistics.median(times),
            samples=len(times),
            gflops=workload.flops / min(times) / 1e9 if workload.flops else None,
            compile_seconds=kernels[name].compile_seconds,
            schedule_seconds=kernels[name].schedule_seconds,
            error=errors[name],
            correct=errors[name] <= TOLERANCE,
        )
        for name, times in sample(kernels, threads).items()
    ]


HEADER = (
    f"{'workload':<14}{'entry':<13}{'best s':>11}{'median s':>11}{'GFLOP/s':>9}"
    f"{'compile s':>11}{'schedule s':>12}{'error':>9}"
)


def format_row(result: Result) -> str:
    """One line of the table under `HEADER`."""

    def cell(value: float | None, width: int, digits: int) -> str:
        return ("-" if value is None else f"{value:.{digits}f}").rjust(width)

    return (
        f"{result.workload:<14}{result.peer:<13}{result.best:>11.3e}{result.median:>11.3e}"
        f"{cell(result.gflops, 9, 1)}{cell(result.compile_seconds, 11, 3)}"
        f"{cell(result.schedule_seconds, 12, 4)}{result.error:>9.0e}"
        f"{'' if result.correct else '  WRONG'}"
    )


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("--only", metavar="NAME,...", help="workloads to run (default: all)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--asm", type=Path, metavar="DIR", help="save TVM's and Halide's assembly")
    parser.add_argument("--tir", type=Path, required=True, help="the built `workloads` program")
    parser.add_argument("--entries", metavar="NAME,...", help="entries to run (default: all)")
    parser.add_argument(
        "--tune", type=float, default=0, metavar="S", help="tune each for S seconds"
    )
    parser.add_argument("--avx2", action="store_true", help="hold tir and OpenBLAS to AVX2")
    parser.add_argument("--shapes", type=int, choices=(1, 2, 3), default=1, help="set of shapes")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios")
    args = parser.parse_args()
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    configure_environment(args.threads, args.avx2)

    from ratios import draw_chart, format_table, ratios
    from workloads import SHAPE_SETS, WORKLOADS

    names = list(WORKLOADS) if args.only is None else args.only.split(",")
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"unknown workloads {unknown}; choose from {', '.join(WORKLOADS)}")
    if args.asm:
        args.asm.mkdir(parents=True, exist_ok=True)

    peers, versions = load_peers(args)
    if not args.json:
        print(*(f"{name}: {text}" for name, text in versions.items()), sep="\n")
        print(f"threads: {args.threads}\n\n{HEADER}")
    results: list[Result] = []
    for name in names:
        rows = measure(SHAPE_SETS[args.shapes - 1][name], peers, args.threads, args.asm)
        results += rows
        if not args.json:
            print(*map(format_row, rows), sep="\n", flush=True)
    if args.json:
        report = {"threads": args.threads, "versions": versions, "results": [*map(asdict, results)]}
        print(json.dumps(report | {"ratios": ratios(results)}, indent=1))
    else:
        print(f"\n{format_table(ratios(results))}")
    if args.chart:
        draw_chart(ratios(results), f"tir on {args.threads} thread(s)", args.chart)
    return 0 if all(result.correct for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
