"""The decorators that turn a Python function into a compiled kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from mixlib.jit.fingerprint import fingerprint

# Log-densities hold infinities, so "ninf" and "nnan" stay out.
FASTMATH = {"contract", "nsz"}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` at its first call, and cache it on disk where a folder is writable."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise ImportError("mixlib's kernels run only when compiled. Unset NUMBA_DISABLE_JIT to use mixlib.")
    options |= {"nogil": True, "error_model": "numpy"}
    function.__qualname__ += "_" + fingerprint(function, [options, sorted(FASTMATH)])  # names its cache files
    try:
        from mixlib.jit.cache import CheckedFiles, OptionalCache

        cached: Any = numba.njit(function, cache=True, fastmath=FASTMATH, **options)
        cached._cache._cache_file.__class__ = CheckedFiles
        cached._cache.__class__ = OptionalCache
        return cached
    except (RuntimeError, ImportError, AttributeError):  # no folder is writable, or numba's cache has changed
        return numba.njit(function, fastmath=FASTMATH, **options)


# A `kernel` that makes and returns no array. It skips reference counts, which slow small work.
inner_kernel = partial(kernel, _nrt=False)
# An `inner_kernel` that becomes part of its caller, so that the vectors it returns stay in registers.
inlined = partial(inner_kernel, forceinline=True)
