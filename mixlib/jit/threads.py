"""How work is spread over threads.

Kernels are serial and release the GIL. Python threads run them on pieces of work whose bounds
depend on the data alone, so results don't depend on the number of threads. Unlike `prange`, this
survives `fork`, compiles quickly, and lets Ctrl-C through between pieces.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")

PIECE = 2e8  # multiply-adds in a piece of a long job: a few milliseconds
WORTH_A_THREAD = 3e6  # below this many multiply-adds, waking a thread costs more than it saves
WORTH_LIMITING_BLAS = 20_000  # numbers; with fewer, setting the limit costs more than it saves
IN_CACHE = 2**15  # numbers that stay in a core's cache, with NumPy's temporary copies of them
NUMPY_COST = 50  # multiply-adds that take as long as a few NumPy operations on one number


class Progress(tqdm):
    """A progress bar. Even when disabled, tqdm's own fixes multiprocessing's start method, by its lock."""

    _lock, monitor_interval = threading.RLock(), 0


_libraries = cache(ThreadpoolController)
# One pool for each process: a forked child inherits its parent's, without the threads.
_pool = cache(lambda process: ThreadPoolExecutor(os.cpu_count(), "mixlib"))


def one_blas_thread(size: int) -> AbstractContextManager[Any]:
    """For work on `size` numbers. After a product, BLAS's idle threads spin on the kernels' cores.

    Only the main thread sets the limit. It is often the whole process's, and threads that took turns to set
    and restore it would leave it set.
    """
    worthwhile = size > WORTH_LIMITING_BLAS and threading.current_thread() is threading.main_thread()
    return _libraries().limit(limits=1, user_api="blas") if worthwhile else nullcontext()


def _begin(job: Callable[[], T]) -> Callable[[], T]:
    """Start `job` on another thread, and return the call that waits for its result."""
    try:
        return _pool(os.getpid()).submit(job).result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return job  # Python shuts every pool when the main thread ends, which leaves the job to the caller


def in_pieces(work: Callable[[int, int], T], n: int, cost: float) -> Iterator[T]:
    """Yield `work(start, stop)` for consecutive pieces of `range(n)`, in order, using all threads.

    `cost` is the whole job in multiply-adds, roughly. `work` must not call this function.
    """
    pieces = min(n, 2 * int(np.ceil(cost / (2 * PIECE)))) if cost > WORTH_A_THREAD else 1
    if pieces <= 1:
        yield work(0, n)
        return
    spans = [(n * i // pieces, n * (i + 1) // pieces) for i in range(pieces)]
    try:
        numba.threading_layer()
        threads = numba.get_num_threads()
    except ValueError:
        # numba's own threads haven't started. Asking for their number would start them, which fixes
        # multiprocessing's start method. joblib sets NUMBA_NUM_THREADS in its workers.
        threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    for first in range(0, pieces, threads):
        own, *others = spans[first : first + threads]
        results = [_begin(partial(work, *span)) for span in others]
        yield work(*own)
        yield from (result() for result in results)


def run_in_pieces(work: Callable[[int, int], Any], n: int, cost: float) -> None:
    """`in_pieces`, for work that writes its results in place."""
    list(in_pieces(work, n, cost))


def by_rows(function: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]) -> NDArray[Any]:
    """`function(rows)`, for NumPy work that keeps the shape and treats rows apart: in cache, on threads."""
    if rows.size < 2 * IN_CACHE:
        return function(rows)
    out, chunk = np.empty(rows.shape), max(1, IN_CACHE // rows.shape[1])

    def work(first: int, last: int) -> None:
        for start in range(first * chunk, last * chunk, chunk):
            out[start : start + chunk] = function(rows[start : start + chunk])

    run_in_pieces(work, -(-len(rows) // chunk), NUMPY_COST * rows.size)
    return out
