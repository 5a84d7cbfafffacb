import shutil

import numpy as np
import pytest

from mixlib import datasets


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A copy of the data folder, which mixlib reads in place of its own."""
    shutil.copytree(datasets.ROOT / "data", tmp_path / "data")
    monkeypatch.setattr(datasets, "ROOT", tmp_path)
    return tmp_path / "data"


def test_mnist_has_its_known_shapes_and_labels():
    train, train_labels, test, test_labels = datasets.load_mnist()
    assert (train.shape, test.shape, train.dtype) == ((60000, 28, 28), (10000, 28, 28), np.uint8)
    assert (list(train_labels[:5]), list(test_labels[:5])) == ([5, 0, 4, 1, 9], [7, 2, 1, 0, 4])
    assert train.mean() / 255 == pytest.approx(0.1307, abs=1e-4)


def test_the_checksums_cover_mnist_and_the_toy_problems():
    checksums = datasets.verify_data()
    assert "toy-problems.toml" in checksums
    assert sum(name.endswith("ubyte.gz") for name in checksums) == 4


@pytest.mark.parametrize("call", [datasets.verify_data, datasets.load_mnist])
def test_a_damaged_or_missing_file_is_named(data, call):
    path = data / "mnist/train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="train-images-idx3-ubyte.gz is damaged"):
        call()
    path.unlink()
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte.gz is missing"):
        call()
