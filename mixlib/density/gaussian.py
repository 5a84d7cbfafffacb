"""Gaussian mixtures of a given size: full, diagonal, or orthogonal as in Chen, Liu and Jia (2009).

An orthogonal mixture is a diagonal one along the eigenvectors of the data's covariance.
"""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from mixlib.checks import (
    check_amount,
    check_choice,
    check_count,
    check_per_column,
    check_weights,
    require_memory,
)
from mixlib.density import columns, em, holdout
from mixlib.density.base import MixtureDensity
from mixlib.density.mixture import IDENTITY, Mixture, Rows, factorise, inverses, to_components
from mixlib.jit import Array

START_ROWS = 20_000  # starts compete on at most this many rows, and the winner goes on to all of them


def principal_axes(X: Array, weights: Array | None = None) -> Array:
    """The eigenvectors of X's covariance as columns, largest first, each with its largest entry positive."""
    centre = X[0].copy()
    rows = Rows(X, np.ones(len(X)) if weights is None else weights, centre)
    covariance = em.split(rows, 0 * centre[None], np.eye(len(centre)), 0 * centre, rounds=2)[2][0]
    axes = np.linalg.eigh(covariance).eigenvectors[:, ::-1]
    return axes * np.sign(axes[abs(axes).argmax(axis=0), range(len(axes))])


class GaussianMixture(MixtureDensity):
    """A mixture of `n_components` Gaussians, fitted by EM.

    `tol` bounds the gain in mean log-likelihood that is still to come. `reg_covar` is added to each
    variance: a number or one for each column, or "auto" for the variance of each column's own rounding.
    `n_init` starts from k-means compete, unless `means_init` is given.

    After `fit`: `weights_`, `means_`, `covariances_`, `precisions_`, `rotation_`, `n_components_`,
    `converged_`, `n_iter_`, `lower_bound_`, and `lower_bounds_` (the objective at each iteration).
    """

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        *,
        max_iter: int = 1000,
        tol: float = 1e-4,
        reg_covar: Any = "auto",
        n_init: int = 6,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_iter = max_iter
        self.tol = tol
        self.reg_covar = reg_covar
        self.n_init = n_init
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self.fit_within(X, None, sample_weight=sample_weight)

    def _fit(self, X: Array, step: Array, sample_weight: Any = None) -> Mixture:
        weights = check_weights(sample_weight, len(X))
        if sample_weight is not None and not weights.all():
            X, weights = X[weights > 0], weights[weights > 0]
            step = columns.resolution(X)
        n, d = X.shape
        k, max_iter = check_count(self.n_components, "n_components"), check_count(self.max_iter, "max_iter")
        tol = check_amount(self.tol, "tol")
        check_choice(self.covariance_type, "covariance_type", ("full", "diag", "orthogonal"))
        if n < k:
            raise ValueError(f"X has {n} rows (n_samples = {n}), too few for {k} components.")
        shape = k, d if self.covariance_type == "full" else 1, d
        squares = 0 if self.covariance_type == "diag" else d * d
        require_memory(48 * (k * shape[1] * d + squares) + 8 * max_iter, f"{k:,} components of {d:,} columns")

        centre, spread = columns.centre_and_spread(X)
        transform = principal_axes(X, weights).T.copy() if self.covariance_type == "orthogonal" else IDENTITY
        blur = self._blur(step, transform)
        rows = Rows(X, weights, centre, transform)
        spread = np.full(d, max(spread.max(), step.max())) if transform.size else np.maximum(spread, step)
        given = self._given(shape, centre, transform)

        bar = tqdm(desc="EM", unit=" iterations") if self.verbose else None
        progress = int if bar is None else bar.update
        if k == 1 or given[1] is not None:
            start = given
            if any(part is None for part in given):
                means = np.zeros((1, d)) if given[1] is None else given[1]
                start = _fill(given, em.split(rows, means, _along_columns(spread, shape[1]), blur))
            best = em.run(rows, start, blur, max_iter if k > 1 else 1, tol, progress)
        else:
            rng = np.random.default_rng(self.random_state)
            some = rng.choice(n, START_ROWS, replace=False) if n > START_ROWS > 10 * k else slice(None)
            points, counts = holdout.distinct_rows(X[some], weights[some])
            trial = Rows(points, counts, centre, transform)
            starts = self._starts(trial, points, counts, _along_columns(spread, shape[1]), blur, rng)
            runs = (em.run(trial, _fill(given, start), blur, max_iter, tol, progress) for start in starts)
            best = em.best(runs)
            if not isinstance(some, slice):
                found = best.mixture
                best = em.run(
                    rows, (found.weights, found.means, found.covariances), blur, max_iter, tol, progress
                )
        if bar is not None:
            bar.close()

        self.lower_bounds_, self.lower_bound_ = best.trace, float(best.trace[-1])
        self.n_iter_, self.converged_ = len(best.trace), best.converged or k == 1
        if not self.converged_:
            message = f"EM had not converged after max_iter={max_iter} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return best.mixture

    def _blur(self, step: Array, transform: Array) -> Array:
        blur = check_per_column(self.reg_covar, "reg_covar", len(step), "auto", zero=True)
        blur = columns.rounding_variance(step) if blur is None else blur
        return transform**2 @ blur if transform.size else blur

    def _starts(
        self, rows: Rows, points: Array, counts: Array, metric: Array, blur: Array, rng: np.random.Generator
    ) -> Iterator[em.Parts]:
        """Starts from k-means. Every other one whitens the rows, to tell thin, parallel clusters apart."""
        k = self.n_components
        if len(points) < k:
            raise ValueError(f"X has {len(points)} distinct rows, too few for {k} components.")
        points = to_components(points, rows.centre, rows.transform)
        floor = np.maximum(blur, 1e-30 / metric.max(axis=0) ** 2)
        weight, _, covariance = em.split(rows, 0 * points[:1], metric, floor)
        metrics = metric, factorise(weight, covariance, floor)[1][0]
        for i in range(check_count(self.n_init, "n_init")):
            yield em.split(
                rows, em.seeds(points, counts, k, metrics[i % 2], rng), metrics[i % 2], blur, rounds=8
            )

    def _given(self, shape: tuple[int, int, int], centre: Array, transform: Array) -> tuple[Any, Any, Any]:
        """The user's starting weights, means and covariances in EM's terms, or None for each not given."""
        k, _, d = shape
        full = self.covariance_type == "full"
        weights = _checked(self.weights_init, "weights_init", (k,))
        means = _checked(self.means_init, "means_init", (k, d))
        precisions = _checked(self.precisions_init, "precisions_init", shape if full else (k, d))
        if weights is not None and (weights.min() < 0 or abs(weights.sum() - 1) > 1e-6):
            raise ValueError("weights_init must not be negative, and must sum to 1.")
        if means is not None:
            means = to_components(means, centre, transform)
        if precisions is None:
            return weights, means, None
        offsets, factors = factorise(np.ones(k), precisions.reshape(shape), np.zeros(d))
        if not np.isfinite(offsets).all():
            raise ValueError("precisions_init must be positive definite.")
        return weights, means, inverses(factors) if full else factors**2


def _along_columns(spread: Array, r: int) -> Array:
    return np.diag(1 / spread) if r > 1 else 1 / spread[None]


def _fill(given: tuple[Any, ...], found: tuple[Array, ...]) -> Any:
    return tuple(other if part is None else part for part, other in zip(given, found, strict=True))


def _checked(value: Any, name: str, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        return None
    array = np.array(value, dtype=np.float64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite and of shape {shape}; its shape is {array.shape}.")
    return array
