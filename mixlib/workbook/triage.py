"""Simulated studies whose rows are not independent, or not balanced: the triage notebook's data.

A `Study` can draw a training set, and a population so large that a rule's risks on it are the true ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixlib.jit import Array

ILL = 0.08  # the share of patients who are ill
SHIFT = np.array([2.0, 1.8, 1.2, 0.6, 0, 0, 0, 0])  # of each test by the illness, in standard deviations
MEAN_VISITS = {"ill": 4, "well": 3}
TAIL_CLASSES = 60


class Sample(NamedTuple):
    """Rows, their labels, and their subjects where those are known."""

    X: Any
    y: Array
    groups: Any = None


def clinic(n_patients: int, seed: Any, patient_share: float = 0.9) -> Sample:
    """The visits of some patients, with eight test results each, and whether the patient is ill.

    Each result is Gaussian. `patient_share` of its variance belongs to the patient, and the rest to the
    visit. The number of visits is geometric, so a few patients have many.
    """
    rng = np.random.default_rng(seed)
    ill = rng.random(n_patients) < ILL
    visits = rng.geometric(1 / np.where(ill, MEAN_VISITS["ill"], MEAN_VISITS["well"]))
    patient = np.arange(n_patients).repeat(visits)
    usual = np.outer(ill, SHIFT) + np.sqrt(patient_share) * rng.normal(size=(n_patients, len(SHIFT)))
    X = usual[patient] + np.sqrt(1 - patient_share) * rng.normal(size=(len(patient), len(SHIFT)))
    return Sample(X, np.where(ill, "ill", "well")[patient], patient)


def screening(n_rows: int, seed: Any, oversampled: bool = False) -> Sample:
    """One row for each patient. If `oversampled`, the ill are copied until they are as many as the well."""
    X, y, patient = clinic(n_rows, seed)
    rows = np.unique(patient, return_index=True)[1]
    if oversampled:
        ill = rows[y[rows] == "ill"]
        rows = np.append(rows, np.random.default_rng(seed).choice(ill, len(rows) - 2 * len(ill)))
    return Sample(X[rows], y[rows])


def long_tail(n_rows: int, seed: Any) -> Sample:
    """Gaussian classes whose shares fall off by Zipf's law, so that a sample misses many of them."""
    centres = 1.5 * np.random.default_rng(0).normal(size=(TAIL_CLASSES, 12))
    shares, rng = np.arange(1, TAIL_CLASSES + 1) ** -1.4, np.random.default_rng(seed)
    y = rng.choice(TAIL_CLASSES, n_rows, p=shares / shares.sum())
    return Sample(centres[y] + rng.normal(size=(n_rows, 12)), y)


class Study(NamedTuple):
    """Two functions of a seed, which draw a training set and the population."""

    training: Callable[[Any], Sample]
    population: Callable[[Any], Sample]


STUDIES = {
    "strong subject effects": Study(partial(clinic, 4000), partial(clinic, 60_000)),
    "no subject effect": Study(
        partial(clinic, 4000, patient_share=0), partial(clinic, 50_000, patient_share=0)
    ),
    "oversampled rows": Study(partial(screening, 2000, oversampled=True), partial(screening, 50_000)),
    "a long tail": Study(partial(long_tail, 500), partial(long_tail, 20_000)),
}


def outcome(model: Any, population: Sample) -> pd.Series:
    """A model's risks and loss on a population, and whether it keeps all of its limits there."""
    report = model.report(population.X, population.y)
    kept = not (report["value"] > report["limit"]).any()
    return pd.Series({"all kept": kept, **report["value"]})
