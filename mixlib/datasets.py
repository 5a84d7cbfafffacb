"""Where the project's data is, whether it is whole, and MNIST (LeCun, Cortes and Burges)."""

import gzip
import hashlib
from pathlib import Path

import numpy as np

from mixlib.jit import Array

_PACKAGE = Path(__file__).resolve().parent
# The folder that holds data/, notebooks/ and figures/: inside an installed package, or else the checkout.
ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
IDX_HEADER = 4  # bytes before the shape in an IDX file. The last is the number of dimensions


def _read(name: str) -> bytes:
    path = ROOT / "data" / name
    if not path.is_file():
        raise FileNotFoundError(f"The data file {path} is missing. Restore it, or install mixlib again.")
    return path.read_bytes()


def _checksums() -> dict[str, str]:
    lines = _read("SHA256SUMS").decode().splitlines()
    return {name: checksum for checksum, name in (line.split(maxsplit=1) for line in lines if line)}


def read_data(name: str) -> bytes:
    """The contents of data/`name`, which must match its line in data/SHA256SUMS."""
    contents = _read(name)
    if hashlib.sha256(contents).hexdigest() != _checksums().get(name):
        raise ValueError(
            f"The data file {ROOT / 'data' / name} is damaged or changed: it doesn't match SHA256SUMS. "
            "Restore it, or install mixlib again."
        )
    return contents


def verify_data() -> dict[str, str]:
    """Check every file that data/SHA256SUMS names, and return each name with its checksum."""
    checksums = _checksums()
    for name in checksums:
        read_data(name)
    return checksums


def _read_idx(name: str) -> Array:
    raw = gzip.decompress(read_data(f"mnist/{name}-ubyte.gz"))
    shape = np.frombuffer(raw, ">u4", count=raw[IDX_HEADER - 1], offset=IDX_HEADER)
    return np.frombuffer(raw, np.uint8, offset=IDX_HEADER + shape.nbytes).reshape(shape).copy()


def load_mnist() -> tuple[Array, Array, Array, Array]:
    """MNIST's handwritten digits, from the files that come with mixlib. The ink is light, on paper of 0.

    Returns
    -------
    images : uint8 array of shape (60000, 28, 28)
    labels : int64 array of shape (60000,)
    test_images : uint8 array of shape (10000, 28, 28)
    test_labels : int64 array of shape (10000,)

    Examples
    --------
    >>> images, labels, test_images, test_labels = load_mnist()
    >>> images.shape, labels[:3]
    ((60000, 28, 28), array([5, 0, 4]))
    """
    return (
        _read_idx("train-images-idx3"),
        _read_idx("train-labels-idx1").astype(np.int64),
        _read_idx("t10k-images-idx3"),
        _read_idx("t10k-labels-idx1").astype(np.int64),
    )
