"""Opening models that mixlib 0.1.0 pickled. All that mixlib knows of that version's classes is here."""

from dataclasses import replace
from pickle import BUILD
from typing import Any

import numpy as np
from joblib import compressor
from joblib.numpy_pickle import NumpyUnpickler

from mixlib.classify import MixtureClassifier
from mixlib.classify.selection import Choices
from mixlib.constrained import ConstrainedClassifier
from mixlib.constrained.posteriors import Fitted
from mixlib.decide.calibration import Labelled
from mixlib.decide.problem import DecisionProblem, Problem
from mixlib.decide.recalibration import Recalibration
from mixlib.decide.selective import ClassSelective
from mixlib.density.base import Density
from mixlib.images.features import GradientFeatures
from mixlib.prepare.columns import measure
from mixlib.prepare.encoding import Encoding
from mixlib.prepare.redundancy import Redundancy
from mixlib.prepare.warp import Warp
from mixlib.storage.estimator import VERSION, Estimator

MOVED = {kind.__name__: kind for kind in (ClassSelective, ConstrainedClassifier, Recalibration, Redundancy)}
LABELLED = "design_rows_", "test_rows_"
COMPRESSORS = (
    compressor.ZlibCompressorWrapper(),
    compressor.GzipCompressorWrapper(),
    compressor.BZ2CompressorWrapper(),
    compressor.LZMACompressorWrapper(),
    compressor.XZCompressorWrapper(),
    compressor.LZ4CompressorWrapper(),
)
State = dict[str, Any]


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
        return (
            MOVED[name]
            if module.startswith("mixlib.") and name in MOVED
            else super().find_class(module, name)
        )

    def load_build(self) -> None:
        self.stack[-1] = _upgrade(*self.stack[-2:])
        super().load_build()

    dispatch = NumpyUnpickler.dispatch | {BUILD[0]: load_build}


def _upgrade(instance: Any, state: Any) -> Any:
    if isinstance(instance, Estimator) and "_mixlib_version" not in state:
        if type(instance).__module__.startswith("mixlib."):
            state = vars(type(instance)()) | state  # parameters that have been added since
        state |= {"_mixlib_version": VERSION}
        if isinstance(instance, GradientFeatures):
            state["clean"] = False
        if isinstance(instance, Density) and "mixture_" in state:
            state["preparation_"] = measure(state["mixture_"].centre[None])
        if isinstance(instance, MixtureClassifier) and "model_" in state:
            _upgrade_classifier(state)
        if isinstance(instance, ConstrainedClassifier):
            _upgrade_constrained(state)
    if isinstance(instance, Redundancy) and "clear" in state:
        state["independent"], state["origin"] = state.pop("clear"), state["origin"].copy()
        state["origin"][~state["independent"]] += state.pop("intercepts")
    if isinstance(instance, Labelled) and "subjects" not in state:
        state["subjects"] = np.arange(len(state["labels"]))
    if isinstance(instance, Problem) and "labels" not in state:
        state["labels"] = list(range(state["n_classes"]))
        state["avoidable"] = np.isin(state["names"], ["indistinct"]) & isinstance(instance, ClassSelective)
        if isinstance(instance, DecisionProblem):
            del state["table"], state["within"]
    return state


def _upgrade_classifier(state: State) -> None:
    model, labels = state["model_"], state["classes_"].tolist()
    sizes = [getattr(density, "n_components_", 1) for density in model.densities]
    temperature = state["temperature_"] / model.t[0]
    state["choices_"] = Choices(
        dict(zip(labels, sizes, strict=True)), epochs=state["best_epoch_"], temperature=temperature
    )
    state["descriptions_"] = state["model_"].densities
    state["table_"], state["warp_"] = Encoding(state.pop("redundancy_")), Warp()


def _upgrade_constrained(state: State) -> None:
    if state["problem"] is not None:  # beside a problem, the default limit was ignored
        state["max_error"] = None
    if "rule_" in state:
        classes, estimator = state["classes_"], state["estimator_"]
        state["members_"] = [Fitted(estimator, np.searchsorted(classes, estimator.classes_))]
        state["far_below_"], state["column_names_"] = np.full(len(classes), state["far_below_"]), None
        if state["calibration"] == "holdout":
            coins = np.random.default_rng(0).random(max(len(state[rows].labels) for rows in LABELLED))
            state |= {rows: replace(state[rows], coins=coins) for rows in LABELLED}
        state["problem_"] = state["problem_"].for_classes(classes.tolist())
