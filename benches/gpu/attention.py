"""Prints the seconds of one call of PyTorch's attention.

Arguments: f32 or f16, true if it is causal, the heads, the tokens and the depth.
"""

import statistics
import sys
import time

import torch

CALLS = 20


def main() -> None:
    element, is_causal, *sizes = sys.argv[1:]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = {"f32": torch.float32, "f16": torch.float16}[element]
    shape = [1, *map(int, sizes)]
    q, k, v = (torch.rand(shape, dtype=dtype, device=device) * 2 - 1 for _ in range(3))

    def sample() -> float:
        started = time.perf_counter()
        for _ in range(CALLS):
            y = torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=is_causal == "true"
            )
        # Reading an element waits for the device.
        y[0, 0, 0, 0].item()
        return (time.perf_counter() - started) / CALLS

    print(statistics.median(sample() for _ in range(7)))


if __name__ == "__main__":
    main()
