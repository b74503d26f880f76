"""Counts the trials a second of `tir tune` and of TVM's MetaSchedule, on a 256x256x256 product.

cargo build --release -p tir-cli
python benches/peers/tuners.py target/release/tir

MetaSchedule gets a random cost model, so that it spends no time on training one.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tvm
from tvm import te
from tvm.s_tir import meta_schedule

from tvm_peer import host_target

SIDE = 256
CORES = len(os.sched_getaffinity(0))


def product() -> tvm.tirx.PrimFunc:
    a, b = (te.placeholder((SIDE, SIDE), "float32", name) for name in "ab")
    k = te.reduce_axis((0, SIDE), "k")
    c = te.compute((SIDE, SIDE), lambda i, j: te.sum(a[i, k] * b[k, j], k), "c")
    return te.create_prim_func([a, b, c])


def tune_in_tir(command: str, folder: Path) -> tuple[int, float]:
    """The number of trials, and the seconds of the best."""
    script = folder / "product.py"
    script.write_text(product().script())
    options = ["--seconds", "20", "--json", "--out", str(folder / "trace.json")]
    report = json.loads(subprocess.check_output([command, "tune", str(script), *options]))
    return report["trials"], report["best"]


def tune_in_tvm(trials: int, folder: Path) -> tuple[int, float]:
    """The same for MetaSchedule."""
    target = tvm.target.Target(dict(host_target().export()) | {"num-cores": CORES})
    with contextlib.redirect_stdout(sys.stderr):
        database = meta_schedule.tune_tir(
            product(), target, str(folder), trials, cost_model="random", num_tuning_cores=CORES
        )
    records = database.get_all_tuning_records()
    return len(records), min(float(run) for record in records for run in record.run_secs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the built `tir`")
    parser.add_argument("--trials", type=int, default=16, help="for MetaSchedule (default: 16)")
    args = parser.parse_args()
    tuners = {
        "tir": lambda folder: tune_in_tir(args.command, folder),
        "MetaSchedule": lambda folder: tune_in_tvm(args.trials, folder),
    }
    rates = []
    for name, tune in tuners.items():
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            trials, best = tune(Path(folder))
            seconds = time.perf_counter() - started
        rates.append(trials / seconds)
        print(f"{name:<13}{trials:>5} trials in {seconds:.1f} s, the best {best * 1e6:.0f} us")
    print(f"tir makes {rates[0] / rates[1]:.0f} times as many trials a second")


if __name__ == "__main__":
    main()
