"""tir's entries in the benchmark. Each runs in a process of the `workloads` program."""

import json
import subprocess
import tempfile
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import formulas
import tvm_peer
from workloads import F32, Kernel, Peer, Workload


class _Server:
    """One compiled kernel, with its own copy of the arrays."""

    def __init__(self, program: Path, job: dict[str, Any], inputs: list[F32], output: F32) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="tir-bench-")
        self.unread: F32 | None = output
        for position, array in enumerate(inputs):
            array.tofile(Path(self.folder.name) / str(position))
        self.process = subprocess.Popen(
            [program, "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        weakref.finalize(self, self.process.communicate)
        shapes = [array.shape for array in (*inputs, output)]
        self.report = self.ask(job | {"folder": self.folder.name, "shapes": shapes})

    def ask(self, request: object) -> dict[str, float]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply: dict[str, float] = json.loads(self.process.stdout.readline())
        return reply

    def run(self, count: int) -> float:
        if self.unread is not None:
            saved = np.fromfile(Path(self.folder.name) / "output", dtype=np.float32)
            self.unread[...] = saved.reshape(self.unread.shape)
            self.unread = None
        return self.ask(count)["seconds"]


def peers(program: Path, target: str, tuning_seconds: float) -> dict[str, Peer]:
    """Each way of running a workload through tir, by name."""

    def build(
        mode: str, source: str, workload: Workload, inputs: list[F32], output: F32, threads: int
    ) -> Kernel:
        job = {"formula": workload.formula, "mode": mode, "target": target, "threads": threads}
        job["seconds"] = tuning_seconds
        if source == "te":
            job["script"] = formulas.prim_func(workload).script()
        elif source == "tvm":
            job["script"] = tvm_peer.scheduled(workload, threads).script()
        server = _Server(program, job, inputs, output)
        return Kernel(server.run, server.report["compile"], server.report["schedule"])

    return {
        "tir": partial(build, "hand", "tir"),
        "tir_symbolic": partial(build, "symbolic", "tir"),
        "tir_import": partial(build, "as written", "tvm"),
        "tir_auto": partial(build, "auto", "tir"),
        "tir_auto_te": partial(build, "auto", "te"),
        "tir_tuned": partial(build, "tuned", "tir"),
        "tir_tuned_te": partial(build, "tuned", "te"),
    }
