"""How kernels are compiled, cached and spread over threads.

Kernels are serial and release the GIL. Python threads run them on pieces of work whose bounds
depend on the data alone, so results don't depend on the number of threads. Unlike `prange`, this
survives `fork`, compiles quickly, and lets Ctrl-C through between pieces.
"""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from mixlib import simd

Array = NDArray[Any]
T = TypeVar("T")

# Log-densities hold infinities, so "ninf" and "nnan" stay out.
FASTMATH = {"contract", "nsz"}
PIECE = 2e8  # multiply-adds in a piece of a long job: a few milliseconds
WORTH_A_THREAD = 3e6  # below this many multiply-adds, waking a thread costs more than it saves


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` at its first call, and cache it on disk where a folder is writable."""
    # numba would not notice another vector width, or a change in a kernel that this one calls in another
    # file. It names cache files after __qualname__, so that carries a digest of all that shapes the code.
    files = Path(inspect.getfile(function)), Path(__file__), Path(simd.__file__)
    callees = sorted(f.py_func.__qualname__ for f in function.__globals__.values() if is_jitted(f))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files)) + f"{callees} {simd.LANES}".encode())
    function.__qualname__ += "_" + digest.hexdigest()[:8]
    options |= {"nogil": True, "fastmath": FASTMATH, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:
        return numba.njit(function, **options)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that makes and returns no array. It skips reference counts, which slow small work."""
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """An `inner_kernel` that becomes part of its caller, so that the vectors it returns stay in registers."""
    return kernel(function, _nrt=False, forceinline=True)


_libraries = cache(ThreadpoolController)


def one_blas_thread(size: int) -> AbstractContextManager[Any]:
    """For work on `size` numbers. After a product, BLAS's idle threads spin on the kernels' cores."""
    return _libraries().limit(limits=1, user_api="blas") if size > 20_000 else nullcontext()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits its parent's, without the threads."""
    return ThreadPoolExecutor(os.cpu_count(), "mixlib")


def in_pieces(work: Callable[[int, int], T], n: int, cost: float) -> Iterator[T]:
    """Yield `work(start, stop)` for consecutive pieces of `range(n)`, in order, using all threads.

    `cost` is the whole job in multiply-adds, roughly. `work` must not call this function.
    """
    pieces = min(n, 2 * int(np.ceil(cost / (2 * PIECE)))) if cost > WORTH_A_THREAD else 1
    if pieces <= 1:
        yield work(0, n)
        return
    spans = [(n * i // pieces, n * (i + 1) // pieces) for i in range(pieces)]
    threads = numba.get_num_threads()
    for first in range(0, pieces, threads):
        own, *others = spans[first : first + threads]
        futures = [_pool(os.getpid()).submit(work, *span) for span in others]
        yield work(*own)
        yield from (future.result() for future in futures)


def run_in_pieces(work: Callable[[int, int], Any], n: int, cost: float) -> None:
    """`in_pieces`, for work that writes its results in place."""
    if cost <= WORTH_A_THREAD:  # even a generator is slow beside a small job
        work(0, n)
        return
    for _ in in_pieces(work, n, cost):
        pass


def by_rows(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function(rows)`, for NumPy work that keeps the shape and treats rows apart: in cache, on threads."""
    if rows.size < 2**16:
        return function(rows)
    out, chunk = np.empty(rows.shape), max(1, 2**15 // rows.shape[1])

    def work(first: int, last: int) -> None:
        for start in range(first * chunk, last * chunk, chunk):
            out[start : start + chunk] = function(rows[start : start + chunk])

    run_in_pieces(work, -(-len(rows) // chunk), 50 * rows.size)
    return out
