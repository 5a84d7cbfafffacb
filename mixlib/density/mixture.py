"""A Gaussian mixture as plain arrays, and rows packed for the kernels.

    p(x) = |det A| sum_k w_k N(A (x - c); m_k, S_k)

The centre c keeps the arithmetic near the origin. The transform A is the identity for a full or
diagonal mixture, and the transposed eigenvectors Q of Chen et al.'s eq. 1 for an orthogonal one.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixlib.checks import require_memory
from mixlib.density import kernels
from mixlib.jit import Array, in_pieces, inner_kernel, kernel, run_in_pieces
from mixlib.simd import LANES

IDENTITY = np.empty((0, 0))
LARGE = 2**26  # bytes
UNPACKED_SWEEPS = 16


@inner_kernel
def factorise_into(weights: Array, covariances: Array, blur: Array, offsets: Array, factors: Array) -> None:
    """`factorise`, for a loop that has the arrays already."""
    k, r, d = covariances.shape
    for c in range(k):
        for i in range(r):
            for j in range(d):
                factors[c, i, j] = covariances[c, i, j]
        offset, product = -d * math.log(2 * math.pi) / 2, weights[c]
        for j in range(d):
            row = min(j, r - 1)
            pivot, noise = factors[c, row, j], 1e-13 * covariances[c, row, j]
            pivot = max(pivot, blur[j], noise if pivot > -1e5 * noise else 0.0)
            factors[c, row, j] = 1.0
            if r > 1:  # Gaussian elimination in place leaves the inverse factor below the diagonal
                for i in range(j + 1, d):
                    ratio = factors[c, i, j] / pivot
                    factors[c, i, j] = 0.0
                    for m in range(d):
                        factors[c, i, m] -= ratio * factors[c, j, m]
                for m in range(j + 1, d):
                    factors[c, j, m] = 0.0
            scale = 1 / math.sqrt(pivot)
            if not 1e-100 < product < 1e100:  # one log serves many columns
                offset, product = offset + math.log(product), 1.0
            product *= scale
            for m in range(0 if r > 1 else j, j + 1):
                factors[c, row, m] *= scale
                offset -= blur[m] * factors[c, row, m] ** 2 / 2
        offsets[c] = offset + math.log(product)


@kernel
def factorise(weights: Array, covariances: Array, blur: Array) -> tuple[Array, Array]:
    """The kernels' offsets (k,) and factors (k, r, d) for covariances (k, r, d).

    With `blur` (d,), the offsets give each component's expected log-density after noise of
    those variances is added to the row. No pivot is allowed to round to less than its blur, or to
    vanish in the rounding of a variance that one wild row has swollen.
    """
    offsets, factors = np.empty(len(covariances)), np.empty(covariances.shape)
    factorise_into(weights, covariances, blur, offsets, factors)
    return offsets, factors


@kernel
def inverses(factors: Array) -> Array:
    """The inverse of each full matrix that `factorise` was given, from its factor F: F'F.

    BLAS would do, but its threads go on spinning on the cores that the next sweep needs.
    """
    k, d, _ = factors.shape
    out = np.zeros((k, d, d))
    for c in range(k):
        for m in range(d):
            for i in range(m + 1):
                entry = factors[c, m, i]
                for j in range(m + 1):
                    out[c, i, j] += entry * factors[c, m, j]
    return out


@dataclass(frozen=True)
class Mixture:
    weights: Array  # (k,)
    means: Array  # (k, d), after centring and transforming
    covariances: Array  # (k, 1, d) if diagonal, (k, d, d) if full
    centre: Array  # (d,)
    transform: Array  # (d, d), or IDENTITY
    floor: Array | float = 0.0  # the least variance, which discriminative training respects too

    @property
    def variances(self) -> Array:
        """The diagonals (k, d)."""
        full = self.covariances.shape[1] > 1
        return self.covariances.diagonal(axis1=1, axis2=2) if full else self.covariances[:, 0]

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
        """The log-density (n,) of each row, and its responsibilities (n, k) if they are asked for."""
        return evaluate(X, self.terms, responsibilities)

    def from_data(self, points: Array) -> Array:
        return to_components(points, self.centre, self.transform)

    def to_data(self, points: Array) -> Array:
        """Points in the components' coordinates, back in the data's."""
        return self.centre + (np.linalg.solve(self.transform, points.T).T if self.transform.size else points)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        require_memory(24 * n * len(self.centre), f"A sample of {n:,} rows")
        labels = rng.choice(len(self.weights), size=n, p=self.weights)
        noise = rng.standard_normal((n, len(self.centre)))
        if self.covariances.shape[1] == 1:
            noise *= np.sqrt(self.covariances[labels, 0])
        else:
            for k, factor in enumerate(self.terms[-1]):
                noise[labels == k] = np.linalg.solve(factor, noise[labels == k].T).T
        return self.to_data(self.means[labels] + noise), labels


def to_components(points: Array, centre: Array, transform: Array) -> Array:
    """Points in the data's coordinates, in the components'."""
    return (points - centre) @ transform.T if transform.size else points - centre


def row_cost(covariances: Array) -> int:
    """Multiply-adds for one row's E-step and sums, roughly."""
    k, r, d = covariances.shape
    return k * (d * (r + 4) + 25)


def evaluate(X: Array, terms: tuple[Array, ...], responsibilities: bool = False) -> tuple[Array, Array]:
    """`kernels.evaluate` on all threads."""
    _, transform, offsets, _, factors = terms
    n, k = len(X), len(offsets) if responsibilities else 0
    require_memory(8 * n * k, "The responsibilities of these rows")
    log_density, shares = np.empty(n), np.empty((n, k))
    run_in_pieces(
        lambda a, b: kernels.evaluate(X[a:b], *terms, log_density[a:b], shares[a:b]),
        n,
        n * (row_cost(factors) + transform.size),
    )
    return log_density, shares


class Rows:
    """Weighted rows, packed once for many sweeps.

    Fresh memory for a LARGE copy can cost as much as UNPACKED_SWEEPS sweeps lose without one. So that copy
    waits until they have run, and a short fit makes none.
    """

    def __init__(self, X: Array, weights: Array, centre: Array, transform: Array = IDENTITY) -> None:
        self.X, self.centre, self.transform, self.weight = X, centre, transform, float(weights.sum())
        self.weights = np.zeros((-(-len(X) // LANES), LANES))
        self.weights.ravel()[: len(X)] = weights
        self.wait = UNPACKED_SWEEPS if X.nbytes > LARGE and not transform.size else 0

    @cached_property
    def strips(self) -> Array:
        X, centre, transform = self.X, self.centre, self.transform
        strips = kernels.new_strips.py_func(len(self.weights), X.shape[1])
        run_in_pieces(
            lambda a, b: kernels.pack(X[a * LANES : b * LANES], centre, transform, strips[a:b]),
            len(strips),
            len(X) * (20 * X.shape[1] + transform.size),
        )
        return strips

    def cost(self, covariances: Array) -> int:
        return self.weights.size * row_cost(covariances)

    def sweep(self, offsets: Array, means: Array, factors: Array) -> tuple[float, Array]:
        """`kernels.sweep` on all threads, its pieces added in a fixed order."""
        self.wait -= 1
        strips = self.strips if self.wait < 0 else None

        def piece(a: int, b: int) -> tuple[float, Array]:
            terms = self.weights[a:b], offsets, means, factors
            if strips is None:
                return kernels.sweep_unpacked(self.X[a * LANES : b * LANES], self.centre, *terms)
            return kernels.sweep(strips[a:b], *terms)

        pieces = in_pieces(piece, len(self.weights), self.cost(factors))
        log_likelihood, moments = next(pieces)
        for more in pieces:
            log_likelihood += more[0]
            moments += more[1]
        return log_likelihood, moments
