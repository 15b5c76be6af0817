"""Just enough of ggml's C interface for the host checks. Python loads it RTLD_LOCAL, as real bindings do.

As a program, it prints the variant that a host would choose from the folder given.
"""

import ctypes as c
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

F32, F16, I32 = 0, 1, 26
PACKING = {F32: "f", F16: "e", I32: "i"}
SUCCESS, FAILED, ABORTED = 0, -1, 1

Pointer = int


class InitParams(c.Structure):
    _fields_ = [("size", c.c_size_t), ("memory", c.c_void_p), ("no_alloc", c.c_bool)]


class PoolParams(c.Structure):
    _fields_ = [
        ("mask", c.c_bool * 512),
        ("threads", c.c_int),
        ("priority", c.c_int),
        ("poll", c.c_uint32),
        ("strict", c.c_bool),
        ("paused", c.c_bool),
    ]


def call(function: Any, *arguments: Any, result: Any = c.c_void_p) -> Any:
    """Calls a C function. On x86-64, a whole word serves for a pointer and for an integer of any width."""
    as_c = {int: c.c_int64, float: c.c_float}
    function.restype = result
    return function(*(as_c.get(type(argument), lambda same: same)(argument) for argument in arguments))


class Ggml:
    """One host. `host.backend_free(x)` calls `ggml_backend_free`."""

    def __init__(self, folder: str) -> None:
        self.library = c.CDLL(str(min(Path(folder).glob("libggml.so*"))), mode=c.RTLD_LOCAL)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments, **options: call(self.library[f"ggml_{name}"], *arguments, **options)


class Variant:
    """A CPU backend library, loaded by a host."""

    def __init__(self, host: Ggml, path: str) -> None:
        self.host = host
        self.registry = host.backend_load(path.encode())
        if not self.registry:
            sys.exit(f"the host did not load {path}")
        self.device = host.backend_reg_dev_get(self.registry, 0)

    def backend(self, threads: int) -> Pointer:
        backend = self.host.backend_dev_init(self.device, None)
        self.service("ggml_backend_set_n_threads", backend, threads)
        return backend

    def service(self, name: str, *arguments: Any, result: Any = c.c_void_p) -> Any:
        address = self.host.backend_reg_get_proc_address(self.registry, name.encode())
        if not address:
            raise LookupError(f"the backend does not serve {name}")
        return call(c.CFUNCTYPE(result)(address), *arguments, result=result)


class Graph:
    """A graph under construction. `graph.add(a, b)` calls `ggml_add` with its context."""

    def __init__(self, host: Ggml) -> None:
        self.host = host
        self.context = host.init(InitParams(4 << 20, None, True))
        self.handle = host.new_graph(self.context)
        self.inputs: dict[Pointer, bytes] = {}

    def __getattr__(self, name: str) -> Callable[..., Pointer]:
        return lambda *arguments: getattr(self.host, name)(self.context, *arguments)

    def constant(self, shape: Sequence[int], values: Sequence[float], dtype: int = F32) -> Pointer:
        tensor = self.new_tensor_4d(dtype, *[*shape, 1, 1, 1][:4])
        self.inputs[tensor] = struct.pack(f"{len(values)}{PACKING[dtype]}", *values)
        return tensor

    def finish(self, backend: Pointer, *outputs: Pointer) -> None:
        for output in outputs:
            self.host.build_forward_expand(self.handle, output)
        self.host.backend_alloc_ctx_tensors(self.context, backend)
        for tensor, data in self.inputs.items():
            self.host.backend_tensor_set(tensor, data, 0, len(data))

    def compute(self, backend: Pointer) -> int:
        return self.host.backend_graph_compute(backend, self.handle, result=c.c_int)

    def read(self, tensor: Pointer) -> list[float]:
        values = (c.c_float * self.host.nelements(tensor))()
        self.host.backend_tensor_get(tensor, values, 0, c.sizeof(values))
        return list(values)


if __name__ == "__main__":
    paths = Path(sys.argv[1]).glob("libggml-cpu-*.so")
    score, best = max(((c.CDLL(str(path)).ggml_backend_score(), path) for path in paths), default=(0, None))
    if score == 0:
        sys.exit(f"ci/hosts: {sys.argv[1]} has no variant that may run here")
    print(best)
