"""The loss of a batch of rows under any criterion, and its gradient.

With u_i for the loss's derivative by log p(x_i), the gradient is that of sum_i u_i log p(x_i). That needs
only EM's moments, with row i weighted by u_i. For a row with missing cells they are the expected moments.
"""

import math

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
        centres = np.array([m.centre for m in self.mixtures])
        self.centre = centres.mean(axis=0)  # a batch is packed once, about one centre for all classes
        self.shifts = centres - self.centre
        self.buffers: dict[int, tuple[Array, list[Array], list[Array]]] = {}

    def _buffers(self, strips: int) -> tuple[Array, list[Array], list[Array]]:
        """The batch, and each class's transformed rows and responsibilities. Reuse saves page faults."""
        if strips not in self.buffers:
            count = 1 + sum(a.size > 0 for a in self.transforms)
            batch, *spare = np.split(new_strips.py_func(count * strips, len(self.centre)), count)
            Z = [spare.pop() if a.size else batch for a in self.transforms]
            self.buffers[strips] = batch, Z, [new_strips(strips, k.stop - k.start) for k in self.spans]
        return self.buffers[strips]

    def __call__(self, X: Array, codes: Array, row_weights: Array, negligible: float = 0.0) -> float:
        """The weighted mean loss of these rows. Its derivative is left in `gradient`.

        A row adds nothing to a class's gradient if its part is under `negligible` times the largest.
        """
        (n, d), n_classes = X.shape, len(self.spans)
        weights, offsets, means, factors = self.components()
        gaps = np.flatnonzero(np.isnan(X @ np.zeros(d)))  # the rows with missing cells
        batch, Z, shares = self._buffers(math.ceil(n / LANES))
        pack(np.where(np.isnan(X), self.centre, X) if gaps.size else X, self.centre, IDENTITY, batch)
        log_density, terms = np.empty((n_classes, len(batch), LANES)), {}

        def forward(first: int, last: int) -> None:
            for c in range(first, last):
                k, a = self.spans[c], self.transform(c)
                if not a.size:
                    means[k] += self.shifts[c]
                terms[c] = self.centre + self.shifts[c] * (a.size > 0), a, offsets[k], means[k], factors[k]
                kernels.forward(batch, self.shifts[c], *terms[c][1:], Z[c], shares[c], log_density[c])

        cost = n * (2 * factors.size + sum(a.size for a in self.transforms))
        run_in_pieces(forward, n_classes, cost)
        log_p = log_density.reshape(n_classes, -1)[:, :n].T
        for c in range(n_classes if gaps.size else 0):
            log_p[gaps, c] = incomplete.sweep(X[gaps], np.zeros(gaps.size), terms[c])[0]

        scaled = self.growth() * self.start.scores_from(log_p + self.log_det)
        truth = (codes == np.arange(n_classes)[:, None]).T  # column-major, like the scores
        losses, by_score = self.criterion(scaled + self.step["lambda"], truth, self.priors)
        by_score *= (row_weights / n)[:, None]
        self.slope["lambda"][:] = by_score.sum(axis=0)
        if self.learn_t:
            self.slope["t"][:] = (by_score * scaled).sum(axis=0)
        by_log_p = np.ascontiguousarray((by_score * (self.growth() * self.start.t)).T)
        by_log_p[abs(by_log_p) <= negligible * abs(by_log_p).max()] = 0

        moments = np.zeros((len(means), 2 + factors.shape[1], d))
        self.slope["transforms"].fill(0)
        for c in np.flatnonzero(by_log_p[:, gaps].any(axis=1)).tolist():
            rows = gaps[by_log_p[c, gaps] != 0]
            moments[self.spans[c]] = self._expected_moments(c, X[rows], by_log_p[c, rows], terms[c])
        by_log_p[:, gaps] = 0

        def backward(first: int, last: int) -> None:
            for c in range(first, last):
                k, slope = self.spans[c], self.slope["transforms"][c] if self.learn_transform else IDENTITY
                rows = batch, Z[c], shares[c], by_log_p[c], self.shifts[c]
                kernels.backward(*rows, means[k], factors[k], moments[k], slope)
                if self.learn_transform:
                    slope *= self.transform_unit[c]

        run_in_pieces(backward, n_classes, BACKWARD_SHARE * cost)
        self.chain(moments, weights, factors)
        return float(losses @ row_weights / n)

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
