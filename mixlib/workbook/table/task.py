"""The your-data notebook's parameters and files, checked together before anything is fitted."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixlib.constrained import LIMITS
from mixlib.constrained.subjects import number_copies
from mixlib.datasets import ROOT
from mixlib.decide import class_selective
from mixlib.decide.calibration import require_subjects
from mixlib.decide.priors import check_priors
from mixlib.folds import deal, number_groups
from mixlib.jit import Array
from mixlib.prepare.schema import Schema
from mixlib.workbook.running.parameters import SEED, Faults, Kind, list_of, number, one_of, parameter_faults
from mixlib.workbook.table.labelled import LabelledTable
from mixlib.workbook.table.reading import Table
from mixlib.workbook.table.wording import some

EXAMPLE = ROOT / "data" / "penguins.csv"


def _by_class(kind: Kind) -> Kind:
    return kind | Kind(
        "one for each class named, as in ill=0.02,well=0.1",
        lambda x: isinstance(x, Mapping) and all(map(kind.allows, x.values())),
    )


def _are_shares(x: Any) -> bool:
    return isinstance(x, Mapping | list | tuple) and all(
        map(SHARE.allows, x.values() if isinstance(x, Mapping) else x)
    )


TEXT = Kind("text", lambda x: isinstance(x, str))
PATH = Kind("the name of a file", lambda x: isinstance(x, str | Path))
SHARE = Kind("a share from 0 to 1, such as 0.05 for 5%", number(0, 1).allows)
PROPER_SHARE = Kind("a share between 0 and 1", lambda x: SHARE.allows(x) and 0 < x < 1)
COST = Kind("a number above 0", lambda x: number(0).allows(x) and x > 0)
READING = {
    **dict.fromkeys(["csv_path", "unlabelled_path"], PATH),
    **dict.fromkeys(["label", "group", "encoding"], TEXT),
    **dict.fromkeys(["ignore", "keep"], Kind("a list of columns' names", list_of(TEXT, least=0).allows)),
    "decimal": one_of("", ".", ","),
}
FITTING = {
    **dict.fromkeys(
        ["max_error", "max_indistinct", "max_rejected", "max_selective_error"], SHARE | one_of(None)
    ),
    **dict.fromkeys(["confidence", "test_share"], PROPER_SHARE),
    "max_class_error": _by_class(SHARE) | one_of(None),
    "priors": Kind("a share for each class, as in ill=0.03,well=0.97", _are_shares) | one_of(None),
    "error_cost": _by_class(COST) | one_of(None),
    "reject_cost": number(0) | one_of(None),
    "seed": SEED,
}


class LabelledRows(NamedTuple):
    """The arguments of `ConstrainedClassifier.fit` and `report`."""

    X: pd.DataFrame
    y: pd.Series
    groups: Array

    def take(self, rows: Array) -> "LabelledRows":
        return LabelledRows(self.X[rows], self.y[rows], pd.factorize(self.groups[rows])[0])


@dataclass
class Task:
    """What the user asked for, with the table read and split."""

    table: LabelledTable
    schema: Schema
    label: str
    group: str
    rows: LabelledRows
    train: LabelledRows
    test: LabelledRows
    settings: dict[str, Any]  # the limits, costs and confidence, as `ConstrainedClassifier` takes them
    seed: int
    new: Table | None
    warned: dict[str, str]  # the latest warning of each kind, by its words up to the first colon

    @contextmanager
    def noting_warnings(self, fit: str) -> Iterator[None]:
        """Keep the warnings for the report. Every fold would otherwise show its own."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        for message in (str(warning.message) for warning in caught[::-1]):  # the fit on all folds is first
            self.warned[message.split(":")[0]] = f"{fit}: {message}"

    def classes(self) -> pd.DataFrame:
        counts = {
            "rows to learn from": self.train.y.value_counts(),
            "rows held out": self.test.y.value_counts(),
        }
        return pd.DataFrame(counts).fillna(0).astype(int).sort_index()

    def columns(self) -> pd.DataFrame:
        """What became of each column of the file."""
        roles = {name: f"left out: {reason}" for name, reason in self.table.left_out.items()}
        roles |= {self.label: "the class", self.group: "the subject of each row"}
        for name, column in self.rows.X.items():
            roles[name] = "numbers" if column.dtype.kind == "f" else f"categories ({column.nunique():,})"
        names = pd.Index(self.table.cells.columns, name="column")
        missing = self.rows.X.isna().sum().astype(object).reindex(names, fill_value="")
        return pd.DataFrame({"read as": names.map(roles), "missing cells": missing}, names)


def read_task(values: Mapping[str, Any]) -> Task:
    """Check the notebook's parameters, and read its files. One `Faults` has all that is wrong with them."""
    faults = parameter_faults(values, READING | FITTING)
    if faults.keys() & READING.keys():
        raise Faults(*faults.values())
    label, group, decimal, encoding = (values[name] for name in ("label", "group", "decimal", "encoding"))
    try:
        table = LabelledTable(values["csv_path"] or EXAMPLE, label, encoding, decimal)
    except Faults as error:
        raise Faults(*faults.values(), *error.args) from None

    subjects = table.subjects(group)
    group = "" if subjects is None else str(subjects.name)
    X, schema = table.measurements(values["ignore"], values["keep"], subjects)
    y, new = table.y, None
    found = [*faults.values(), *table.faults]
    if group == y.name:
        found.append("The parameter group must name another column than label does.")
    settings = {name: values[name] for name in (*LIMITS, "priors", "confidence") if name not in faults}
    for name, setting in settings.items():
        if isinstance(setting, Mapping):
            settings[name] = {str(key): value for key, value in setting.items()}  # labels are read as text
            if unknown := sorted(set(settings[name]) - set(y)):
                found.append(
                    f"The parameter {name} names {some(unknown)}, but the classes are {some(y.unique())}."
                )
    if values["unlabelled_path"] and len(X.columns):
        try:
            new = Table(values["unlabelled_path"], list(X), encoding, decimal)
            new.require(list(X))
        except Faults as error:
            found += error.args
    if found:
        raise Faults(*found)

    classes = np.unique(y, return_inverse=True)[1]
    groups = number_copies(X, len(X), classes) if subjects is None else number_groups(subjects, len(X))
    rows = LabelledRows(X, y, groups)
    held = _hold_out(groups, classes, values["test_share"], values["seed"])
    train, test = rows.take(~held), rows.take(held)
    _require_rows(train, test, settings)
    return Task(table, schema, str(y.name), group, rows, train, test, settings, values["seed"], new, {})


def _hold_out(groups: Array, classes: Array, share: float, seed: int) -> Array:
    """Which rows are held out: that share of each class's subjects."""
    place = deal(groups, groups.max() + 1, np.random.default_rng(seed), classes)
    return np.floor((place + 1) * share) > np.floor(place * share)


def _require_rows(train: LabelledRows, test: LabelledRows, settings: dict[str, Any]) -> None:
    classes, labels = np.unique(train.y, return_inverse=True)
    if test.y.empty or len(classes) < 2:
        raise Faults("test_share must leave some rows to hold out, and two classes to learn from.")
    try:
        priors = None if settings["priors"] is None else check_priors(settings["priors"], classes.tolist())
    except ValueError as error:
        raise Faults(f"The parameter {error}") from None
    try:
        problem = class_selective(len(classes), classes=classes.tolist(), **{k: settings[k] for k in LIMITS})
        require_subjects(problem, labels, train.groups, settings["confidence"], False, priors)
    except ValueError as error:
        remedy = "Loosen that limit, or lower confidence or test_share"
        raise Faults(f"{error} {remedy}, which holds out {len(test.y):,} rows.") from None
