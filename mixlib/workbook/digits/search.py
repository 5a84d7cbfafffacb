"""The search behind `DigitClassifier`'s constants. It never sees a test image.

A trial learns from one quarter of MNIST's training images, and is scored on the other three. That is four
times as quick as a full fit, and 45,000 images tell recipes apart better than 15,000 would.
"""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from mixlib.images.classifier import DigitClassifier, Recipe
from mixlib.jit import Array
from mixlib.workbook.chen.recipe import held_out

MOMENTS, BOX = ("moment", 30, 12, 6), ("box", 30, 8, 6)
START: dict[str, Any] = {
    "frames": (MOMENTS, BOX),
    "columns": 200,
    "floor": 0.07,
    "distortion": 1.15,
    "sharpness": 1.0,
    "margin": 4.0,
    "learning_rate": 0.008,
    "n_components": 16,
    "n_distortions": 14,
    "max_iter": 2,
}
FEW_IMAGES = 160  # for the search on a small scale
FIRST, QUICKEST = "The start", "No distortions, 10 epochs"
CHANGES: dict[str, dict[str, Any]] = {
    FIRST: {},
    "A 5 x 5 grid in the box's frame": {"frames": (MOMENTS, ("box", 30, 8, 5))},
    "140 columns": {"columns": 140},
    "260 columns": {"columns": 260},
    "8 components": {"n_components": 8},
    "A variance floor of 0.3": {"floor": 0.3},
    "Distortions of strength 0.8": {"distortion": 0.8},
    "Distortions of strength 1.5": {"distortion": 1.5},
    "24 distortions, 1 epoch": {"n_distortions": 24, "max_iter": 1},
    QUICKEST: {"n_distortions": 0, "max_iter": 10},
    "4 epochs": {"max_iter": 4},
    "A sharpness of 0.5": {"sharpness": 0.5},
    "A sharpness of 2": {"sharpness": 2.0},
    "A margin of 8": {"margin": 8.0},
    "A learning rate of 0.016": {"learning_rate": 0.016},
}


def classifier(settings: dict[str, Any], seed: int) -> DigitClassifier:
    """One with these fields of its `Recipe`, and these parameters."""
    parameters = {name: value for name, value in settings.items() if name not in Recipe._fields}
    model = DigitClassifier(**parameters, random_state=seed)
    model.recipe = Recipe(**{name: settings[name] for name in Recipe._fields})
    return model


def trial(changes: dict[str, Any], seed: int, images: Array, y: Array) -> tuple[Array, Array]:
    """For each validation image: whether `START` with these changes misses it, and its Brier score."""
    quarter = held_out(len(y), fold=1)
    model = classifier(START | changes, seed).fit(images[quarter], y[quarter])
    posteriors, truth = model.predict_proba(images[~quarter]), y[~quarter, None] == model.classes_
    brier = ((posteriors - truth) ** 2).sum(axis=1)
    return posteriors.argmax(axis=1) != truth.argmax(axis=1), brier


def _totals(wrong: Array, brier: Array) -> dict[str, float]:
    return {"mistakes": int(wrong.sum()), "Brier score": brier.sum()}


def search(images: Array, y: Array) -> pd.DataFrame:
    """A row for each of `CHANGES` with seed 0, and one for the start with seed 1, to show what luck does."""
    trials = {name: (changes, 0) for name, changes in CHANGES.items()}
    trials["The start, another seed"] = CHANGES[FIRST], 1
    outcomes = Parallel()(delayed(trial)(*each, images, y) for each in trials.values())
    results = dict(zip(trials, outcomes, strict=True))
    rows = {}
    for name, (wrong, brier) in results.items():
        gaps = brier - results[FIRST][1]
        paired = {"over the start": gaps.sum(), "standard error": gaps.std() * np.sqrt(len(gaps))}
        rows[name] = _totals(wrong, brier) | paired
    return pd.DataFrame.from_dict(rows, "index").rename_axis("trial")


def quickest(images: Array, y: Array) -> pd.DataFrame:
    """The cells of `search` that take the least time to compute again."""
    return pd.DataFrame([_totals(*trial(CHANGES[QUICKEST], 0, images, y))], [QUICKEST])


def small_search(images: Array, y: Array) -> pd.DataFrame:
    """For each of `CHANGES`, a model of a few fours and nines: its last loss, and their mean log-density."""
    few, rows = np.flatnonzero(np.isin(y, [4, 9]))[:FEW_IMAGES], {}
    for name, changes in CHANGES.items():
        model = classifier(START | changes, 0).fit(images[few], y[few])
        rows[name] = model.classifier_.history_["loss"].iloc[-1], model.class_log_density(images[few]).mean()
    return pd.DataFrame.from_dict(rows, "index", columns=["loss", "log-density"])
