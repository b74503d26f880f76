"""Checks the embeddings against onnxruntime's, and times the two in turns.

Needs onnxruntime, numpy, tokenizers 0.22 and huggingface_hub, and a release build.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

Tokens = NDArray[np.int64]
Encode = Callable[[Tokens, Tokens], tuple[float, NDArray[np.float32]]]
"""Takes the tokens and their mask; gives the seconds taken and a unit vector for each row."""

ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
LEAST_COSINE = 0.9999
ROUNDS = 4
ROUND_SECONDS = 0.3
POOL_SETTLE_SECONDS = 0.1
TEXT = "A compiler turns a formula into loops, and a schedule decides how those loops run. "


def start_tir(program: Path, threads: int) -> Encode:
    """The example program, in a process of its own."""
    command = [str(program), "--serve", f"--threads={threads}"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def encode(tokens: Tokens, mask: Tokens) -> tuple[float, NDArray[np.float32]]:
        assert process.stdin and process.stdout
        batch = {"tokens": tokens.ravel().tolist(), "mask": mask.ravel().tolist()}
        print(json.dumps(batch | {"length": tokens.shape[1]}), file=process.stdin, flush=True)
        reply = json.loads(process.stdout.readline())
        return reply["seconds"], np.array(reply["embeddings"], np.float32).reshape(len(tokens), -1)

    return encode


def start_onnxruntime(model: str, threads: int) -> Encode:
    """onnxruntime with all its graph optimisations. Its time leaves out the pooling."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(model, options)

    def encode(tokens: Tokens, mask: Tokens) -> tuple[float, NDArray[np.float32]]:
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        start = time.perf_counter()
        (states,) = session.run(None, inputs)
        seconds = time.perf_counter() - start
        pooled = (states * mask[..., None]).sum(axis=1)
        return seconds, pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

    return encode


def make_batch(tokenizer: Tokenizer, rows: int, length: int) -> tuple[Tokens, Tokens]:
    """Real text. The first row is full, and the others are padded more and more."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    opening, *words, closing = tokenizer.encode(TEXT * length).ids
    tokens = np.zeros((rows, length), np.int64)
    for row in range(rows):
        tokens[row, : length - row] = [opening, *words[row : length - 2], closing]
    return tokens, (tokens != 0).astype(np.int64)


def best_seconds(encoders: list[Encode], tokens: Tokens, mask: Tokens) -> list[float]:
    """The least time of each, taking turns."""
    best = [float("inf")] * len(encoders)
    for _ in range(ROUNDS):
        for position, encode in enumerate(encoders):
            time.sleep(POOL_SETTLE_SECONDS)
            deadline = time.perf_counter() + ROUND_SECONDS
            while time.perf_counter() < deadline:
                best[position] = min(best[position], encode(tokens, mask)[0])
    return best


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).parent / "target/release/embeddings"
    parser.add_argument("--program", type=Path, default=built)
    program = parser.parse_args().program
    model = hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_MODEL, "tokenizer.json"))

    worst = 1.0
    for threads in (1, 2):
        encoders = []
        for name, start, path in (("tir", start_tir, program), ("ort", start_onnxruntime, model)):
            began = time.perf_counter()
            encoders.append(start(path, threads))  # type: ignore[operator]
            encoders[-1](*make_batch(tokenizer, 1, 16))
            print(f"{name}: first result after {time.perf_counter() - began:.3f} s")
        for rows, length in ((1, 16), (1, 128), (32, 128), (5, 37)):
            batch = make_batch(tokenizer, rows, length)
            ours, theirs = (encode(*batch)[1] for encode in encoders)
            cosine = float((ours * theirs).sum(axis=1).min())
            worst = min(cosine, worst)
            tir, peer = best_seconds(encoders, *batch)
            print(
                f"{threads} thread(s) {rows:>2} x {length:<3}  tir {tir * 1e3:8.2f} ms  "
                f"ort {peer * 1e3:8.2f} ms  ratio {peer / tir:.2f}  cosine {cosine:.7f}"
            )
    return 0 if worst >= LEAST_COSINE else 1


if __name__ == "__main__":
    sys.exit(main())
