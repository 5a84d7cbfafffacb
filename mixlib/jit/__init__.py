"""How kernels are compiled, cached and spread over threads."""

from typing import Any

from numpy.typing import NDArray

from mixlib.jit.compiling import inlined, inner_kernel, kernel
from mixlib.jit.threads import (
    PIECE,
    WORTH_A_THREAD,
    Progress,
    by_rows,
    in_pieces,
    one_blas_thread,
    run_in_pieces,
)

__all__ = [
    "PIECE",
    "WORTH_A_THREAD",
    "Array",
    "Progress",
    "by_rows",
    "in_pieces",
    "inlined",
    "inner_kernel",
    "kernel",
    "one_blas_thread",
    "run_in_pieces",
]

Array = NDArray[Any]
