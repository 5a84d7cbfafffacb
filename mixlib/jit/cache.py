"""numba's cache of compiled kernels, made safe: whatever is wrong with it costs only a compilation.

numba has no public way to do this. If the parts used here are gone, `jit.kernel` does without a cache.
"""

import hashlib
import multiprocessing
import pickle
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from mixlib.jit.fingerprint import digest

NOTICE = "mixlib is compiling its kernels for this machine. That takes some seconds, on first use only."


class OptionalCache(FunctionCache):
    """A cache that may have no room, or whose folder may be lost while the program runs."""

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, data)


class CheckedFiles(IndexDataCacheFile):
    """One kernel's cache files. An entry has a checksum, since damaged machine code may load and run."""

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # damaged bytes can raise anything
            checksum, code = super().load(key)
            if checksum == digest(key, hashlib.sha256(code).digest()):
                return pickle.loads(code)
        _announce_compilation()

    def save(self, key: Any, data: Any) -> None:
        code = dumps(data)
        super().save(key, (digest(key, hashlib.sha256(code).digest()), code))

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
