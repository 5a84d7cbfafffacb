"""What every estimator in mixlib inherits."""

from importlib.metadata import version
from typing import Any

from sklearn.base import BaseEstimator

VERSION = version("mixlib")


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose pickles record mixlib's version, so that later ones can open them."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_mixlib_version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_mixlib_version", None) is None:
            raise ValueError("This model was stored by mixlib 0.1.0. Open it with mixlib.load_pickle(path).")
        super().__setstate__(state)
