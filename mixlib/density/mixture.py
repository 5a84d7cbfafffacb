"""A Gaussian mixture as plain arrays.

    p(x) = |det A| sum_k w_k N(A (x - c); mu_k, Sigma_k)

The centre c keeps the arithmetic near the origin. With A = Q' and diagonal Sigma_k, this is Chen et al.'s
orthogonal mixture of a class C_i, where the columns of Q are the eigenvectors of that class's scatter:

    p(x | C_i) = sum_k w_k O_k(Q' x)                                                             (eq. 1)
    Sigma_k = diag(sigma_k1, ..., sigma_kD)                                                      (eq. 2)
    O_k(Q' x) = (2 pi)^(-D/2) |Sigma_k|^(-1/2) exp(-(Q' x - mu_k)' Sigma_k^-1 (Q' x - mu_k) / 2)  (eq. 3)

With A = I and full Sigma_k, it is the mixture of Jrad et al.'s section 3, in their symbols:

    P_T(x | w) = sum_t pi_t phi(x | w; theta_t),    theta_t = {m_t, S_t}
    phi(x | w; theta_t) = (2 pi)^(-d/2) |S_t|^(-1/2) exp(-(x - m_t)' S_t^-1 (x - m_t) / 2)

`factorise` computes the factor before the exponential, `kernels.log_joint` the exponent, and
`kernels.normalise` the sum over the components. `Mixture.evaluate` puts them together.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixlib.checks import DOUBLE, require_memory
from mixlib.density.fast import incomplete, kernels
from mixlib.density.fast.factors import factorise
from mixlib.jit import Array, run_in_pieces

IDENTITY = np.empty((0, 0))
COLUMN_COST, EXP_COST = 4, 25  # in multiply-adds, to judge what is worth a thread
TINY = 1e-300  # stands for a weight of 0 in a division

Parts = tuple[Array, Array, Array]  # a mixture's weights, means and covariances


@dataclass(frozen=True)
class Mixture:
    """The parameters of p(x), as this module writes it. Every density in mixlib fits one."""

    weights: Array  # (k,)
    means: Array  # (k, d), after centring and transforming
    covariances: Array  # (k, 1, d) if diagonal, (k, d, d) if full
    centre: Array  # (d,)
    transform: Array  # (d, d), or IDENTITY
    floor: Array | float = 0.0  # the least variance, which discriminative training respects too

    @property
    def parts(self) -> Parts:
        return self.weights, self.means, self.covariances

    @property
    def full(self) -> bool:
        return self.covariances.shape[1] > 1

    @property
    def variances(self) -> Array:
        """The diagonals (k, d)."""
        return self.covariances.diagonal(axis1=1, axis2=2) if self.full else self.covariances[:, 0]

    @cached_property
    def terms(self) -> tuple[Array, ...]:
        """What `kernels.evaluate` takes."""
        offsets, factors = factorise(self.weights, self.covariances, np.zeros_like(self.centre))
        if self.transform.size:
            offsets += np.linalg.slogdet(self.transform).logabsdet
        return self.centre, self.transform, offsets, self.means, factors

    def __getstate__(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if name != "terms"}

    def __setstate__(self, state: dict[str, Array]) -> None:
        # joblib may hand back read-only maps, for which every kernel would compile again.
        vars(self).update({name: np.array(value) for name, value in state.items()})

    def evaluate(self, X: Array, responsibilities: bool = False) -> tuple[Array, Array]:
        """The log-density (n,) of the cells that each row has, and its responsibilities (n, k) if asked."""
        return evaluate(X, self.terms, responsibilities)

    def impute(self, X: Array) -> Array:
        """X with each missing cell at its mean given the rest of its row."""
        gaps, completed = np.isnan(X).any(axis=1), X.copy()
        completed[gaps] = incomplete.sweep(X[gaps], np.zeros(len(X)), self.terms)[2]
        return np.where(np.isnan(X), completed, X)

    def with_noise(self, variances: Array) -> "Mixture":
        """The mixture of x plus independent noise of these variances (d,)."""
        variances = self.transform**2 @ variances if self.transform.size else variances
        return replace(self, covariances=self.covariances + as_covariance(variances, self.full))

    def from_data(self, points: Array) -> Array:
        return to_components(points, self.centre, self.transform)

    def to_data(self, points: Array) -> Array:
        """Points in the components' coordinates, back in the data's."""
        return self.centre + (np.linalg.solve(self.transform, points.T).T if self.transform.size else points)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        require_memory(3 * DOUBLE * n * len(self.centre), f"A sample of {n:,} rows")
        labels = rng.choice(len(self.weights), size=n, p=self.weights / self.weights.sum())
        noise = rng.standard_normal((n, len(self.centre)))
        if not self.full:
            noise *= np.sqrt(self.covariances[labels, 0])
        else:
            for k, factor in enumerate(self.terms[-1]):
                noise[labels == k] = np.linalg.solve(factor, noise[labels == k].T).T
        return self.to_data(self.means[labels] + noise), labels


def as_covariance(diagonal: Array, full: bool) -> Array:
    """A diagonal matrix, laid out (r, d) as a full or a diagonal covariance is."""
    return np.diag(diagonal) if full else diagonal[None]


def to_components(points: Array, centre: Array, transform: Array) -> Array:
    """Points in the data's coordinates, in the components'."""
    return (points - centre) @ transform.T if transform.size else points - centre


def row_cost(covariances: Array) -> int:
    """Multiply-adds for one row's E-step and sums, roughly."""
    k, r, d = covariances.shape
    return k * (d * (r + COLUMN_COST) + EXP_COST)


def evaluate(X: Array, terms: tuple[Array, ...], responsibilities: bool = False) -> tuple[Array, Array]:
    """`Mixture.evaluate`, for the mixture with these `Mixture.terms`, on all threads."""
    _, transform, offsets, _, factors = terms
    n, k = len(X), len(offsets) if responsibilities else 0
    require_memory(DOUBLE * n * k, "The responsibilities of these rows")
    log_density, shares = np.empty(n), np.empty((n, k))
    run_in_pieces(
        lambda a, b: kernels.evaluate(X[a:b], *terms, log_density[a:b], shares[a:b]),
        n,
        n * (row_cost(factors) + transform.size),
    )
    gaps = np.isnan(log_density)
    if np.count_nonzero(gaps):
        log_density[gaps], shares[gaps], *_ = incomplete.sweep(X[gaps], np.zeros(n), terms, responsibilities)
    return log_density, shares
