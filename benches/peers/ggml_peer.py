"""ggml's products and attention, from the libraries that llama-cpp-python builds."""

import ctypes
import logging
import math
import weakref
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q8_0": 8, "q4_K": 12, "iq4_nl": 20, "bf16": 30}
# For the descriptions of tensors and of a graph. Their elements are kept elsewhere.
CONTEXT_BYTES = 1 << 20


class _ContextOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


# The result's type, and then those of the parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (c_void_p, _ContextOptions),
    "free": (None, c_void_p),
    "row_size": (c_size_t, c_int, c_int64),
    "quantize_chunk": (c_size_t, c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p),
    "new_tensor": (c_void_p, c_void_p, c_int, c_int, c_void_p),
    "mul_mat": (c_void_p,) * 4,
    "soft_max_ext": (*(c_void_p,) * 4, c_float, c_float),
    "flash_attn_ext": (*(c_void_p,) * 6, c_float, c_float, c_float),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "backend_cpu_init": (c_void_p,),
    "backend_cpu_reg": (c_void_p,),
    "backend_cpu_buffer_type": (c_void_p,),
    "backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "backend_get_device": (c_void_p, c_void_p),
    "backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "backend_alloc_ctx_tensors_from_buft": (c_void_p,) * 3,
    "backend_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_graph_compute": (c_int, c_void_p, c_void_p),
    "backend_buffer_free": (None, c_void_p),
    "backend_free": (None, c_void_p),
}


@cache
def _library() -> ctypes.CDLL:
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    return ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib/libggml.so"))


@cache
def _ggml(name: str) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])((f"ggml_{name}", _library()))


def describe() -> str:
    """Its version, and the instructions that it was built for."""
    return (
        f"llama-cpp-python {llama_cpp.__version__}, {llama_cpp.llama_print_system_info().decode()}"
    )


def quantise(w: Array, kind: str) -> tuple[Array, Array]:
    """The bytes of each row's blocks, and the floats that they stand for."""
    blocks = np.empty((len(w), _ggml("row_size")(TYPES[kind], w.shape[1])), np.uint8)
    _ggml("quantize_chunk")(TYPES[kind], w.ctypes.data, blocks.ctypes.data, 0, *w.shape, None)
    floats = np.empty_like(w)
    _library()[f"dequantize_row_{kind}"](blocks.ctypes, floats.ctypes, c_int64(w.size))
    return blocks, floats


class Graph:
    """One computation. Shapes are in numpy's order, which is the reverse of ggml's."""

    def __init__(self, threads: int) -> None:
        self.backend = self._own(_ggml("backend_cpu_init")(), "backend_free")
        _ggml("backend_cpu_set_n_threads")(self.backend, threads)
        self.context = self._new_context()
        self.contents: dict[int, Array] = {}

    def _own(self, pointer: int, free: str) -> int:
        weakref.finalize(self, _ggml(free), pointer)
        return pointer

    def _new_context(self) -> int:
        return self._own(_ggml("init")(_ContextOptions(CONTEXT_BYTES, None, True)), "free")

    def _allocate(self, context: int, memory: int) -> None:
        buffer = _ggml("backend_alloc_ctx_tensors_from_buft")(context, memory)
        self._own(buffer, "backend_buffer_free")

    def _tensor(self, context: int, kind: str, shape: tuple[int, ...]) -> int:
        sizes = (c_int64 * len(shape))(*reversed(shape))
        return _ggml("new_tensor")(context, TYPES[kind], len(shape), sizes)

    def _packed_memories(self) -> list[int]:
        name = b"ggml_backend_dev_get_extra_bufts"
        address = _ggml("backend_reg_get_proc_address")(_ggml("backend_cpu_reg")(), name)
        listing = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address)
        memories, found = listing(_ggml("backend_get_device")(self.backend)), list[int]()
        while memory := memories[len(found)]:
            found.append(memory)
        return found

    def input(self, array: Array) -> int:
        tensor = self._tensor(self.context, f"f{8 * array.itemsize}", array.shape)
        self.contents[tensor] = np.ascontiguousarray(array)
        return tensor

    def product(self, w: Array, kind: str, x: Array) -> int:
        """As in llama.cpp, the weights go to the first memory that can multiply them."""
        inputs = self.input(x)
        for memory in (*self._packed_memories(), _ggml("backend_cpu_buffer_type")()):
            context = self._new_context()
            weights = self._tensor(context, kind, (len(w), x.shape[-1]))
            self._allocate(context, memory)
            result = self.apply("mul_mat", weights, inputs)
            if _ggml("backend_supports_op")(self.backend, result):
                self.contents[weights] = w
                return result
        raise ValueError(f"ggml cannot multiply {kind}")

    def apply(self, operation: str, *arguments: float | None) -> int:
        return _ggml(operation)(self.context, *arguments)

    def finish(self, result: int) -> None:
        self.result, self.graph = result, _ggml("new_graph")(self.context)
        _ggml("build_forward_expand")(self.graph, result)
        self._allocate(self.context, _ggml("backend_cpu_buffer_type")())
        for tensor, array in self.contents.items():
            _ggml("backend_tensor_set")(tensor, array.ctypes.data, 0, array.nbytes)

    def run(self) -> None:
        if _ggml("backend_graph_compute")(self.backend, self.graph):
            raise RuntimeError("ggml cannot run its graph")

    def read(self, shape: tuple[int, ...]) -> Array:
        out = np.empty(shape, np.float32)
        _ggml("backend_tensor_get")(self.result, out.ctypes.data, 0, out.nbytes)
        return out


Bound = tuple[Callable[[], object], Callable[[], list[Array]]]
"""What runs a peer once, and what then gives its outputs. Keep both: the second may own them."""


def linear(w: Array, kind: str, x: Array, threads: int) -> Bound:
    """`w` has a row for each output."""
    graph = Graph(threads)
    graph.finish(graph.product(w, kind, x))
    return graph.run, lambda: [graph.read((len(x), len(w)))]


def attention(q: Array, k: Array, v: Array, mask: Array | None, flash: bool, threads: int) -> Bound:
    """Each has the shape (heads, tokens, size). `k` and `v` may have fewer heads."""
    graph, (heads, tokens, size) = Graph(threads), q.shape
    queries, keys, scale = graph.input(q), graph.input(k), 1 / math.sqrt(size)
    hidden = None if mask is None else graph.input(mask.astype(np.float16))
    if flash:
        values = graph.input(v)
        graph.finish(graph.apply("flash_attn_ext", queries, keys, values, hidden, scale, 0, 0))
        return graph.run, lambda: [graph.read((tokens, heads, size)).swapaxes(0, 1)]
    shares = graph.apply("soft_max_ext", graph.apply("mul_mat", keys, queries), hidden, scale, 0)
    graph.finish(graph.apply("mul_mat", graph.input(v.swapaxes(1, 2)), shares))
    return graph.run, lambda: [graph.read(q.shape)]
