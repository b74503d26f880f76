"""Cycles on a Neoverse V2 by llvm-mca's model of it, not by a clock.

    scripts/cross/aarch64 python3 benches/peers/arm_model.py products [--ggml FOLDER]
    scripts/cross/aarch64 python3 benches/peers/arm_model.py corpus [KERNELS]

`products` models the innermost loop of each product. `corpus` has qemu trace one plain call, and
the same loops as rustc compiles them for that core, and models the instructions that ran. The
model has no caches, and predicts every branch.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORE = "neoverse-v2"
TRIPLE = "aarch64-unknown-linux-gnu"
# A core with every extension, and with vectors as long as the V2's.
QEMU = ["qemu-aarch64", "-cpu", "max,pauth=off,sve-default-vector-length=16"]
# Each of the four vector units starts one in a cycle.
PRODUCTS_PER_CYCLE = 4
# A long trace is modelled by so many windows of so many instructions.
WINDOWS, WINDOW = 6, 5000

PRODUCTS = {
    "f32": ("linear_f32", {"M": 384, "N": 1536, "K": 576}, "fmla"),
    "f16 weights": ("linear_f16", {"M": 384, "N": 1536, "K": 576}, "fmla"),
    "u8 x i8": ("matmul_u8i8_nk", {"M": 384, "N": 1536, "K": 576}, "dot"),
    "Q4_0 x Q8_0, one row": ("matvec_q4_0_q8", {"N": 1536, "B": 18}, "dot"),
}
GGML = {"quants.c": "ggml_vec_dot_q4_0_q8_0", "repack.cpp": "ggml_gemv_q4_0_4x8_q8_0"}

Listing = list[tuple[int, str]]


def run(*command: str | Path, given: str | None = None) -> str:
    done = subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT
    )
    return done.stdout


def tool(name: str) -> str:
    return name + os.environ.get("LLVM_SUFFIX", "")


def built(*arguments: str) -> str:
    """The program that cargo builds."""
    command = [
        os.environ.get("CARGO", "cargo"),
        "rustc",
        "--message-format=json-render-diagnostics",
        *arguments,
    ]
    messages = map(json.loads, run(*command).splitlines())
    return str([it["executable"] for it in messages if it.get("executable")][-1])


def cycles(instructions: Iterable[str], iterations: int) -> float:
    """For one pass over them."""
    # Where a jump or a constant lies does not change its cost, and a call's is not modelled.
    near = r"^(b|b\.\w+|cbn?z|tbn?z|adrp?|ldr)(\s(?:[^\[]*,)?\s*)#?-?(0x[0-9a-f]+|\d+)$"
    lines = (
        re.sub(near, r"\1\2.", line) for line in instructions if not line.startswith(("bl", "ret"))
    )
    command = [
        f"-mtriple={TRIPLE}",
        f"-mcpu={CORE}",
        f"-iterations={iterations}",
        "-all-views=false",
        "-summary-view",
    ]
    summary = run(tool("llvm-mca"), *command, given="\n".join(lines))
    return int(re.findall(r"Total Cycles:\s+(\d+)", summary)[0]) / iterations


def parsed(text: str) -> Listing:
    found = re.findall(r"^ *([0-9a-f]+):?\s+(\S[^<\n/]*)", text, re.MULTILINE)
    return [(int(address, 16), " ".join(line.split())) for address, line in found]


def innermost_loops(listing: Listing) -> Iterator[list[str]]:
    body: Listing = []
    for address, line in listing:
        body.append((address, line))
        jump = re.fullmatch(r"(?:b\.\w+|cbn?z|tbn?z) .*?(0x[0-9a-f]+)", line)
        if jump and (target := int(jump[1], 16)) <= address:
            if target >= body[0][0]:
                yield [line for at, line in body if at >= target]
            body = []


def product_rate(listing: Listing, product: str) -> float:
    """Multiplying instructions for each cycle, in the innermost loop that has the most."""

    def count(loop: list[str]) -> int:
        return sum(line.split()[0].endswith(product) for line in loop)

    loop = max(innermost_loops(listing), key=count)
    return count(loop) / cycles(loop, 200)


def ggml_rate(folder: Path, file: str, function: str) -> float:
    includes = [f"-I{folder / it}" for it in ("include", "src", "src/ggml-cpu")]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "ggml.o")
        source = folder / "src/ggml-cpu/arch/arm" / file
        flags = [
            f"--target={TRIPLE}",
            f"-mcpu={CORE}+nosve",
            "-O3",
            "-DNDEBUG",
            "-D_GNU_SOURCE",
            "-w",
        ]
        sysroot = f"--sysroot={os.environ['QEMU_LD_PREFIX'].split('/usr/')[0]}/"
        run(tool("clang"), *flags, sysroot, *includes, "-c", source, "-o", output)
        text = run(
            tool("llvm-objdump"), "--no-show-raw-insn", f"--disassemble-symbols={function}", output
        )
    return product_rate(parsed(text), "dot")


def products(options: argparse.Namespace) -> None:
    tir = options.program or built("--profile", options.profile, "-p", "tir-cli", "--bin", "tir")
    rates = {}
    for name, (kernel, sizes, product) in PRODUCTS.items():
        arguments = [f"--arg={size}={value}" for size, value in sizes.items()]
        file = f"benches/operators/{kernel}.tir"
        text = run(
            *QEMU,
            tir,
            "emit",
            file,
            "--auto",
            "--threads=1",
            "--as=asm",
            "--constant=w",
            *arguments,
        )
        rates[name] = max(
            product_rate(listing, product)
            for listing in map(parsed, re.split(r"^; u0", text, flags=re.MULTILINE))
            if any(innermost_loops(listing))
        )
        print(f"{name:22} {rates[name] / PRODUCTS_PER_CYCLE:4.0%} of the bound on `{product}`")
    # A dot product takes four steps in each lane.
    print(f"u8 x i8 against f32: {4 * rates['u8 x i8'] / rates['f32']:.2f}")
    for file, function in GGML.items() if options.ggml else []:
        ratio = rates["Q4_0 x Q8_0, one row"] / ggml_rate(options.ggml, file, function)
        print(f"Q4_0 against {function}: {ratio:.2f}")


def traces(log: Iterable[str], mark: int) -> Iterator[list[str]]:
    """The words of the instructions that ran between each two marks, from qemu's log."""
    blocks: dict[int, list[str]] = {}
    block: list[str] = []
    trace: list[str] | None = None
    for line in log:
        if line.startswith("Trace"):
            address = int(line.split("/", 2)[1], 16)
            if address == mark:
                yield from [trace] if trace is not None else []
                trace = [] if trace is None else None
            elif trace is not None:
                trace += blocks[address]
        elif line.startswith("IN:"):
            block = []
        elif line.startswith("0x"):
            start, word = line.split()[:2]
            if not block:
                blocks[int(start[:-1], 16)] = block
            block.append(word)


def trace_cycles(words: list[str], shown: int) -> float:
    step = max(WINDOW, len(words) // WINDOWS)
    sample = [
        word
        for start in range(0, len(words), step)
        for word in words[start + (step - WINDOW) // 2 :][:WINDOW]
    ]
    data = "\n".join(
        " ".join(f"{byte:#x}" for byte in bytes.fromhex(word)[::-1]) for word in sample
    )
    text = run(tool("llvm-mc"), "--disassemble", f"-triple={TRIPLE}", f"-mcpu={CORE}", given=data)
    lines = [" ".join(line.split("//")[0].split()) for line in text.splitlines()]
    lines = [line for line in lines if line and line[0] != "."]
    if shown:
        print(len(words), "instructions:", "; ".join(lines[len(lines) // 2 :][:shown]))
    return cycles(lines, 1) * len(words) / len(sample)


def corpus(options: argparse.Namespace) -> None:
    # At a fixed address, all that lies far above it is compiled code.
    flags = [f"-Ctarget-cpu={CORE}", "-Copt-level=3", "-Cdebug-assertions=off", "-Ccodegen-units=1"]
    flags += ["-Crelocation-model=static", "-Ctarget-feature=+crt-static"]
    program = options.program or built(
        "--profile", options.profile, "--bench", "corpus", "--", *flags
    )
    # The symbols of each object file follow its name.
    files = re.split(r" FILE .*", run(tool("llvm-readelf"), "--symbols", program))
    symbols = next(it for it in files if "mark_in_trace" in it)
    own = {
        name: int(start, 16)
        for start, name in re.findall(r"(\w{16}) +\d+ FUNC +LOCAL .* (\S+)", symbols)
    }
    mark = next(start for name, start in own.items() if "mark_in_trace" in name)
    ranges = (
        f"{min(own.values()):#x}..{max(own.values()) + (1 << 12):#x},{1 << 32:#x}..{1 << 48:#x}"
    )
    command = [
        *QEMU,
        "-d",
        "in_asm,exec,nochain",
        "-dfilter",
        ranges,
        program,
        "--trace",
        options.kernels,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as qemu:
        assert qemu.stdout and qemu.stderr
        times = [trace_cycles(trace, options.show) for trace in traces(qemu.stderr, mark)]
        names = re.findall(r"^traced (\w+)", qemu.stdout.read(), re.MULTILINE)
    if qemu.returncode:
        raise SystemExit("the corpus failed under qemu")
    ratios = []
    for name, ours, theirs in zip(names, times[::2], times[1::2], strict=True):
        ratios.append(theirs / ours)
        print(f"{name:20} {ours:10.0f} cycles, {ratios[-1]:5.2f} of rustc's speed")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["products", "corpus"])
    parser.add_argument(
        "kernels", nargs="?", default="loops,image", help="suites, or parts of names"
    )
    parser.add_argument(
        "--show", type=int, default=0, help="prints so many instructions of each trace"
    )
    parser.add_argument(
        "--ggml", type=Path, help="the folder of ggml's source, to compile with Clang"
    )
    parser.add_argument(
        "--program", type=Path, help="what it would build, if that is built already"
    )
    parser.add_argument(
        "--profile", default="release", help="how to build tir, which does not change its code"
    )
    options = parser.parse_args()
    {"products": products, "corpus": corpus}[options.what](options)


if __name__ == "__main__":
    main()
