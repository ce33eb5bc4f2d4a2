"""PyTorch's OpenMP threads spin for up to 200 ms after each of its ops, on the cores kiln needs."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

import torch

_LEAST_ELEMENTS = 1 << 15  # below which waking the threads costs more than their spinning

# A library's handle also finds the symbols of those it needs. Each OpenMP on Linux has GCC's.
_runtime = ctypes.PyDLL(torch._C.__file__) if sys.platform == "linux" else None
_linked = hasattr(_runtime, "GOMP_parallel_start")


@contextlib.contextmanager
def asleep(*inputs: torch.Tensor | None) -> Iterator[None]:
    """Hold those threads at a semaphore, in a parallel region, for a call on large inputs."""
    threads = torch.get_num_threads()
    elements = sum(x.numel() for x in inputs if x is not None and x.is_cpu)
    if _runtime is None or not _linked or elements < _LEAST_ELEMENTS or _runtime.omp_in_parallel():
        yield
        return
    semaphore = (ctypes.c_int64 * 8)()
    _runtime.sem_init(semaphore, 0, 0)
    level = _runtime.omp_get_level()
    try:
        _runtime.GOMP_parallel_start(_runtime.sem_wait, semaphore, threads)
        yield
    finally:
        for _ in range(threads):
            _runtime.sem_post(semaphore)
        if _runtime.omp_get_level() > level:  # unless Ctrl-C came first
            _runtime.GOMP_parallel_end()
