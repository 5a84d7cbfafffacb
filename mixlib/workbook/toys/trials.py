"""The paper's experiment: learn the densities from many learning sets, and assess each set's rule."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from mixlib.checks import check_choice, check_count
from mixlib.density import GreedyMixture, Parzen
from mixlib.jit import Array
from mixlib.workbook.toys.problem import PROBLEMS, PUBLISHED_LIMITS, STEP, Limits, load_toy
from mixlib.workbook.toys.rule import CLASSES, PaperRule

ESTIMATORS = "gmm", "parzen"  # the paper's
DENSITIES: dict[str, Callable[..., Any]] = {
    "gmm": partial(GreedyMixture, guarded=False),
    "parzen": partial(Parzen, isotropic=True),
    "guarded": GreedyMixture,  # mixlib's default, which is not in the paper
}
NAMES = {"gmm": "GMM", "parzen": "Parzen", "guarded": "Guarded GMM"}


class Learned(NamedTuple):
    """A learning set, and a density fitted to each of its classes, with the first axis stretched."""

    X: Array
    y: Array
    densities: list[Any]
    stretch: float = 1

    def class_log_density(self, X: Array) -> Array:
        """In the problem's own units, where a density is `stretch` times as high."""
        stretched = X * [self.stretch, 1]
        return np.column_stack([d.score_samples(stretched) for d in self.densities]) + np.log(self.stretch)


def learn(
    problem: str, estimator: str, size: int, index: int = 0, seed: int = 0, stretch: float = 1
) -> Learned:
    """Draw learning set number `index`, of `size` rows a class, and fit one of `DENSITIES` to each class.

    All estimators get the same rows, so their results are paired. They see the first axis multiplied by
    `stretch`. That changes no posterior, so it is another problem with the same theoretical column.
    """
    check_choice(estimator, "estimator", DENSITIES)
    check_count(size, "size", least=10)  # a row for each fold
    toy = load_toy(problem)
    X, y = toy.sample(size, [check_count(seed, "seed", 0), PROBLEMS.index(problem), size, index])
    density, stretched = DENSITIES[estimator], X * [stretch, 1]
    return Learned(X, y, [density(random_state=index).fit(stretched[y == j]) for j in CLASSES], stretch)


def trial(
    problem: str,
    estimator: str,
    size: int,
    index: int,
    seed: int = 0,
    steps: Sequence[float] = (STEP,),
    limits: Limits = PUBLISHED_LIMITS,
    stretch: float = 1,
) -> list[dict[str, Any]]:
    """The paper's three steps on one learning set: estimate, solve, assess. A record for each grid step."""
    model = learn(problem, estimator, size, index, seed, stretch)
    key = {"problem": problem, "estimator": estimator, "size": size, "index": index, "stretch": stretch}
    toys = [load_toy(problem, step, limits) for step in steps]
    return [
        key | {"step": toy.step} | toy.assess(PaperRule(toy, model.class_log_density).sets) for toy in toys
    ]


def study(
    problems: Sequence[str],
    n_sets: Mapping[int, int],
    seed: int = 0,
    steps: Sequence[float] = (STEP,),
    estimators: Sequence[str] = ESTIMATORS,
    limits: Limits = PUBLISHED_LIMITS,
    stretches: Sequence[float] = (1,),
) -> pd.DataFrame:
    """A `trial` of each estimator on `n_sets[size]` learning sets of each size: a row for each record."""
    trials = Parallel()(
        delayed(trial)(problem, estimator, size, index, seed, steps, limits, stretch)
        for problem in problems
        for size, count in n_sets.items()
        for index in range(check_count(count, "The number of learning sets"))
        for estimator in estimators
        for stretch in stretches
    )
    return pd.DataFrame([record for records in trials for record in records])


def mean_and_interval(values: pd.Series) -> pd.Series:
    """The "mean" over learning sets, and the ends of its 95% t interval, "low" and "high"."""
    mean, reach = values.mean(), stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return pd.Series({"mean": mean, "low": mean - reach, "high": mean + reach})
