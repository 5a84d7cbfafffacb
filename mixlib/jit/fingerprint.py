"""The name under which a kernel is cached, which changes whenever its compiled code would."""

import hashlib
import inspect
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.extending import is_jitted

from mixlib import simd

# numba's own key has its version, Python's, the processor and the arguments' types, but none of these.
SETTINGS = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DISABLE_INTEL_SVML", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE"


def fingerprint(function: Callable[..., Any], options: Any) -> str:
    """A digest of all that shapes a kernel's code, including the constants and kernels of other files."""
    modules = filter(inspect.ismodule, function.__globals__.values())
    scopes = [function.__globals__, *(vars(m) for m in modules if m.__name__.startswith("mixlib"))]
    used: list[Any] = [scope.get(name) for scope in scopes for name in function.__code__.co_names]
    return digest(
        [Path(inspect.getfile(source)).read_bytes() for source in (function, simd)],
        [value.py_func.__qualname__ for value in used if is_jitted(value)],  # these end in their fingerprints
        [pickle.dumps(value) for value in used if isinstance(value, int | float | str | tuple | np.ndarray)],
        [getattr(numba.config, name, None) for name in SETTINGS],
        (options, simd.LANES, llvmlite.__version__, np.__version__),
    )


def digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
