"""Time the table of `benches/operators/README.md` in tir, onnxruntime, ggml, numpy and C.

Every result is checked against numpy's; the exit status is 1 if any is wrong. All take turns in
short rounds. `benches/run operators` builds and installs what this needs.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnxruntime as ort
from threadpoolctl import threadpool_limits

import ggml_peer
from ggml_peer import Array
from operator_cases import FOLDER, Case, make_case

ROUNDS = 3
SAMPLE_SECONDS = 0.0002
POOL_SETTLE_SECONDS = 0.15


@dataclass(frozen=True)
class Row:
    """A line of the table."""

    kernel: str
    arguments: list[str]
    constants: list[str]

    def make_case(self) -> Case:
        pairs = (argument.split("=") for argument in self.arguments)
        return make_case(self.kernel, {name: json.loads(value) for name, value in pairs})


def read_table() -> list[Row]:
    text = (FOLDER / "README.md").read_text()
    lines = re.findall(r"^\| `(\w+)` \|(.*)\|(.*)\|$", text, re.MULTILINE)
    return [Row(kernel, sizes.split(), constants.split()) for kernel, sizes, constants in lines]


class Tir:
    """The `tir` command, on a row's inputs."""

    def __init__(self, program: Path, row: Row, case: Case, threads: int, scratch: Path) -> None:
        self.program, self.case, self.scratch = program, case, scratch
        self.options = [str(FOLDER / f"{row.kernel}.tir"), "--auto", f"--threads={threads}"]
        self.options += [f"--arg={argument}" for argument in row.arguments]
        self.options += [f"--constant={name}" for name in row.constants]
        for name, array in case.inputs.items():
            np.save(scratch / f"{name}.npy", array)
            self.options.append(f"--arg={name}={scratch / name}.npy")

    def outputs(self) -> list[Array]:
        files = {name: self.scratch / f"{name}.out.npy" for name in self.case.expected}
        saves = [f"--save={name}={file}" for name, file in files.items()]
        subprocess.run([self.program, "run", *self.options, *saves], check=True)
        return [np.load(file) for file in files.values()]

    def best(self, seconds: float) -> float:
        command = [str(self.program), "bench", *self.options, "--json", f"--seconds={seconds}"]
        return json.loads(subprocess.check_output(command))["best"]


def best_of(call: Callable[[], object], seconds: float) -> float:
    """The least time of a call. Brief ones are timed in batches, as by `tir bench`."""
    timer, deadline = timeit.Timer(call), time.perf_counter() + seconds
    best = timer.timeit(1)
    while time.perf_counter() < deadline:
        count = max(1, round(SAMPLE_SECONDS / best))
        best = min(best, timer.timeit(count) / count)
    return best


def agrees(outputs: Iterable[Array], case: Case, tolerance: float) -> bool:
    return all(
        np.abs(found.astype(np.float64).ravel() - expected.ravel()).max()
        <= tolerance * np.abs(expected).max()
        for found, expected in zip(outputs, case.expected.values(), strict=True)
    )


def measure(row: Row, args: argparse.Namespace) -> tuple[dict[str, float], list[str]]:
    """The seconds of tir and of each peer, and the names of those that are wrong."""
    case = row.make_case()
    with tempfile.TemporaryDirectory() as scratch:
        tir = Tir(args.tir, row, case, args.threads, Path(scratch))
        wrong = [] if agrees(tir.outputs(), case, case.tolerance) else ["tir"]
        peers = {name: bind(args.threads) for name, bind in case.peers.items()}
        if args.threads > 1:  # tir runs alone where that is faster, so the others may too
            alone = (name for name in case.peers if name != "numpy")
            peers |= {f"{name}, alone": case.peers[name](1) for name in alone}
        for name, (call, outputs) in peers.items():
            call()
            if not agrees(outputs(), case, case.peer_tolerance):
                wrong.append(name)

        best, seconds = dict.fromkeys(["tir", *peers], float("inf")), args.seconds / ROUNDS
        for name in [*best] * ROUNDS:
            if args.threads > 1:  # the previous peer's idle workers spin for a while
                time.sleep(POOL_SETTLE_SECONDS)
            taken = tir.best(seconds) if name == "tir" else best_of(peers[name][0], seconds)
            best[name] = min(best[name], taken)
    return best, wrong


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tir", type=Path, required=True, help="the built `tir` command")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("--only", default="", metavar="NAME,...", help="how kernels' names start")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each entry; default: 0.3")
    args = parser.parse_args()
    if args.threads < 1 or not args.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    if not args.tir.is_file():
        parser.error(f"there is no {args.tir}")
    rows = [row for row in read_table() if row.kernel.startswith(tuple(args.only.split(",")))]
    if not rows:
        parser.error(f"no kernel's name starts with {args.only}")
    threadpool_limits(args.threads, "blas")

    print(f"numpy {np.__version__}, onnxruntime {ort.__version__}, {ggml_peer.describe()}")
    print(f"threads: {args.threads}\n\n| Kernel | Arguments | tir, µs | Peer | Its µs | Ratio |")
    print("|---|---|--:|---|--:|--:|")
    ratios, passed = [], True
    for row in rows:
        best, wrong = measure(row, args)
        ours, peer = best.pop("tir"), min(best, key=best.__getitem__)
        ratios.append(best[peer] / ours)
        passed &= not wrong
        verdict = f" WRONG: {', '.join(wrong)}" if wrong else ""
        print(
            f"| `{row.kernel}` | {' '.join(row.arguments)} | {ours * 1e6:.1f} | {peer} "
            f"| {best[peer] * 1e6:.1f} | {ratios[-1]:.2f}{verdict} |",
            flush=True,
        )
    print(f"\ngeometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
