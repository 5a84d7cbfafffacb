"""The default densities: a size and a shape for each class, chosen by cross-validation.

EM fits full covariances S. As in regularised discriminant analysis (Friedman 1989), each is then
pulled towards the pooled within-class covariance P, and towards a diagonal matrix D:

    M = (n S + v P) / (n + v)        covariance = (1 - g) M + g D

n is the component's degrees of freedom, so a small class gets the pooled shape by itself. D is M's
own diagonal, or follows the columns' squared ranges, which suits columns in one unit such as pixels.
The sizes, v, g and D are those with the least held-out Brier score.
"""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from mixlib.classify import validation
from mixlib.classify.model import log_densities, with_mixture
from mixlib.density import GaussianMixture, columns, holdout
from mixlib.jit import Array
from mixlib.prepare.columns import measure

SIZES = (1, 2, 3, 5, 8, 13, 20, 32)
POOLING = (0.002, 0.02, 0.1, 0.4, 2.0, 100.0)  # v over the mean size of a class
# g, negative for M's own diagonal
DIAGONAL = (-1.0, -0.5, -0.2, -0.05, -0.01, 0.0, 0.003, 0.02, 0.08, 0.25, 0.5)
ROWS_PER_COMPONENT = 8
MOST_WORK = 1e10  # rows x components x columns^2, which bounds the time of an EM iteration


class Shape(NamedTuple):
    pooling: float
    diagonal: float


class Table:
    """Training rows, with each class's EM fits kept for as many shapes as are tried on them."""

    def __init__(self, X: Array, codes: Array, step: Array, seed: int) -> None:
        self.step, self.seed, self.blur = step, seed, columns.rounding_variance(step)
        self.classes = [X[codes == c] for c in range(codes.max() + 1)]
        self.counts = np.array([len(holdout.row_groups(rows)[0]) for rows in self.classes])
        self.fits: dict[tuple[int, int], GaussianMixture] = {}
        # Each class's tame rows only: one wild row would swamp the covariance that all classes share.
        usual = columns.tame(X)  # within one class, wild rows can be too many to tell
        masks = (usual[codes == c] for c in range(len(self.classes)))
        tame = [
            rows[columns.tame(rows) & (near | (near.mean() < 0.5))]
            for rows, near in zip(self.classes, masks, strict=True)
        ]
        centred = np.concatenate([rows - rows.mean(axis=0) for rows in tame])
        self.pooled = centred.T @ centred / len(centred) + np.diag(self.blur)
        self.ranges = np.maximum(np.ptp(np.concatenate(tame), axis=0), step) ** 2

    def size(self, c: int, most: int) -> int:
        return int(np.clip(self.counts[c] // ROWS_PER_COMPONENT, 1, most))

    def _fit(self, c: int, size: int) -> GaussianMixture:
        if (c, size) not in self.fits:
            # Where rows are few for the columns, a wider blur keeps EM from freezing at its start.
            extra = 0.1 * self.pooled.diagonal() * min(1, size * len(self.step) / self.counts[c]) ** 2
            small = self.classes[c].size * size * len(self.step) < 1e7
            density = GaussianMixture(
                size,
                max_iter=100 if small else 20,
                tol=1e-2,
                reg_covar=self.blur + extra,
                n_init=4 if small else 1,
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                density.set_params(random_state=self.seed).fit_prepared(
                    self.classes[c], measure(self.classes[c])
                )
            mixture = replace(density.mixture_, covariances=density.mixture_.covariances - np.diag(extra))
            self.fits[c, size] = with_mixture(density, mixture)
        return self.fits[c, size]

    def density(self, c: int, most: int, shape: Shape) -> GaussianMixture:
        density = self._fit(c, self.size(c, most))
        mixture, identity = density.mixture_, np.eye(len(self.step))
        n = np.maximum(mixture.weights * self.counts[c] - 1, 0)[:, None, None]
        v = np.maximum(shape.pooling * self.counts.mean(), len(self.step) ** 2 / (len(self.step) + n) / 2)
        blend = (n * mixture.covariances + v * self.pooled) / (n + v)
        if shape.diagonal < 0:
            diagonal = blend * identity
        else:
            diagonal = np.diag(self.ranges * np.mean(self.pooled.diagonal() / self.ranges))
        covariances = (1 - abs(shape.diagonal)) * blend + abs(shape.diagonal) * diagonal
        return with_mixture(density, replace(mixture, covariances=covariances, floor=self.blur))


@dataclass(frozen=True)
class Recipe:
    """What was chosen: the most components for each class, their shape, and the temperature of log p."""

    sizes: list[int]
    shape: Shape
    temperature: float
    seed: int

    def fit(self, X: Array, codes: Array, step: Array) -> list[GaussianMixture]:
        table = Table(X, codes, step, self.seed)
        return [table.density(c, size, self.shape) for c, size in enumerate(self.sizes)]


class _Trial(NamedTuple):
    sizes: list[int]
    shape: Shape
    log_density: Array
    fit: validation.Fit

    @property
    def loss(self) -> float:
        return round(float(self.fit.brier.mean()), 6)

    def beats(self, other: "_Trial") -> bool:
        """Whether it is better by enough to matter."""
        return self.loss < other.loss - 1e-4


def choose(
    X: Array, codes: Array, step: Array, priors: Array, rng: np.random.Generator, verbose: bool
) -> Recipe:
    seed, classes = int(rng.integers(2**31)), range(len(priors))
    splits = validation.splits(X, codes, rng)
    folds = [(Table(X[train], codes[train], step, seed), X[test]) for train, test in splits]
    truth = np.concatenate([codes[test] for _, test in splits])
    weights = (priors * len(codes) / np.bincount(codes))[truth]

    def judge(sizes: list[int], shape: Shape, log_density: Array) -> _Trial:
        return _Trial(
            sizes, shape, log_density, validation.assess(log_density, truth, weights, np.log(priors))
        )

    def attempt(size: int, shape: Shape) -> _Trial:
        parts = [
            log_densities([table.density(c, size, shape) for c in classes], test).T for table, test in folds
        ]
        return judge([size for _ in classes], shape, np.concatenate(parts, axis=1).T)

    def descend(size: int, starts: list[Shape]) -> _Trial:
        """The best of the starts, moved one step at a time along either grid while that helps."""
        tried = {shape: attempt(size, shape) for shape in starts}
        while True:
            best = min(tried.values(), key=lambda trial: trial.loss)
            fresh = [shape for shape in _neighbours(best.shape) if shape not in tried]
            if not fresh:
                return best
            tried |= {shape: attempt(size, shape) for shape in fresh}

    largest = max(folds[0][0].size(c, SIZES[-1]) for c in classes)
    sizes = [size for size in SIZES[1:] if size <= min(largest, MOST_WORK / X.size / X.shape[1])]
    best = last = descend(1, [Shape(p, g) for p in (0.002, 0.1, 2.0) for g in (0.0, 0.08, -0.2)])
    tried, failures = [1], 0
    for size in tqdm(sizes, desc="Choosing sizes", disable=not verbose):
        last = descend(size, [last.shape, Shape(0.002, 0.0)])
        tried.append(size)
        best, failures = (last, 0) if last.beats(best) else (best, failures + 1)
        if failures == 3:
            break

    # Each class may rather take the size under which its own held-out rows are likeliest.
    trials = [attempt(size, best.shape) for size in tried]
    picks = [_likeliest(trials, truth == c, c) for c in classes]
    log_density = np.array([pick.log_density[:, c] for c, pick in enumerate(picks)]).T
    mixed = judge([pick.sizes[0] for pick in picks], best.shape, log_density)
    if not best.beats(mixed):
        best = mixed
    return Recipe(best.sizes, best.shape, best.fit.temperature, seed)


def _neighbours(shape: Shape) -> list[Shape]:
    i, j = POOLING.index(shape.pooling), DIAGONAL.index(shape.diagonal)
    return [Shape(p, shape.diagonal) for p in POOLING[max(i - 1, 0) : i + 2]] + [
        Shape(shape.pooling, g) for g in DIAGONAL[max(j - 1, 0) : j + 2]
    ]


def _likeliest(trials: list[_Trial], own: Array, c: int) -> _Trial:
    """The smallest size that no larger one clearly beats on the class's own rows."""
    best = trials[0]
    for trial in trials[1:] if own.sum() > 1 else ():
        if holdout.lead(-trial.log_density[own, c], -best.log_density[own, c]) > 2:
            best = trial
    return best
