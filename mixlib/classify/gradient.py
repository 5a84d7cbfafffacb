"""The loss of a batch of rows under any criterion, and its gradient.

With u_i for the loss's derivative by log p(x_i), the gradient is that of sum_i u_i log p(x_i). That needs
only EM's moments, with row i weighted by u_i. For a row with missing cells they are the expected moments.
"""

import math
from collections.abc import Callable

import numpy as np

from mixlib.classify import kernels
from mixlib.classify.criteria import Criterion
from mixlib.classify.model import Model
from mixlib.classify.parameters import Parameters
from mixlib.density.fast import incomplete
from mixlib.density.fast.kernels import new_strips, pack
from mixlib.density.mixture import IDENTITY
from mixlib.jit import Array, run_in_pieces
from mixlib.simd import LANES

BACKWARD_SHARE = 0.25  # of the forward pass's work, roughly, since it skips negligible rows


class Objective(Parameters):
    """The mean loss of a batch, as a function of `parameters`."""

    def __init__(self, model: Model, criterion: Criterion, priors: Array, learn_transform: bool) -> None:
        super().__init__(model, criterion.learns_t, learn_transform)
        self.criterion, self.priors = criterion, priors
        self.centre = np.mean([m.centre for m in self.mixtures], axis=0)  # a batch is packed once, about this
        self.buffers: dict[int, list[kernels.Strips]] = {}  # by their length. Reuse saves page faults

    def __call__(self, X: Array, codes: Array, row_weights: Array, negligible: float = 0.0) -> float:
        """The weighted mean loss of these rows. Its derivative is left in `gradient`.

        A row adds nothing to a class's gradient if its part is under `negligible` times the largest.
        """
        weights, offsets, means, factors = self.components()
        terms = [self._terms(c, offsets[k], means[k], factors[k]) for c, k in enumerate(self.spans)]
        cost = len(X) * (2 * factors.size + sum(a.size for a in self.transforms))
        # The kernels take the complete rows, and `incomplete` the others.
        gaps = np.flatnonzero(np.isnan(X @ np.zeros(X.shape[1])))
        strips = self._packed(np.where(np.isnan(X), self.centre, X) if gaps.size else X)
        gappy = X[gaps] - self.centre

        log_density = np.empty((len(terms), len(strips[0][0]), LANES))
        self._each_class(lambda c: kernels.forward(strips[c], terms[c], log_density[c]), cost)
        log_p = log_density.reshape(len(terms), -1)[:, : len(X)]
        if gaps.size:
            log_p[:, gaps] = [incomplete.sweep(gappy, np.zeros(gaps.size), own)[0] for own in terms]

        loss, by_log_p = self._loss(log_p.T, codes, row_weights / len(X))
        by_log_p[abs(by_log_p) <= negligible * abs(by_log_p).max()] = 0

        moments = np.zeros((len(means), 2 + factors.shape[1], X.shape[1]))
        self.slope["transforms"].fill(0)
        for c in np.flatnonzero(by_log_p[:, gaps].any(axis=1)).tolist():
            kept = by_log_p[c, gaps] != 0
            moments[self.spans[c]] = self._expected_moments(c, gappy[kept], by_log_p[c, gaps[kept]], terms[c])
        by_log_p[:, gaps] = 0
        self._each_class(
            lambda c: kernels.backward(
                strips[c], terms[c], by_log_p[c], moments[self.spans[c]], self.slope["transforms"][c]
            ),
            BACKWARD_SHARE * cost,
        )
        self.chain(moments, weights, factors)
        return loss

    def _terms(self, c: int, offsets: Array, means: Array, factors: Array) -> tuple[Array, ...]:
        """A class's `Mixture.terms`, for rows about the common centre. With no transform, its means move."""
        shift, transform = self.mixtures[c].centre - self.centre, self.transform(c)
        if transform.size:
            return shift, transform, offsets, means, factors
        return 0 * shift, transform, offsets, means + shift, factors

    def _packed(self, X: Array) -> list[kernels.Strips]:
        n, d = math.ceil(len(X) / LANES), X.shape[1]
        if n not in self.buffers:
            batch = new_strips(n, d)
            self.buffers[n] = [
                (batch, new_strips(n, d) if a.size else batch, new_strips(n, len(m.weights)))
                for a, m in zip(self.transforms, self.mixtures, strict=True)
            ]
        pack(X, self.centre, IDENTITY, self.buffers[n][0][0])
        return self.buffers[n]

    def _each_class(self, work: Callable[[int], object], cost: float) -> None:
        run_in_pieces(lambda first, last: [work(c) for c in range(first, last)], len(self.spans), cost)

    def _loss(self, log_p: Array, codes: Array, weights: Array) -> tuple[float, Array]:
        """The loss, and its derivative (classes, rows) by log p. It sets the slopes of lambda and t."""
        scaled = self.growth() * self.start.scores_from(log_p + self.log_det)
        truth = (codes == np.arange(len(self.spans))[:, None]).T  # column-major, like the scores
        losses, by_score = self.criterion(scaled + self.step["lambda"], truth, self.priors)
        by_score *= weights[:, None]
        self.slope["lambda"][:] = by_score.sum(axis=0)
        self.slope["t"][:] = (by_score * scaled).sum(axis=0) if self.learn_t else 0
        return float(losses @ weights), np.ascontiguousarray((by_score * (self.growth() * self.start.t)).T)

    def _expected_moments(self, c: int, X: Array, weights: Array, terms: tuple[Array, ...]) -> Array:
        """One class's moments of rows with missing cells. A learned transform gets their slope too."""
        if not self.learn_transform:
            return incomplete.sweep(X, weights, terms)[-1]
        # Its slope is -sum_k Sigma_k^-1 E[(z - mu_k) z'] A^-T, for z = A x. That takes full moments.
        _, transform, _, means, factors = terms
        moments = incomplete.sweep(X, weights, (*terms[:-1], factors * np.eye(len(transform))))[-1]
        products = moments[:, 2:] + moments[:, 1, :, None] * means[:, None]
        self.slope["transforms"][c] = -(factors.mT**2 * products).sum(axis=0) @ np.linalg.inv(transform).T
        return np.hstack([moments[:, :2], moments[:, 2:].diagonal(axis1=1, axis2=2)[:, None]])
