"""numba's cache of compiled kernels, made safe: whatever is wrong with it costs only a compilation."""

import hashlib
import inspect
import multiprocessing
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile
from numba.core.serialize import dumps
from numba.extending import is_jitted

from mixlib import simd

# numba's own key has its version, Python's, the processor and the arguments' types, but none of these.
SETTINGS = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DISABLE_INTEL_SVML", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE"
NOTICE = "mixlib is compiling its kernels for this machine. That takes some seconds, on first use only."


def fingerprint(function: Callable[..., Any], options: Any) -> str:
    """A digest of all that shapes a kernel's code, including the constants and kernels of other files."""
    modules = filter(inspect.ismodule, function.__globals__.values())
    scopes = [function.__globals__, *(vars(m) for m in modules if m.__name__.startswith("mixlib"))]
    used: list[Any] = [scope.get(name) for scope in scopes for name in function.__code__.co_names]
    return _digest(
        [Path(inspect.getfile(source)).read_bytes() for source in (function, simd)],
        [value.py_func.__qualname__ for value in used if is_jitted(value)],  # these end in their fingerprints
        [pickle.dumps(value) for value in used if isinstance(value, int | float | str | tuple | np.ndarray)],
        [getattr(numba.config, name, None) for name in SETTINGS],
        (options, simd.LANES, llvmlite.__version__, np.__version__),
    )


def _digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


class CheckedFiles(IndexDataCacheFile):
    """One kernel's cache files. An entry has a checksum, since damaged machine code may load and run."""

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # damaged bytes can raise anything
            checksum, code = super().load(key)
            if checksum == _digest(key, hashlib.sha256(code).digest()):
                return pickle.loads(code)
        _announce_compilation()

    def save(self, key: Any, data: Any) -> None:
        code = dumps(data)
        with suppress(OSError):  # no room
            super().save(key, (_digest(key, hashlib.sha256(code).digest()), code))

    def _load_index(self) -> Any:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


@cache
def _announce_compilation() -> None:
    """Explain the wait once, at a terminal or in a notebook whose user could be asked for `input`."""
    with suppress(AttributeError):  # neither of those
        watched = sys.stderr.isatty() or (sys.stderr.session and input.__self__._allow_stdin)  # type: ignore
        if watched and not multiprocessing.parent_process():
            print(NOTICE, file=sys.stderr)
