"""Gaussian mixtures of a given size, with scikit-learn's interface and Chen et al.'s orthogonal type."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mixlib.checks import (
    DOUBLE,
    USERS_FRAME,
    all_or_nothing,
    check_amount,
    check_array,
    check_choice,
    check_count,
    check_per_column,
    check_rows,
    check_weights,
    require_memory,
)
from mixlib.density import em
from mixlib.density.clusters import MixtureDensity, check_matrices, check_mixing_weights, is_full
from mixlib.density.fast import starts
from mixlib.density.fast.rows import PackedRows
from mixlib.density.mixture import IDENTITY, Mixture, as_covariance, to_components
from mixlib.jit import Array, Progress
from mixlib.prepare.columns import by_weight, measure

MOST_BLUR = 0.001  # of a column's variance, so that the last run gives the textbook estimate
COPIES = 12  # of the covariances that a fit may hold at once


def principal_axes(X: Any, weights: Any = None) -> Array:
    """The matrix Q of Chen et al.'s eq. 1, whose columns are the eigenvectors of X's scatter matrix.

    Parameters
    ----------
    X : array or DataFrame of shape (rows, d)
        A missing cell counts as its column's mean.
    weights : array of shape (rows,), optional

    Returns
    -------
    array of shape (d, d)
        The axes as columns, from the widest to the narrowest, each with its largest entry positive.

    Examples
    --------
    >>> principal_axes([[0, 0], [3, 4], [6, 8]])[:, 0].round(2)
    array([0.6, 0.8])
    """
    X = check_rows(GaussianMixture(), X, reset=True)
    d = X.shape[1]
    rows = PackedRows(X, check_weights(weights, len(X)), np.nan_to_num(X[0]))
    mean = em.assign(rows, np.zeros((1, d)), np.eye(d), em.MStep(np.zeros(d)))[1]
    scatter = em.assign(rows, mean, np.eye(d), em.MStep(np.zeros(d)))[2][0]
    axes = np.linalg.eigh(scatter).eigenvectors[:, ::-1]
    return axes * np.sign(axes[abs(axes).argmax(axis=0), range(d)])


class GaussianMixture(MixtureDensity):
    """A mixture of Gaussians, fitted by EM. It can stand in for scikit-learn's, and takes missing values.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical", "orthogonal"}
        Each component has its own covariance matrix; all share one; each has a variance for each column; each
        has one variance; or each has a variance along each of the table's `principal_axes`.
    max_iter : int
        The most iterations in a run of EM.
    tol : float or "auto"
        EM stops when the gain still to come in mean log-likelihood is under this. "auto" is a small share
        of what the parameters gain by fitting noise, and at least 0.0003.
    reg_covar : float, array of shape (d,) or "auto"
        Added to each variance. "auto" is the variance of each column's own rounding, up to 0.1% of its whole.
    n_init : int or "auto"
        How many starts compete. Only the best is run to the end. "auto" is three to eight, as time allows.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}
        How each start finds its means. The default takes turns with the second and the fourth.
    weights_init, means_init, precisions_init : arrays, optional
        Starting values, shaped like the attributes. With `means_init` there is only one start.
    random_state : int, Generator, RandomState or None
    warm_start : bool
        Whether `fit` goes on from the last fit.
    verbose : bool or int
        Whether to show a progress bar.
    verbose_interval : int
        The iterations between its updates.

    Attributes
    ----------
    weights_ : array of shape (k,)
    means_ : array of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : arrays
        Of shape (k, d, d) if full, (d, d) if tied, (k,) if spherical, and otherwise (k, d). Setting one of
        them, `weights_` and `means_` builds a model from given parameters.
    rotation_ : array of shape (d, d)
        Its columns are the axes of `covariances_`. It is the identity unless the type is "orthogonal".
    n_components_ : int
        Less than `n_components`, after a warning, if the rows could not support so many.
    converged_ : bool
    n_iter_ : int
        The iterations of the last run, on all rows.
    lower_bounds_, lower_bound_ : array, float
        The objective in each of those iterations, and in the last. See `mixlib.density.em`.

    Examples
    --------
    >>> X = [[0.0, 0.1], [0.2, 0.0], [0.1, 0.3], [5.0, 5.2], [5.1, 4.9], [4.9, np.nan]]
    >>> model = GaussianMixture(2, "diag", random_state=0).fit(X)
    >>> np.sort(model.weights_).round(2)
    array([0.5, 0.5])
    >>> model.impute([[5.0, np.nan]]).round(2)
    array([[5.  , 5.05]])
    """

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        *,
        max_iter: int = 1000,
        tol: Any = "auto",
        reg_covar: Any = "auto",
        n_init: Any = "auto",
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_iter = max_iter
        self.tol = tol
        self.reg_covar = reg_covar
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @classmethod
    def from_mixture(cls, mixture: Mixture) -> Self:
        """A fitted model round a full or diagonal `Mixture`."""
        model = cls(len(mixture.weights), "full" if mixture.full else "diag")
        model.mixture_, model.n_features_in_ = mixture, len(mixture.centre)
        return model

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X, each counting by its `sample_weight`. Missing cells are NaN. `y` is unused."""
        X = check_rows(self, X, reset=True)
        if sample_weight is None:
            return self.fit_prepared(X, measure(X))
        weights = check_weights(sample_weight, len(X))
        counts = weights > np.finfo(float).eps * weights.max()  # the others would vanish from every sum
        X, weights = X[counts], weights[counts]
        return self.fit_prepared(X, measure(by_weight(X, weights)), weights=weights / weights.mean())

    def _fit(self, X: Array, step: Array, weights: Array | None = None) -> Mixture:
        (n, d), weights = X.shape, np.ones(len(X)) if weights is None else weights
        k = check_count(self.n_components, "n_components")
        max_iter = check_count(self.max_iter, "max_iter", least=0)
        check_choice(self.init_params, "init_params", starts.METHODS)
        if n < k:
            raise ValueError(f"X has {n} rows (n_samples = {n}), too few for {k} components.")
        matrices = k * is_full(self.covariance_type) + (self.covariance_type == "orthogonal")
        numbers = COPIES * (k * d + matrices * d * d) + max_iter
        require_memory(DOUBLE * numbers, f"{k:,} components of {d:,} columns")

        bar = Progress(desc="EM", miniters=self.verbose_interval) if self.verbose else None
        with nullcontext() if bar is None else bar:
            try:
                climb = self._climb(X, weights, int if bar is None else bar.update)
            except em.Collapse as error:
                distances = abs(X - self.preparation_.centre) / self.preparation_.spread
                farthest = X.flat[np.nanargmax(distances)]
                advice = f"The farthest value is {farthest:g}: if that marks a missing cell, make it NaN."
                raise ValueError(f"{error} {advice}") from None

        self.lower_bounds_, self.n_iter_ = climb.trace, len(climb.trace)
        self.lower_bound_ = float(climb.trace[-1]) if self.n_iter_ else -np.inf
        self.converged_ = climb.converged
        if max_iter and not self.converged_:
            message = f"EM did not converge in max_iter={max_iter} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=USERS_FRAME)
        if (found := len(climb.mixture.weights)) < k:
            message = f"These rows support only {found} of the {k} components that were asked for."
            warnings.warn(message, ConvergenceWarning, stacklevel=USERS_FRAME)
        return climb.mixture

    def _climb(self, X: Array, weights: Array, progress: Callable[[int], object]) -> em.Climb:
        """Find a start, and run EM from it on all rows."""
        kind, earlier, settled = self.covariance_type, em.NO_TRACE, False
        if self.warm_start and hasattr(self, "mixture_"):
            last, earlier = self.mixture_, vars(self).get("_history", earlier)
            check_array(last.means, "Under warm_start, means_", (self.n_components, X.shape[1]))
            rows, start = PackedRows(X, weights, last.centre, last.transform), last.parts
        else:
            transform = principal_axes(X, weights).T.copy() if kind == "orthogonal" else IDENTITY
            rows = PackedRows(X, weights, self.preparation_.centre, transform)
            start, settled = self._start(X, weights, rows, progress)

        how = self._m_step(rows.transform)
        if self.n_components == 1 and not rows.incomplete:  # one iteration is exact
            return em.run(rows, start, how, min(self.max_iter, 1), tol=0.0)._replace(converged=True)
        if self.tol == "auto":
            tol = starts.tolerance(kind, self.n_components, X.shape[1], len(X))
            patience = 0 if settled else em.PATIENCE  # any plateau was waited out on the sample
        else:
            tol, patience = check_amount(self.tol, "tol"), em.PATIENCE
        climb = em.run(rows, start, how, self.max_iter, tol, patience, earlier, progress)
        self._history = np.append(earlier, climb.trace)[-2 * em.PATIENCE :]
        return climb

    def _start(
        self, X: Array, weights: Array, rows: PackedRows, progress: Callable[[int], object]
    ) -> tuple[Any, bool]:
        """What was given of the start, completed by a search, and whether that has converged on a sample."""
        k, d, kind, columns = self.n_components, X.shape[1], self.covariance_type, self.preparation_
        given: list[Any] = [None, None, None]
        if self.weights_init is not None:
            given[0] = check_mixing_weights(self.weights_init, "weights_init", k)
        if self.means_init is not None:
            means = check_array(self.means_init, "means_init", (k, d))
            given[1] = to_components(means, rows.centre, rows.transform)
        if self.precisions_init is not None:
            given[2] = check_matrices(self.precisions_init, "precisions_init", kind, k, d)
        if all(part is not None for part in given):
            return given, False

        how, settled = self._m_step(rows.transform, searching=True), False
        if k == 1 or given[1] is not None:
            means = np.zeros((1, d)) if given[1] is None else given[1]
            found = em.assign(rows, means, as_covariance(1 / columns.spread, is_full(kind)), how)
        else:
            rng = np.random.default_rng(self.random_state)
            n_init = None if self.n_init == "auto" else check_count(self.n_init, "n_init")
            search = starts.StartSearch(k, kind, columns, rows.transform, how, self.max_iter, rng, progress)
            found, settled = search.best(X, weights, self.init_params, n_init)
        start = [own if part is None else part[: len(own)] for part, own in zip(given, found, strict=True)]
        return start, settled

    def _m_step(self, transform: Array, searching: bool = False) -> em.MStep:
        """How covariances are estimated: in the last run as was asked, and more warily in the search."""
        columns, kind = self.preparation_, self.covariance_type
        blur = check_per_column(self.reg_covar, "reg_covar", len(columns.step), "auto", zero=True)
        if blur is None:
            blur = np.minimum(columns.blur, MOST_BLUR * columns.spread**2)
        if searching:
            blur = np.maximum(blur, columns.judging_blur)
        if transform.size:
            blur = transform**2 @ blur
        spherical = ~columns.empty if kind == "spherical" else em.NO_COLUMNS
        if spherical.any():
            blur = np.full_like(blur, blur[spherical].mean())
        prior_rows = starts.PRIOR_ROWS if searching else 0.0
        return em.MStep(blur, prior_rows, tied=kind == "tied", spherical=spherical)
