"""Checks the logits against numpy's and the perplexity against llama.cpp's, and times both.

Needs the packages of requirements.txt, and a release build. The exit status is 1 if a check fails.
"""

import argparse
import ctypes
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

import gguf
import llama_cpp as llama
import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Floats = NDArray[np.float32]
Steps = list[list[int]]
Config = dict[str, Any]

PACKAGE = Path(__file__).resolve().parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILE_TYPES = {
    "bf16": llama.LLAMA_FTYPE_MOSTLY_BF16,
    "q8_0": llama.LLAMA_FTYPE_MOSTLY_Q8_0,
    "q4_0": llama.LLAMA_FTYPE_MOSTLY_Q4_0,
}
GGUF_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
PARTS = ("logits", "perplexity", "speed", "compiling")
# Relative to the largest logit. The cache holds keys and values in half precision.
LOGIT_TOLERANCE = 2e-3
PERPLEXITY_TOLERANCE = 0.02
WINDOW = 512
GENERATED = 12
# The lengths of a conversation's prompts. Each is followed by ANSWER single tokens.
TURNS = (37, 18, 25, 12, 60, 21, 16, 33, 14, 45)
ANSWER = 24
# A step that takes this much longer the first time is counted as one that compiled.
COMPILING_SECONDS = 0.002
POOL_SETTLE_SECONDS = 0.1


class Decoder(Protocol):
    def read(self, keep: int, steps: Steps, wanted: int = 1) -> tuple[list[float], Floats]:
        """Reads each step after `keep` cached tokens.

        Gives the seconds of each step, and the logits after the last `wanted` tokens.
        """


class Tir:
    """The example program, in a process of its own."""

    def __init__(self, process: subprocess.Popen[bytes], words: int) -> None:
        self.process, self.words = process, words

    def read(
        self, keep: int, steps: Steps, wanted: int = 1, reload: bool = False
    ) -> tuple[list[float], Floats]:
        assert self.process.stdin and self.process.stdout
        request = {"keep": keep, "steps": steps, "wanted": wanted, "reload": reload}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        seconds = json.loads(self.process.stdout.readline() or sys.exit("the program stopped"))
        logits = np.frombuffer(self.process.stdout.read(4 * wanted * self.words), np.float32)
        return seconds, logits.reshape(wanted, -1)


class LlamaCpp:
    """llama.cpp through its C interface. Only `llama_decode` is timed."""

    def __init__(self, context: object, words: int) -> None:
        self.context, self.words = context, words

    def read(self, keep: int, steps: Steps, wanted: int = 1) -> tuple[list[float], Floats]:
        llama.llama_memory_seq_rm(llama.llama_get_memory(self.context), 0, keep, -1)
        seconds = []
        for tokens in steps:
            ids = (llama.llama_token * len(tokens))(*tokens)
            flags = (ctypes.c_int8 * len(tokens))(*[0] * (len(tokens) - wanted), *[1] * wanted)
            batch = llama.llama_batch_get_one(ids, len(tokens))
            batch.logits = flags
            start = time.perf_counter()
            if llama.llama_decode(self.context, batch):
                sys.exit("llama.cpp cannot decode")
            logits = llama.llama_get_logits(self.context)
            seconds.append(time.perf_counter() - start)
        return seconds, np.ctypeslib.as_array(logits, (wanted, self.words)).copy()


def read_config(folder: Path) -> Config:
    return json.loads((folder / "config.json").read_text())


def read_weights(folder: Path) -> dict[str, Floats]:
    """By the name of their module."""
    return {
        name.removeprefix("model.").removesuffix(".weight"): array.astype(np.float32)
        for name, array in load_file(folder / "model.safetensors").items()
    }


@contextmanager
def start_tir(program: Path, folder: Path, form: str, threads: int) -> Iterator[Tir]:
    options = ["--serve", f"--model={folder}", f"--format={form}", f"--threads={threads}"]
    with subprocess.Popen([program, *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as p:
        yield Tir(p, read_config(folder)["vocab_size"])


@contextmanager
def start_llama(file: Path, threads: int, flash: bool = True) -> Iterator[LlamaCpp]:
    """With its defaults, which repack the weights."""
    model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
    options = llama.llama_context_default_params()
    options.n_ctx = 2 * WINDOW
    options.n_threads = options.n_threads_batch = threads
    options.flash_attn_type = int(flash)
    context = llama.llama_init_from_model(model or sys.exit(f"cannot load {file}"), options)
    yield LlamaCpp(context, llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model)))
    llama.llama_free(context)
    llama.llama_model_free(model)


def write_gguf(folder: Path, file: Path) -> None:
    """The model in `bf16`, with no tokenizer."""
    config, weights = read_config(folder), read_weights(folder)
    head = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    names = {"embed_tokens": "token_embd", "norm": "output_norm"}
    for layer in range(config["num_hidden_layers"]):
        names |= {f"layers.{layer}.{old}": f"blk.{layer}.{new}" for old, new in GGUF_NAMES.items()}
    for old, new in names.items():
        array = weights[old]
        if old.endswith(("q_proj", "k_proj")):  # llama.cpp turns pairs of neighbours
            halves = array.reshape(-1, 2, head // 2, array.shape[1])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        if array.ndim == 1:
            writer.add_tensor(f"{new}.weight", array)
        else:
            bits = array.astype(ml_dtypes.bfloat16).view(np.uint8)
            writer.add_tensor(f"{new}.weight", bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_file(folder: Path, scratch: Path, form: str) -> Path:
    """Made on first use. llama.cpp does its own quantising."""
    file = scratch / f"{form}.gguf"
    if not file.exists() and form == "bf16":
        write_gguf(folder, file)
    if not file.exists():
        options = llama.llama_model_quantize_default_params()
        options.ftype = FILE_TYPES[form]
        source = gguf_file(folder, scratch, "bf16")
        if llama.llama_model_quantize(bytes(source), bytes(file), ctypes.byref(options)):
            sys.exit(f"llama.cpp cannot quantise to {form}")
    return file


def log_softmax(x: Floats) -> Floats:
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def reference_logits(folder: Path, tokens: list[int]) -> Floats:
    """The model in numpy, all in `f32`."""
    config, weights, count = read_config(folder), read_weights(folder), len(tokens)
    head = config["hidden_size"] // config["num_attention_heads"]
    angles = np.outer(np.arange(count), config["rope_theta"] ** (-np.arange(0, head, 2) / head))
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    future = np.triu(np.full((count, count), -np.inf, np.float32), 1)

    def norm(x: Floats, gain: Floats) -> Floats:
        return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + config["rms_norm_eps"]) * gain

    def heads(x: Floats) -> Floats:
        x = x.reshape(count, -1, head).swapaxes(0, 1)
        return x.repeat(config["num_attention_heads"] // len(x), axis=0)

    def rotate(x: Floats) -> Floats:
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)

    x = weights["embed_tokens"][tokens]
    for layer in range(config["num_hidden_layers"]):
        w = {new: weights[f"layers.{layer}.{old}"].T for old, new in GGUF_NAMES.items()}
        q, k, v = (heads(norm(x, w["attn_norm"]) @ w[f"attn_{part}"]) for part in "qkv")
        shares = np.exp(log_softmax(rotate(q) @ rotate(k).swapaxes(1, 2) / head**0.5 + future))
        x = x + (shares @ v).swapaxes(0, 1).reshape(count, -1) @ w["attn_output"]
        gate, up = (norm(x, w["ffn_norm"]) @ w[f"ffn_{part}"] for part in ("gate", "up"))
        x = x + (gate * (1 + np.tanh(gate / 2)) / 2 * up) @ w["ffn_down"]
    return norm(x, weights["norm"]) @ weights["embed_tokens"].T


def check_logits(tir: Tir, folder: Path, text: list[int]) -> bool:
    """Of a prompt, of single tokens after it, and of a second prompt."""
    ends = [40, *range(41, 49), 64]
    reads = zip([0, *ends], ends, strict=False)
    found = np.concatenate([tir.read(a, [text[a:b]], b - a)[1] for a, b in reads])
    expected = reference_logits(folder, text[: ends[-1]])
    error = np.abs(found - expected).max() / np.abs(expected).max()
    alike = (found.argmax(axis=1) == expected.argmax(axis=1)).sum()
    print(f"bf16 logits: error {error:.1e}, the same likeliest token in {alike} of {len(found)}")
    return bool(error <= LOGIT_TOLERANCE)


def perplexity(decoder: Decoder, text: list[int], windows: int) -> float:
    """Over the second half of each window, as llama.cpp's own tool takes it."""
    surprises = []
    for start in range(0, windows * WINDOW, WINDOW):
        _, logits = decoder.read(0, [text[start : start + WINDOW]], WINDOW // 2)
        following = text[start + WINDOW // 2 + 1 : start + WINDOW + 1]
        surprises.append(-log_softmax(logits)[np.arange(len(following)), following])
    return float(np.exp(np.mean(surprises)))


def time_rows(decoders: list[Decoder], text: list[int], rounds: int) -> Iterator[str]:
    """The first decoder against the fastest of the others: the best round's median step."""
    for decoder in decoders:
        decoder.read(0, [text[:1000]])
    singles = [[token] for token in text[:GENERATED]]
    # Each row keeps fewer tokens than the one before leaves.
    for name, keep, steps, repeats in (
        ("generating at 1000", 1000, singles, 1),
        ("generating at 64", 64, singles, 1),
        ("prompt of 4", 0, [text[:4]], GENERATED // 2),
        ("prompt of 512", 0, [text[:512]], 1),
    ):
        best = [float("inf")] * len(decoders)
        for _ in range(rounds):
            for position, decoder in enumerate(decoders):
                time.sleep(POOL_SETTLE_SECONDS)
                seconds = [s for _ in range(repeats) for s in decoder.read(keep, steps)[0]]
                best[position] = min(best[position], statistics.median(seconds))
        ours, theirs = best[0], min(best[1:])
        yield (
            f"{name:<19} tir {ours * 1e3:8.2f} ms  llama.cpp {theirs * 1e3:8.2f} ms  "
            f"ratio {theirs / ours:.2f}"
        )


def one_layer(folder: Path, scratch: Path) -> Path:
    """A model that compiles the same kernels, and whose running hardly blurs the time of that."""
    (scratch / "config.json").write_text(json.dumps(read_config(folder) | {"num_hidden_layers": 1}))
    (scratch / "model.safetensors").symlink_to((folder / "model.safetensors").resolve())
    return scratch


def time_compiling(tir: Tir, text: list[int]) -> str:
    """Loads the model and holds a conversation, twice. The second time finds all its code."""
    steps = [step for length in TURNS for step in (text[:length], *[text[:1]] * ANSWER)]
    first, second = (tir.read(0, steps, reload=True)[0] for _ in range(2))
    extra = np.subtract(first, second)
    compiled = np.flatnonzero(extra > COMPILING_SECONDS)
    late = compiled[compiled > 0]
    return (
        f"compiling {extra[compiled].sum():.3f} s in {len(TURNS)} turns, of which "
        f"{extra[late].sum():.3f} s in {len(late)} steps after loading"
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=PACKAGE / "target/release/chat")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="default: download it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--formats", nargs="+", choices=FILE_TYPES, default=list(FILE_TYPES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--windows", type=int, default=4, help=f"of {WINDOW} tokens, to score")
    parser.add_argument("--rounds", type=int, default=3, help="of timing; the first compiles")
    args = parser.parse_args()
    if min(args.windows, args.rounds, *args.threads) < 1:
        parser.error("--windows, --rounds and --threads must be at least 1")
    if not args.program.is_file():
        parser.error(f"there is no {args.program}: run `cargo build --release`")
    return args


def compare(args: argparse.Namespace, folder: Path, scratch: Path, text: list[int]) -> bool:
    """Prints each part, and says whether the checks passed."""
    passed, most = True, max(args.threads)
    if "logits" in args.only:
        with start_tir(args.program, folder, "bf16", most) as tir:
            passed &= check_logits(tir, folder, text)
    for form in args.formats if "perplexity" in args.only else ():
        with start_tir(args.program, folder, form, most) as tir:
            ours = perplexity(tir, text, args.windows)
        with start_llama(gguf_file(folder, scratch, form), most) as peer:
            theirs = perplexity(peer, text, args.windows)
        print(
            f"{form} perplexity: tir {ours:.3f}  llama.cpp {theirs:.3f}  {ours / theirs - 1:+.2%}"
        )
        passed &= abs(ours / theirs - 1) <= PERPLEXITY_TOLERANCE

    shallow = one_layer(folder, scratch)
    for form, threads in ((form, threads) for form in args.formats for threads in args.threads):
        if "speed" in args.only:
            file = gguf_file(folder, scratch, form)
            with ExitStack() as stack, start_tir(args.program, folder, form, threads) as tir:
                peers = [stack.enter_context(start_llama(file, threads, f)) for f in (True, False)]
                for row in time_rows([tir, *peers], text, args.rounds):
                    print(f"{form} {threads} thread(s) {row}", flush=True)
        if "compiling" in args.only:
            with start_tir(args.program, shallow, form, threads) as tir:
                print(f"{form} {threads} thread(s) {time_compiling(tir, text)}", flush=True)
    return passed


def main() -> int:
    """Run the command line."""
    args = parse_arguments()
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    folder = args.model or Path(snapshot_download(MODEL, allow_patterns=files))
    manual = "".join(page.read_text() for page in sorted(PACKAGE.parents[1].glob("docs/*.md")))
    text = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(manual).ids
    if len(text) <= args.windows * WINDOW:
        sys.exit(f"the manual has only {len(text)} tokens: ask for fewer --windows")

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    llama.llama_backend_init()
    print(f"llama-cpp-python {llama.__version__}, {llama.llama_print_system_info().decode()}")
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if compare(args, folder, Path(scratch), text) else 1


if __name__ == "__main__":
    sys.exit(main())
