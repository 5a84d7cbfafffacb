"""Reading a pickle or a joblib file so that `migrations` sees each object before it is built."""

from pickle import BUILD
from typing import Any

from joblib import compressor
from joblib.numpy_pickle import NumpyUnpickler

from mixlib.storage.migrations import upgrade
from mixlib.storage.names import HOMES

COMPRESSORS = (
    compressor.ZlibCompressorWrapper(),
    compressor.GzipCompressorWrapper(),
    compressor.BZ2CompressorWrapper(),
    compressor.LZMACompressorWrapper(),
    compressor.XZCompressorWrapper(),
    compressor.LZ4CompressorWrapper(),
)


def unpickle(path: str) -> Any:
    """What `load_pickle` returns. A file's first bytes tell whether joblib compressed it, and how."""
    with open(path, "rb") as file:
        readers = (
            kind.decompressor_file(file) for kind in COMPRESSORS if file.peek().startswith(kind.prefix)
        )
        return _Unpickler(path, next(readers, file), None).load()  # None: take the arrays as they are stored


class _Unpickler(NumpyUnpickler):
    """joblib's, which reads plain pickles too. An object is upgraded after all that it holds."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(HOMES.get(name, module) if module.startswith("mixlib.") else module, name)

    def load_build(self) -> None:
        self.stack[-1] = upgrade(*self.stack[-2:])
        super().load_build()

    dispatch = NumpyUnpickler.dispatch | {BUILD[0]: load_build}
