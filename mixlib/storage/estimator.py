"""What every estimator in mixlib inherits, and how `pickle.load` comes to refuse an earlier release's."""

import sys
from dataclasses import replace
from importlib.abc import MetaPathFinder
from importlib.metadata import version
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

VERSION = version("mixlib")
FORMAT = 2  # of files and pickles alike. Raise it when a fitted state changes, and add to `migrations`
REMEDY = "Open a pickle of an earlier mixlib with mixlib.load_pickle(path)."
GONE = "digits", "features", "posteriors", "prepare.table", "decide.constrained", "density.redundancy"


class Stamped:
    """Its pickles record their format, so that one of another format is converted or refused."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_mixlib_version": VERSION, "_mixlib_format": FORMAT}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (stored := state.get("_mixlib_format", 0)) != FORMAT:
            remedy = REMEDY if stored < FORMAT else "It is newer than this one, so upgrade mixlib."
            raise ValueError(f"This model was stored by another release of mixlib. {remedy}")
        vars(self).update({name: x for name, x in state.items() if not name.startswith("_mixlib_")})


class Estimator(Stamped, BaseEstimator):
    """A scikit-learn estimator whose pickles later releases can open."""

    _input_tags: ClassVar[dict[str, bool]] = {}  # where they differ from scikit-learn's defaults

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        return replace(tags, input_tags=replace(tags.input_tags, **self._input_tags))


class _GoneModules(MetaPathFinder):
    """A pickle imports its modules before any stamp is read. Python asks this only when it has found none."""

    def find_spec(self, name: str, *_: Any) -> None:  # type: ignore[override]
        if name in (f"mixlib.{module}" for module in GONE):
            raise ModuleNotFoundError(f"No module named {name!r}. {REMEDY}", name=name)


sys.meta_path.append(_GoneModules())
