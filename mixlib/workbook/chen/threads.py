"""Independent fits side by side, which keeps the cores busier than one fit's own threads do."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from threadpoolctl import threadpool_limits

T = TypeVar("T")


def on_threads(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`work` on each item, in order."""
    threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
