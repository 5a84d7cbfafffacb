"""The search for the recipe's settings. It sees training images only.

A setting's error is the mean over the four validation quarters, each with a seed of its own. EM alone chooses
the floor and the common size, as in the paper, so that neither MCE nor MMP gets a start of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from mixlib.classify.model import Model
from mixlib.workbook.chen import recipe
from mixlib.workbook.chen.recipe import DIGITS, FOLDS, PUBLISHED_SIZES, PUBLISHED_T, Split, Training

FIRST_SEED = 100  # the experiments take theirs from 0
DECIMALS = 9  # of a mean error, so that equal counts tie
FACTORS = 1 / 4, 1 / 2, 2, 4
COMMON_SIZES = 2, 4, 6, 8, 12, 16, 24, 32, 48
# Where each search sets out from, after a few trials on one quarter. MCE depends only on ratios of lambdas.
FIRST_FLOOR, FIRST_FULL_FLOOR = 0.05, 0.2
FIRST = {
    ("MCE", "Adam"): {"t": 0.04, "rate": 0.04},
    ("MMP", "Adam"): {"t": 0.02, "rate": 0.04, "scale": 0.5},
    ("MCE", "plain"): {"rate": 1.0},
    ("MMP", "plain"): {"rate": 0.1, "scale": 0.5},
}


def coordinate_search(error: Callable[..., float], first: Mapping[str, float]) -> dict[str, float]:
    """Settings whose `error` no change of one of them by any of FACTORS lowers, so none lies on an edge."""
    error, best, before = cache(error), dict(first), None
    while best != before:
        before = best
        for name in first:
            line = [best] + [best | {name: best[name] * factor} for factor in FACTORS]
            best = min(line, key=lambda settings: error(**settings))
    return best


class Trials:
    """Settings with their errors on each validation quarter, recorded as they are tried."""

    def __init__(self, data: Split, sizes: Sequence[int], kind: str, folds: int) -> None:
        self.quarters = [data.fold(fold) for fold in range(folds)]
        self.sizes, self.kind = sizes, kind
        self.starts = cache(self._starts)
        self.rows: dict[tuple[str, str], dict[str, float]] = {}

    def _starts(self, floor: float, size: int = 0) -> list[Model]:
        sizes = [size] * len(self.sizes) if size else self.sizes
        return [
            recipe.fit_em(X, y, sizes, seed, floor, self.kind)
            for seed, (X, y, _, _) in enumerate(self.quarters, FIRST_SEED)
        ]

    def em(self, floor: float) -> float:
        """EM's mean error with this floor."""
        return self._record("floor", self.starts(floor), floor=floor)

    def common(self, floor: float, size: int) -> float:
        """EM's mean error with one size for every class."""
        return self._record("size", self.starts(floor, size), floor=floor, size=size)

    def trained(
        self, method: str, optimiser: str, floor: float, rate: float, t: float = PUBLISHED_T, scale: float = 1
    ) -> float:
        """The mean error after MCE or MMP."""
        how, starts = Training(t, rate, scale, optimiser), self.starts(floor)
        models = [
            recipe.train(start, method, how, X, y, seed)
            for seed, (start, (X, y, _, _)) in enumerate(zip(starts, self.quarters, strict=True), FIRST_SEED)
        ]
        return self._record(f"{method}, {optimiser}", models, floor=floor, t=t, rate=rate, scale=scale)

    def _record(self, search: str, models: list[Model], **settings: float) -> float:
        errors = [recipe.error(m, X, y) for m, (_, _, X, y) in zip(models, self.quarters, strict=True)]
        label = " ".join(f"{value:g}" for value in settings.values())
        self.rows[search, label] = settings | {f"quarter {q}": e for q, e in enumerate(errors, 1)}
        return round(float(np.mean(errors)), DECIMALS)

    def table(self) -> pd.DataFrame:
        """A row for each search and setting, with the error in percent on each quarter."""
        return pd.DataFrame.from_dict(self.rows, orient="index").rename_axis(["search", "setting"])


def search_settings(data: Split) -> pd.DataFrame:
    """The searches behind the recipe's settings. All but that for a common size use the published sizes."""
    trials = Trials(data, PUBLISHED_SIZES, "orthogonal", FOLDS)
    floor = coordinate_search(trials.em, {"floor": FIRST_FLOOR})["floor"]
    for size in COMMON_SIZES:
        trials.common(floor, size)
    for (method, optimiser), first in FIRST.items():
        coordinate_search(partial(trials.trained, method, optimiser, floor), first)
    return trials.table()


def part_of_settings(data: Split) -> pd.DataFrame:
    """The chosen floor's row and MMP's best row in `search_settings`'s table, on the first quarter."""
    trials, how = Trials(data, PUBLISHED_SIZES, "orthogonal", folds=1), recipe.TUNED["MMP"]
    trials.em(recipe.FLOOR)
    trials.trained("MMP", "Adam", recipe.FLOOR, how.rate, how.t, how.scale)
    return trials.table()[["quarter 1"]]


def small_settings() -> pd.DataFrame:
    """The errors at each search's best setting, from a few training images."""
    trials = Trials(recipe.features(n_train=recipe.FEW_IMAGES), PUBLISHED_SIZES, "orthogonal", folds=2)
    trials.em(recipe.FLOOR)
    trials.common(recipe.FLOOR, recipe.COMMON_SIZE)
    for method, how in *recipe.TUNED.items(), *recipe.PLAIN.items():
        trials.trained(method, how.optimiser, recipe.FLOOR, how.rate, how.t, how.scale)
    return trials.table().filter(like="quarter")


def small_full() -> pd.DataFrame:
    """The errors where the two searches of `search_full` set out, from a few training images."""
    trials = Trials(recipe.features(n_train=recipe.FEW_IMAGES), [2] * len(DIGITS), "full", folds=2)
    how = recipe.TUNED["MMP"]
    trials.em(FIRST_FULL_FLOOR)
    trials.trained("MMP", "Adam", FIRST_FULL_FLOOR, how.rate, how.t, how.scale)
    return trials.table().filter(like="quarter")


def search_full(data: Split, size: int) -> pd.DataFrame:
    """The floor and MMP's rate for full covariances, on one quarter. The first row has no floor."""
    trials, how = Trials(data, [size] * len(DIGITS), "full", folds=1), recipe.TUNED["MMP"]
    trials.em(0.0)
    floor = coordinate_search(trials.em, {"floor": FIRST_FULL_FLOOR})["floor"]
    coordinate_search(
        partial(trials.trained, "MMP", "Adam", floor, t=how.t, scale=how.scale), {"rate": how.rate}
    )
    return trials.table()


def with_means(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `Trials` with the "mean" of its quarters, and that mean's "standard error"."""
    quarters = table.filter(like="quarter")
    summary = {"mean": quarters.mean(axis=1).round(DECIMALS), "standard error": quarters.sem(axis=1)}
    return table.drop(columns=quarters.columns).assign(**summary)


def best_settings(table: pd.DataFrame) -> pd.DataFrame:
    """Each search's best row, from a table of `Trials`."""
    means = with_means(table)
    return means.loc[means["mean"].groupby("search", sort=False).idxmin()].droplevel("setting")
