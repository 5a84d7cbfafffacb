"""All that mixlib knows of what earlier releases stored, in files and in pickles.

    Release  Format  Its estimators' stamp
    0.1.0    none    none
    0.2.0    1       `_mixlib_version`
    since    2       `_mixlib_format` too

An object's state is upgraded one release at a time, after everything that it holds, and so that it gives the
answers that it gave.
"""

import json
from dataclasses import replace
from inspect import signature
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn
from numpy.lib.recfunctions import require_fields
from sklearn.base import BaseEstimator
from sklearn.tree import BaseDecisionTree, DecisionTreeRegressor

from mixlib.classify import MixtureClassifier
from mixlib.classify.selection import Choices
from mixlib.constrained import ConstrainedClassifier
from mixlib.constrained.posteriors import Fitted
from mixlib.decide.calibration import Labelled
from mixlib.decide.problem import DecisionProblem, Problem
from mixlib.decide.selective import ClassSelective
from mixlib.density.base import Density
from mixlib.images.features import GradientFeatures
from mixlib.prepare.categories import Lookup
from mixlib.prepare.column import LEVELS, NUMBERS, OTHER, Column
from mixlib.prepare.columns import measure
from mixlib.prepare.encoding import Encoding
from mixlib.prepare.redundancy import Redundancy
from mixlib.prepare.schema import SAMPLE, Schema
from mixlib.prepare.warp import Warp
from mixlib.storage.estimator import FORMAT, Estimator, Stamped

State = dict[str, Any]
Node = dict[str, Any]  # skops's description of one object
Categories = SimpleNamespace  # 0.2.0's common `levels` of one column, and their `indicators`
FIXED_CLEANING = {"erases_form_": False, "near_": 0.05, "pen_": 0.0}  # 0.2.0 erased specks, and nothing else
LABELLED = "design_rows_", "test_rows_"


def upgrade(instance: Any, state: Any) -> Any:
    """The state that today's class expects, for an instance that is still empty."""
    if not isinstance(state, dict) or "_mixlib_format" in state:
        return state
    if isinstance(instance, Estimator) or state.get("_sklearn_version") not in (None, sklearn.__version__):
        state = _default_parameters(type(instance)) | state
    if "_mixlib_version" not in state:
        _from_0_1(instance, state)
    _from_0_2(instance, state)
    return state | {"_mixlib_format": FORMAT} if isinstance(instance, Stamped) else state


def _default_parameters(kind: type[BaseEstimator]) -> State:
    """For those that have been added since, to mixlib or to scikit-learn. A subclass's defaults come last."""
    parameters = [p for base in kind.__mro__[::-1] for p in signature(base.__init__).parameters.values()]  # type: ignore[misc]
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _from_0_1(instance: Any, state: State) -> None:
    match instance:
        case GradientFeatures():
            state["clean"] = False
        case Density() if "mixture_" in state:
            state["preparation_"] = measure(state["mixture_"].centre[None])
        case MixtureClassifier() if "model_" in state:
            _classifier_from_0_1(state)
        case ConstrainedClassifier():
            _constrained_from_0_1(state)
        case Redundancy() if "clear" in state:
            state["independent"], state["origin"] = state.pop("clear"), state["origin"].copy()
            state["origin"][~state["independent"]] += state.pop("intercepts")
        case Labelled() if "subjects" not in state:
            state["subjects"] = np.arange(len(state["labels"]))
        case Problem() if "labels" not in state:
            state["labels"] = list(range(state["n_classes"]))
            state["avoidable"] = np.isin(state["names"], ["indistinct"]) & isinstance(
                instance, ClassSelective
            )
            if isinstance(instance, DecisionProblem):
                del state["table"], state["within"]


def _classifier_from_0_1(state: State) -> None:
    model, labels = state["model_"], state["classes_"].tolist()
    sizes = [getattr(density, "n_components_", 1) for density in model.densities]
    temperature = state["temperature_"] / model.t[0]
    state["choices_"] = Choices(
        dict(zip(labels, sizes, strict=True)), epochs=state["best_epoch_"], temperature=temperature
    )
    state["descriptions_"], state["warp_"] = model.densities, Warp()
    state["table_"] = SimpleNamespace(
        redundancy=state.pop("redundancy_"), fills={}, categories={}, flagged=()
    )


def _constrained_from_0_1(state: State) -> None:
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


def _from_0_2(instance: Any, state: State) -> None:
    match instance:
        case Redundancy() if "deviations" not in state:  # with these, no gap is filled in from a total
            state["deviations"] = np.where(state["independent"], 0.0, 1.0)
        case GradientFeatures() if "dark_ink_" in state:
            state |= FIXED_CLEANING
        case MixtureClassifier() if "table_" in state:
            state["table_"] = _encoding(state["table_"], state.get("feature_names_in_"))
        case ConstrainedClassifier() if "column_names_" in state:
            names, record = state.pop("column_names_"), state.pop("training_table_", None)
            state["schema_"] = names and _schema(names, record, state["estimator_"])
            state |= dict.fromkeys(["priors_", "shift_", "thresholds_", "label_name_", "group_name_"])
        case BaseDecisionTree() if "tree_" in state:  # scikit-learn 1.10 reads this: see `rebuild_tree`
            state.setdefault("is_categorical_", None)


def _encoding(old: Any, names: Any) -> Encoding:
    """From 0.2.0's `fills`, `categories` and `flagged`, which name columns by position."""
    columns = [
        # The level NaN keeps an empty cell from being read as a level such as "none".
        Column(name, LEVELS, levels=(*old.categories[j].levels, np.nan))
        if j in old.categories
        else Column(name, NUMBERS, missing=tuple(old.fills.get(j, ())))
        for j, name in enumerate(range(len(old.redundancy.kept)) if names is None else names)
    ]
    categories = [
        Lookup(j, np.arange(len(c.levels), dtype=float), c.indicators) for j, c in old.categories.items()
    ]
    blanks = {j: np.array([np.nan, *columns[j].missing]) for j in old.flagged}
    hints = [Lookup(j, own, np.append(np.ones(len(own)), 0)[:, None]) for j, own in blanks.items()]
    schema = Schema(tuple(columns), n_rows=0, named=names is not None)
    return Encoding(schema, old.redundancy, categories=tuple(categories), hints=tuple(hints))


def _schema(names: list[Any], record: State | None, estimator: Any) -> Schema:
    """From the workbook's record of its table, or else from what the estimator knows of the columns."""
    if record:
        return Schema(
            tuple(_column(name, record["columns"][name]) for name in names), record["answers"]["rows"]
        )
    inner = getattr(estimator, "schema_", None)
    known = {column.name: column for column in inner.columns} if inner and inner.named else {}
    return Schema(tuple(known.get(name, Column(name, OTHER)) for name in names), n_rows=0)


def _column(name: Any, profile: State) -> Column:
    """Its `points` are quantiles or levels. Its `shares` are of gaps, of new values, and of each point."""
    points, (gaps, _, *shares), ranks = profile["points"], profile["shares"], np.linspace(0, 1, SAMPLE)
    if profile["numeric"]:
        sample = np.interp(ranks, np.linspace(0, 1 - gaps, len(points)), points, right=np.nan)
        return Column(name, NUMBERS, "float64", sample=sample)
    counts = np.round(np.array(shares) * (1 - gaps) * profile["rows"])
    sample = np.where(
        ranks > 1 - gaps, np.nan, np.searchsorted(counts[:-1].cumsum(), ranks * profile["rows"])
    )
    novelty = float(((counts == 1).sum() + 1) / (profile["rows"] + 1))
    return Column(name, LEVELS, levels=(*points, np.nan), novelty=novelty, sample=sample)


def rebuild(kind: Any, state: State) -> Any:
    """An object of a saved file, as pickle would build it."""
    instance = kind.__new__(kind)
    getattr(instance, "__setstate__", vars(instance).update)(upgrade(instance, dict(state or {})))
    return instance


def rebuild_tree(arguments: tuple[Any, ...], state: State) -> Any:
    """scikit-learn 1.10 added splits on categories, and can't itself open a tree from before them."""
    stump = DecisionTreeRegressor().fit([[0]], [0]).tree_  # the type of a tree has no public name
    layout = stump.__getstate__()["nodes"].dtype
    if "split_kind" in layout.names and "split_kind" not in state["nodes"].dtype.names:
        state["nodes"] = nodes = require_fields(state["nodes"], layout)
        nodes["split_kind"] = np.where(nodes["left_child"] < 0, -1, 0)  # a leaf, or a split on a number
        arguments += (np.full(arguments[0], -1),)  # no column has categories
    (tree := type(stump)(*arguments)).__setstate__(state)
    return tree


def redirect(node: Node) -> Node:
    """Have skops build this object by calling `rebuild` or `rebuild_tree`, if it may be out of date."""
    if node["__loader__"] == "TreeNode":
        return node | _call("rebuild_tree", node["__reduce__"]["args"], node["content"])
    if saved_version(node) or (
        node["__loader__"] == "ObjectNode" and node["__module__"].startswith("mixlib.")
    ):
        kind = {"__loader__": "TypeNode", "__module__": node["__module__"], "__class__": node["__class__"]}
        return node | _call("rebuild", kind, node["content"])
    return node


def _call(name: str, *arguments: Node) -> Node:
    given = {"__loader__": "TupleNode", "__module__": "builtins", "__class__": "tuple", "content": arguments}
    return {
        "__loader__": "ConstructorFromReduceNode",
        "__module__": __name__,
        "__class__": name,
        "content": given,
    }


def saved_version(node: Node) -> str | None:
    """The version of scikit-learn that saved this object, if it is one of its estimators."""
    match node:
        case {"__loader__": "ObjectNode", "content": {"content": {"_sklearn_version": {"content": version}}}}:
            return json.loads(version)
    return None
