"""What every estimator in mixlib inherits."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

VERSION = version("mixlib")


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose pickles record mixlib's version, so that later ones can open them."""

    _input_tags: ClassVar[dict[str, bool]] = {}  # where they differ from scikit-learn's defaults

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        return replace(tags, input_tags=replace(tags.input_tags, **self._input_tags))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_mixlib_version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_mixlib_version", None) is None:
            raise ValueError("This model was stored by mixlib 0.1.0. Open it with mixlib.load_pickle(path).")
        super().__setstate__(state)
