"""Checks the logits and the top five against onnxruntime's, and times the two in turns.

Needs the packages of requirements.txt, and a release build. The exit status is 1 if a check fails.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import onnxruntime as ort
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from PIL import Image, ImageOps
from safetensors.numpy import load_file

Floats = NDArray[np.float32]
Classify = Callable[[Floats], tuple[float, Floats]]
"""Takes a prepared picture; gives the seconds taken and the logits."""

MODEL = "timm/resnet18.a1_in1k"
TOLERANCE = 1e-4  # on the largest error, relative to the largest logit
ROUNDS = 5
ROUND_SECONDS = 0.4
POOL_SETTLE_SECONDS = 0.1


def build_graph(folder: Path, shape: tuple[int, ...]) -> bytes:
    """The network as PyTorch has it. onnxruntime folds the batch norms and picks the layout."""
    weights = load_file(folder / "model.safetensors")
    nodes: list[NodeProto] = []

    def node(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        pad = weights[f"{name}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", conv("x", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        blocks = (f"layer{stage}.{number}" for number in count())
        for block in takewhile(lambda block: f"{block}.conv1.weight" in weights, blocks):
            stride = 2 if f"{block}.downsample.0.weight" in weights else 1
            y = node("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", stride))
            y = conv(y, f"{block}.conv2", f"{block}.bn2", 1)
            if stride > 1:
                x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = node("Relu", node("Add", y, x))
    x = node(
        "Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1
    )

    used = {name for each in nodes for name in each.input}
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    return model.SerializeToString()


def prepare(folder: Path, path: Path) -> Floats:
    """As timm does, with Pillow."""
    how = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    picture, side = ImageOps.exif_transpose(Image.open(path)).convert("RGB"), how["input_size"][1]
    shorter = int(side / how["crop_pct"])
    width, height = (int(shorter * length / min(picture.size)) for length in picture.size)
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))
    top, left = round((height - side) / 2), round((width - side) / 2)
    square = (pixels[top : top + side, left : left + side] / 255 - how["mean"]) / how["std"]
    return np.ascontiguousarray(square.transpose(2, 0, 1)[None], np.float32)


@contextmanager
def start_tir(command: list[str], threads: int) -> Iterator[Classify]:
    """The example program, in a process of its own."""
    command = [*command, "--serve", f"--threads={threads}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def classify(x: Floats) -> tuple[float, Floats]:
            assert process.stdin and process.stdout
            process.stdin.write(x.tobytes())
            process.stdin.flush()
            reply = json.loads(process.stdout.readline() or sys.exit("the program stopped"))
            return reply["seconds"], np.array(reply["logits"], np.float32)

        yield classify


def start_onnxruntime(graph: bytes, threads: int) -> Classify:
    """onnxruntime with all its graph optimisations."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def classify(x: Floats) -> tuple[float, Floats]:
        start = time.perf_counter()
        (logits,) = session.run(None, {"x": x})
        return time.perf_counter() - start, logits[0]

    return classify


def top_five(command: list[str], path: Path) -> list[int]:
    """What the program prints, from its own decoding and scaling."""
    lines = subprocess.check_output([*command, str(path)], text=True).splitlines()
    return [int(line.split()[1]) for line in lines[1:]]


def best_seconds(networks: list[Classify], x: Floats) -> list[float]:
    """The least time of each, taking turns."""
    best = [float("inf")] * len(networks)
    for _ in range(ROUNDS):
        for position, classify in enumerate(networks):
            time.sleep(POOL_SETTLE_SECONDS)
            deadline = time.perf_counter() + ROUND_SECONDS
            while time.perf_counter() < deadline:
                best[position] = min(best[position], classify(x)[0])
    return best


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).parent / "target/release/classify"
    parser.add_argument("pictures", nargs="+", type=Path, help="photographs, as JPEG or PNG")
    parser.add_argument("--program", type=Path, default=built)
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="default: download it")
    args = parser.parse_args()
    if missing := [path for path in (args.program, *args.pictures) if not path.is_file()]:
        parser.error(f"there is no {missing[0]}")
    files = ["config.json", "model.safetensors"]
    folder = args.model or Path(snapshot_download(MODEL, allow_patterns=files))
    command = [str(args.program), f"--model={folder}"]
    inputs = [prepare(folder, path) for path in args.pictures]
    graph = build_graph(folder, inputs[0].shape)

    passed, reference = True, start_onnxruntime(graph, 1)
    for path, x in zip(args.pictures, inputs, strict=True):
        found, expected = top_five(command, path), np.argsort(-reference(x)[1])[:5].tolist()
        print(f"{path.name}: tir {found}  ort {expected}{'' if found == expected else '  WRONG'}")
        passed &= found == expected
    for threads in (1, 2):
        with start_tir(command, threads) as tir:
            first = tir(inputs[0])[0]
            pairs = [(tir(x)[1], reference(x)[1]) for x in inputs]
            error = max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)
            ours, theirs = best_seconds([tir, start_onnxruntime(graph, threads)], inputs[0])
        print(
            f"{threads} thread(s)  tir {ours * 1e3:7.2f} ms  ort {theirs * 1e3:7.2f} ms  "
            f"ratio {theirs / ours:.2f}  error {error:.1e}  first call {first:.3f} s"
        )
        passed &= error <= TOLERANCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
