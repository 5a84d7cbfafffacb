"""Saving a model in a versioned file, which can be opened without running any code from it.

A file is the line `mixlib model 1`, and then an archive of JSON and NumPy arrays that skops writes.
Opening it builds only scikit-learn's estimators, plain values, and the types in `TRUSTED`.
"""

import io
import os
import pickle
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

FORMAT = 1  # raise it when a fitted state changes, and have `load` convert the earlier ones
# Files name each class by its module, so a class that moves must stay importable from where it was.
TRUSTED = """
    mixlib.storage.Plain  mixlib.constrained.ConstrainedClassifier  mixlib.digits.DigitClassifier
    mixlib.features.GradientFeatures  mixlib.posteriors.Fitted  mixlib.workbook.table.boosting.Boosting
    mixlib.prepare.columns.Columns  mixlib.prepare.redundancy.Redundancy  mixlib.prepare.warp.Warp
    mixlib.prepare.table.Categories  mixlib.prepare.table.Encoding
    mixlib.density.autoclass.AutoClass  mixlib.density.gaussian.GaussianMixture
    mixlib.density.greedy.GreedyMixture  mixlib.density.mixture.Mixture  mixlib.density.parzen.Parzen
    mixlib.classify.classifier.MixtureClassifier  mixlib.classify.model.Model
    mixlib.classify.selection.Choices
    mixlib.classify.criteria.MCE  mixlib.classify.criteria.MMP  mixlib.classify.criteria.Margin
    mixlib.decide.calibration.Labelled  mixlib.decide.recalibration.Recalibration  mixlib.decide.solver.Rule
    mixlib.decide.problem.Constraint  mixlib.decide.problem.DecisionProblem
    mixlib.decide.selective.ClassSelective
    numpy.dtype  sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor  sklearn.tree._tree.Tree
    sklearn.ensemble._hist_gradient_boosting.binning._BinMapper  sklearn._loss.link.Interval
    sklearn._loss.loss.HalfBinomialLoss  sklearn._loss._loss.CyHalfBinomialLoss  sklearn._loss.link.LogitLink
    sklearn._loss.loss.HalfMultinomialLoss  sklearn._loss._loss.CyHalfMultinomialLoss
    sklearn._loss.link.MultinomialLogit
""".split()  # noqa: SIM905


class Plain:
    """Stands in a file for what skops can't store. `Plain(kind, *parts)` is the thing itself again."""

    def __new__(cls, kind: str, *parts: Any) -> Any:
        return {"frame": pd.DataFrame, "series": pd.Series, "index": pd.Index, "dict": dict}[kind](*parts)


class _TakeApart(pickle.Pickler):
    """With `_StandIn`, copies a model so that it holds a `Plain` in place of each of these things."""

    def persistent_id(self, x: Any) -> Any:
        match x:
            case pd.DataFrame():
                return "frame", {name: column.to_numpy() for name, column in x.items()}, x.index
            case pd.Series():
                return "series", x.to_numpy(), x.index
            case pd.Index():
                return "index", x.to_numpy(), str(x.dtype), False, x.name
            case dict() if not all(isinstance(key, str) for key in x):  # JSON would turn False into "false"
                return "dict", list(x.items())


class _StandIn(pickle.Unpickler):
    def persistent_load(self, parts: Any) -> Plain:
        # skops stores an object as the call that its __reduce__ gives.
        vars(plain := object.__new__(Plain)).update(__reduce__=lambda: (Plain, parts))
        return plain


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a model to a file, for `load`. The file is either written whole or left as it was.

    Parameters
    ----------
    model : estimator or Rule
        Any of mixlib's, which may hold or be held in scikit-learn's. Classes and functions of your own, or of
        other packages, are refused by name, because loading them would run their code.
    path : str or Path
        By custom it ends in `.mixlib`.

    Examples
    --------
    >>> from mixlib import Parzen
    >>> with TemporaryDirectory() as folder:
    ...     save(Parzen().fit([[0.0], [1.0], [3.0]]), f"{folder}/model.mixlib")
    ...     load(f"{folder}/model.mixlib").n_features_in_
    1
    """
    import skops.io  # it imports all of scikit-learn

    _TakeApart(copy := io.BytesIO()).dump(model)
    archive = skops.io.dumps(_StandIn(io.BytesIO(copy.getvalue())).load(), compression=zipfile.ZIP_DEFLATED)
    if others := sorted(set(skops.io.get_untrusted_types(data=archive)) - set(TRUSTED)):
        raise ValueError(f"This model holds {', '.join(others)}, which mixlib.load won't open. Use pickle.")
    write_whole(Path(path), b"mixlib model %d\n" % FORMAT + archive)


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    estimator or Rule

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is from a newer mixlib, or holds a type that isn't trusted.

    Examples
    --------
    >>> from mixlib import GaussianMixture
    >>> with TemporaryDirectory() as folder:
    ...     save(GaussianMixture(3), f"{folder}/model.mixlib")
    ...     load(f"{folder}/model.mixlib")
    GaussianMixture(n_components=3)
    """
    import skops.io

    if not (found := re.fullmatch(rb"mixlib model (\d+)\r?\n(.*)", Path(path).read_bytes(), re.DOTALL)):
        raise ValueError(
            f"{path} is not a file of mixlib.save. For a pickle of 0.1.0, use mixlib.load_pickle."
        )
    if int(found[1]) > FORMAT:
        raise ValueError(f"{path} was saved by a newer mixlib, in format {int(found[1])}. Upgrade mixlib.")
    try:
        return skops.io.loads(found[2], trusted=TRUSTED)
    except Exception as error:  # damage can show as an error of zipfile, zlib, json, NumPy or skops
        raise ValueError(f"{path} is damaged, or holds what mixlib won't open: {error}") from error


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """Open what any version of mixlib stored with pickle or joblib, in today's form.

    Like `pickle.load`, this runs whatever the file tells it to, so use it only on files that you trust.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    What was stored: an estimator, a rule, or anything that holds them, such as a pipeline.

    Examples
    --------
    >>> import joblib
    >>> from mixlib import GradientFeatures
    >>> with TemporaryDirectory() as folder:
    ...     (path,) = joblib.dump(GradientFeatures(grid_size=4), f"{folder}/model.joblib")
    ...     load_pickle(path)
    GradientFeatures(grid_size=4)
    """
    from mixlib.storage.migrations import unpickle  # it builds on parts of joblib that may change

    return unpickle(os.fspath(path))


def write_whole(path: Path, content: bytes) -> None:
    """Write a file under another name and then rename it, so that a failure leaves no part of one."""
    with TemporaryDirectory(prefix=".incoming-", dir=path.parent) as folder:
        Path(folder, path.name).write_bytes(content)
        os.replace(Path(folder, path.name), path)
