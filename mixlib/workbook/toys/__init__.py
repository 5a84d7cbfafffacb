"""The two simulated problems of Jrad et al. (2009), the paper's rule, and its assessment.

Both problems have three equally likely classes in the plane, with the parameters in
data/toy-problems.toml. Their densities are known, so a rule is assessed by integration, not on a test set.

Integrals are sums over a grid. A square lattice in (u, v) is turned by an irrational slope, so that no
boundary between answers runs along a line of points. Each coordinate is then stretched to
mean + sd * CORE * sinh(u / CORE): cells are `step` standard deviations wide at the middle of the data,
and grow towards the tails, where little mass lies.
"""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from mixlib.checks import check_amount, check_choice, check_count, require_memory
from mixlib.datasets import read_data
from mixlib.decide import class_selective, solve
from mixlib.density import GreedyMixture, Parzen
from mixlib.jit import Array

PROBLEMS = "trimodal", "gamma"
ESTIMATORS = "gmm", "parzen"  # the paper's
DENSITIES: dict[str, Callable[..., Any]] = {
    "gmm": partial(GreedyMixture, guarded=False),
    "parzen": partial(Parzen, isotropic=True),
    "guarded": GreedyMixture,  # mixlib's default, which is not in the paper
}
NAMES = {"gmm": "GMM", "parzen": "Parzen", "guarded": "Guarded GMM"}
CLASSES = np.array([1, 2, 3])
OPTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]], bool)
RISKS = ["error", "indistinct", "loss", "lagrangian"]
STEP = 0.02
CORE = 0.5  # standard deviations, within which the grid is nearly even
REACH = 7.0  # standard deviations, at which it ends

Limits = tuple[float | None, float | None]  # on the error and the indistinctness; None is the paper's
PUBLISHED_LIMITS: Limits = None, None


class _Gaussians:
    """A class that is a mixture of Gaussians."""

    def __init__(self, weights: list[float], means: list[Any], covariances: list[Any]) -> None:
        self.weights, self.means, self.covariances = map(np.array, (weights, means, covariances))
        self.mean = self.weights @ self.means
        self.square = self.weights @ (self.means**2 + self.covariances.diagonal(0, 1, 2))

    def log_density(self, X: Array) -> Array:
        parts = zip(self.weights, self.means, self.covariances, strict=True)
        return np.logaddexp.reduce(
            [np.log(w) + stats.multivariate_normal.logpdf(X, m, c) for w, m, c in parts]
        )

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        k = rng.choice(len(self.weights), n, p=self.weights)
        roots = np.linalg.cholesky(self.covariances)[k]
        return self.means[k] + np.einsum("nij,nj->ni", roots, rng.standard_normal((n, 2)))


class _Gammas:
    """A class that is a product of gamma densities."""

    def __init__(self, shapes: list[float], scales: list[float]) -> None:
        self.shapes, self.scales = np.array(shapes), np.array(scales)
        self.mean = self.shapes * self.scales
        self.square = self.mean * (self.mean + self.scales)

    def log_density(self, X: Array) -> Array:
        return stats.gamma.logpdf(X, self.shapes, scale=self.scales).sum(axis=1)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shapes, self.scales, (n, 2))


class Toy:
    """A problem with its grid: `points` (n, 2), their `areas`, and `mass` (n, 3), the true P(cell, class)."""

    def __init__(self, name: str, step: float = STEP, limits: Limits = PUBLISHED_LIMITS) -> None:
        check_choice(name, "problem", PROBLEMS)
        if not 0 < check_amount(step, "step") <= 0.25:
            raise ValueError(f"step must be above 0 and at most 0.25 standard deviations, not {step}.")
        spec = tomllib.loads(read_data("toy-problems.toml").decode())[name]
        self.name, self.step = name, step
        self.max_error = spec["max_error"] if limits[0] is None else limits[0]
        self.max_indistinct = spec["max_indistinct"] if limits[1] is None else limits[1]
        self._classes = [(_Gammas if name == "gamma" else _Gaussians)(**part) for part in spec["classes"]]
        self.extent = (0.0, 18.0, 0.0, 18.0) if name == "gamma" else (-6.0, 6.0, -6.0, 6.0)  # for pictures
        self.centre = (2.0, 10.0, 2.0, 10.0) if name == "gamma" else (-2.0, 2.0, -2.0, 2.0)  # enlarged

        mean = np.mean([part.mean for part in self._classes], axis=0)
        deviation = np.sqrt(np.mean([part.square for part in self._classes], axis=0) - mean**2)
        half = 1.5 * CORE * float(np.arcsinh(REACH / CORE)) / step  # wide enough once it is turned
        require_memory(400 * half * half, f"A grid of step {step}")
        ticks = step * np.arange(-int(half), int(half) + 1)
        lattice = np.add.outer(ticks, 1j * ticks).ravel() * np.exp(1j * np.arctan((np.sqrt(5) - 1) / 2))
        u = np.c_[lattice.real, lattice.imag] / CORE
        u = u[np.hypot(*np.sinh(u).T) * CORE < REACH]
        self.points = mean + deviation * CORE * np.sinh(u)
        self.areas = np.prod(step * deviation * np.cosh(u), axis=1)
        self.mass = np.exp(self.class_log_density(self.points)) * self.areas[:, None] / 3

    def class_log_density(self, X: Array) -> Array:
        """The true log p(x | class), (rows, 3)."""
        return np.column_stack([part.log_density(X) for part in self._classes])

    def sample(self, n_per_class: int, seed: Any) -> tuple[Array, Array]:
        """A learning set, labelled 1, 2 and 3. `seed` is a number or a list of numbers."""
        require_memory(200 * check_count(n_per_class, "n_per_class"), f"{n_per_class:,} rows a class")
        rng = np.random.default_rng(seed)
        X = np.vstack([part.sample(n_per_class, rng) for part in self._classes])
        return X, CLASSES.repeat(n_per_class)

    @cached_property
    def theory(self) -> "PaperRule":
        """The best rule there is: the paper's, on the true densities."""
        return PaperRule(self, self.class_log_density)

    def assess(self, sets: Array) -> dict[str, float]:
        """The true risks of the answers given at `points`. The Lagrangian has the theoretical multipliers."""
        if np.shape(sets) != self.mass.shape:
            raise ValueError(
                f"Give a set for each of the grid's points: {self.mass.shape}, not {np.shape(sets)}."
            )
        risks = _risks(sets, self.mass)
        excess = risks["error"] - self.max_error, risks["indistinct"] - self.max_indistinct
        return risks | {"lagrangian": risks["loss"] + float(self.theory.rule.multipliers @ excess)}


def _risks(sets: Array, mass: Array) -> dict[str, float]:
    # Written from the paper's definitions, not from the solver's costs, so that each checks the other.
    sets = np.asarray(sets, bool)
    size, held, total = sets @ np.ones(3), (mass * sets) @ np.ones(3), mass @ np.ones(3)
    error = float((total - held).sum())
    indistinct = float(held @ (size == 2))
    rejected = float(total @ (size == 3))
    loss = error + 0.5 * indistinct + rejected
    return {"error": error, "indistinct": indistinct, "rejected": rejected, "loss": loss}


_cached_toy = lru_cache(maxsize=8)(Toy)


def load_toy(name: str, step: float = STEP, limits: Limits = PUBLISHED_LIMITS) -> Toy:
    """The problem "trimodal" or "gamma". Its grid and its theoretical rule are computed once in a process."""
    return _cached_toy(name, step, limits)


def _posteriors(log_density: Array) -> tuple[Array, Array]:
    """With equal priors: p(class | x) and p(x). Where every density is 0, the classes tie."""
    values = np.maximum(log_density.T, -1e300, order="C")
    top = values.max(axis=0)
    values = np.exp(values - top)
    total = values.sum(axis=0)
    return np.ascontiguousarray((values / total).T), np.exp(top) * total / 3


class PaperRule:
    """The plug-in rule: it trusts the given densities, and integrates over them to find its multipliers.

    `class_log_density` maps points to (rows, 3). The priors are known. `rule` is the solver's result, and
    `sets` holds the answers at the toy's `points`.
    """

    classes_ = CLASSES

    def __init__(self, toy: Toy, class_log_density: Callable[[Array], Array]) -> None:
        self.toy, self.class_log_density = toy, class_log_density
        self._posteriors, density = _posteriors(class_log_density(toy.points))
        self._weights = density * toy.areas
        self._solve(toy.max_error, toy.max_indistinct)

    def _solve(self, max_error: float, max_indistinct: float) -> Self:
        self.rule = solve(class_selective(3, max_error, max_indistinct), self._posteriors, self._weights)
        self.sets = self.rule.predict_set(self._posteriors)
        return self

    def with_limits(self, max_error: float, max_indistinct: float) -> Self:
        return copy(self)._solve(max_error, max_indistinct)

    def believed(self) -> dict[str, float]:
        """The risks that the rule would have, were its densities true."""
        return _risks(self.sets, self._posteriors * (self._weights / self._weights.sum())[:, None])

    def posteriors(self, X: Array) -> Array:
        return _posteriors(self.class_log_density(X))[0]

    def predict_set(self, X: Array) -> Array:
        return self.rule.predict_set(self.posteriors(X))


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
