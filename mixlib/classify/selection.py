"""The default densities: a full mixture for each class, chosen by cross-validation.

A component of n rows with the scatter matrix S gets the covariance (S + v P) / (n + v). EM runs under a weak
prior, whose P holds the columns' variances within a class. Its result is then shrunk again, towards the mean
covariance of all components of all classes, with its correlations weakened. So, as in regularised
discriminant analysis (Friedman 1989), that second v leads from a shape for each component to one for all.

The search makes three choices in turn, by the held-out Brier score:

1. whether to warp the columns, judged with one Gaussian for each class;
2. v for each number of components, from 1 upwards while more of them help;
3. the first of these that is within one standard error of the best: for each class the fewest components
   that give its own held-out rows their likelihood, and then each common number from 1 upwards.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixlib.classify.model import log_densities
from mixlib.classify.validation import Assessment, HeldOut, Splits
from mixlib.density import GaussianMixture, em
from mixlib.density.fast.kmeans import kmeans
from mixlib.density.fast.rows import PackedRows
from mixlib.density.mixture import Mixture
from mixlib.density.prior import shrink
from mixlib.folds import simplest_within_one_error
from mixlib.jit import Array, Progress
from mixlib.prepare.columns import Columns

# These were chosen on the development half of benchmarks/tables.py.
SIZES = 1, 2, 3, 6, 12, 24
SHRINKAGES = 0.0, 1.0, 10.0  # v, over the number of columns
EM_SHRINKAGE = 0.5  # likewise, for the prior within EM
CORRELATION = 0.7  # the share of its correlations that P keeps
BLUR = 0.25  # of the variance of each column's rounding; all of it would smear the levels of a category
ROWS_PER_COMPONENT = 8
ITERATIONS = 8  # of k-means, and then of EM
MOST_WORK = 2e9  # rows x components x columns^2, which bounds the time of an iteration


@dataclass(frozen=True)
class Choices:
    """What a fit chose on held-out rows. `MixtureClassifier.with_choices` repeats it."""

    sizes: dict[Any, int]  # the most components for each label
    warp: bool = False
    prior_rows: float = 0.0  # v, over the number of columns
    prior_power: float = 1.0  # the densities' temperature before training, to which the priors are raised
    epochs: int = 0
    temperature: float = 1.0  # that divides log p


class ClassMixtures:
    """Mixtures for the classes of some training rows. EM runs once for each class and size."""

    def __init__(self, X: Array, codes: Array, columns: Columns, seed: int) -> None:
        self.classes, self.seed = [X[codes == c] for c in range(codes.max() + 1)], seed
        self.counts, self.centre = np.bincount(codes), columns.centre
        self.fits: dict[tuple[int, int], Mixture] = {}
        blur = BLUR * columns.blur
        variances = _within_classes(self.classes) + blur
        # A column that seldom varies, such as a pixel in a corner, is as wide for its range as most are.
        squared_ranges = np.nan_to_num(np.fmax.reduce(X) - np.fmin.reduce(X)) ** 2 + blur
        self.variances = np.maximum(variances, squared_ranges * np.median(variances / squared_ranges))
        self.m_step = em.MStep(blur, EM_SHRINKAGE * X.shape[1], np.diag(self.variances))

    def _mixture(self, c: int, size: int) -> Mixture:
        X, size = self.classes[c], int(np.clip(self.counts[c] // ROWS_PER_COMPONENT, 1, size))
        if (c, size) not in self.fits:
            weights, metric, rng = np.ones(len(X)), self.variances**-0.5, np.random.default_rng(self.seed)
            rows, means = PackedRows(X, weights, self.centre), np.zeros((1, X.shape[1]))
            if size > 1:
                points = np.nan_to_num(X - self.centre)
                means = kmeans(points, weights, size, metric[None], 1, ITERATIONS, rng)[0]
            start = em.assign(rows, means, np.diag(metric), self.m_step)
            iterations = ITERATIONS if size > 1 or rows.incomplete else 0
            self.fits[c, size] = em.run(rows, start, self.m_step, iterations, tol=0.0).mixture
        return self.fits[c, size]

    def densities(self, sizes: list[int], prior_rows: float) -> list[GaussianMixture]:
        mixtures = [self._mixture(c, size) for c, size in enumerate(sizes)]
        pooled = np.average([np.tensordot(m.weights, m.covariances, 1) for m in mixtures], 0, self.counts)
        P = CORRELATION * pooled + (1 - CORRELATION) * np.diag(pooled.diagonal())
        mixtures = [replace(m, covariances=m.covariances.copy()) for m in mixtures]
        for mixture, count in zip(mixtures, self.counts, strict=True):
            shrink(mixture.covariances, mixture.weights, float(count), prior_rows * len(P), P)
        return list(map(GaussianMixture.from_mixture, mixtures))


def _within_classes(classes: list[Array]) -> Array:
    """Each column's variance about its class's mean, over the cells that aren't missing."""
    counts = [(~np.isnan(X)).sum(axis=0) for X in classes]
    residuals = [X - np.nansum(X, axis=0) / np.maximum(n, 1) for X, n in zip(classes, counts, strict=True)]
    return np.nansum(np.concatenate(residuals) ** 2, axis=0) / np.maximum(sum(counts), 1)


class Trial(NamedTuple):
    sizes: list[int]
    prior_rows: float
    log_density: Array  # of the held-out rows, under the weakest prior
    assessment: Assessment

    def choices(self, labels: list[Any], warp: bool) -> Choices:
        sizes, temperature = dict(zip(labels, self.sizes, strict=True)), self.assessment.temperature
        return Choices(sizes, warp, self.prior_rows, prior_power=temperature, temperature=temperature)


class Search:
    """Tries sizes and priors on one version of the columns."""

    def __init__(
        self,
        X: Array,
        columns: Columns,
        codes: Array,
        splits: Splits,
        held: HeldOut,
        priors: Array,
        seed: int,
    ) -> None:
        self.folds = [
            (ClassMixtures(X[train], codes[train], columns, seed), X[test]) for train, test in splits
        ]
        self.held, self.priors, self.work = held, priors, X.size * X.shape[1]
        self.single = self.attempt([1] * len(priors))

    def attempt(self, sizes: list[int]) -> Trial:
        """These sizes, under the prior that suits them best."""
        trials = []
        for prior_rows in SHRINKAGES:
            parts = [log_densities(fits.densities(sizes, prior_rows), test).T for fits, test in self.folds]
            log_density = np.hstack(parts).T
            trials.append(
                Trial(sizes, prior_rows, log_density, self.held.judge(log_density, np.log(self.priors)))
            )
        best = min(trials, key=lambda trial: trial.assessment.brier.mean())
        return best._replace(log_density=trials[0].log_density)

    def best(self, verbose: bool) -> Trial:
        trials, classes = [self.single], range(len(self.priors))
        sizes = [size for size in SIZES[1:] if size * self.work <= MOST_WORK]
        for size in Progress(sizes, desc="Choosing sizes", disable=not verbose):
            trials.append(self.attempt([size for _ in classes]))
            if self.held.simplest([trial.assessment for trial in trials]) < len(trials) - 2:
                break  # the last two sizes gained nothing
        trials.insert(0, self.attempt([self._own_size(c, trials) for c in classes]))
        return trials[self.held.simplest([trial.assessment for trial in trials])]

    def _own_size(self, c: int, trials: list[Trial]) -> int:
        losses = [-trial.log_density[self.held.codes == c, c] for trial in trials]
        return trials[simplest_within_one_error(losses)].sizes[c] if losses[0].size else 1
