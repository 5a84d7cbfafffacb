"""A model as unconstrained parameters, and the gradient of any criterion with respect to them.

Table 2 of Chen et al. frees the constrained parameters:

    lambda = exp(lambda~)    t = exp(t~)    variance = exp(variance~) + floor    w = softmax(w~)

Here each is a step away from the starting model, in units of that model's own deviations, so one
learning rate suits any table. A full component has no such variances: the steps move its whitening
factor, whose diagonal stays positive through exp.

The gradient of sum_i u_i log p(x_i) needs only EM's moments, with row i weighted by u_i.
"""

import math
from dataclasses import replace

import numpy as np

from mixlib.classify import kernels
from mixlib.classify.criteria import Criterion
from mixlib.classify.model import Model, with_mixture
from mixlib.density.kernels import new_strips, pack
from mixlib.density.mixture import IDENTITY, Mixture, inverses
from mixlib.jit import Array, run_in_pieces
from mixlib.simd import LANES


class Objective:
    """The mean loss of a batch as a function of the flat vector `parameters`, which starts at zero."""

    def __init__(self, model: Model, criterion: Criterion, priors: Array, learn_transform: bool) -> None:
        self.start, self.criterion, self.priors = model, criterion, priors
        self.mixtures: list[Mixture] = [density.mixture_ for density in model.densities]
        n_classes, d = len(self.mixtures), len(self.mixtures[0].centre)
        self.full = any(m.covariances.shape[1] > 1 for m in self.mixtures)
        self.learn_transform = learn_transform and not self.full  # a full covariance needs no transform
        sizes = [len(m.weights) for m in self.mixtures]
        self.owner = np.repeat(range(n_classes), sizes)
        self.spans = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]

        self.log_weights = np.log(np.concatenate([m.weights for m in self.mixtures]))
        self.means = np.concatenate([m.means for m in self.mixtures])
        variances = np.concatenate([m.variances for m in self.mixtures])
        if self.full:
            factors = [m.terms[-1] for m in self.mixtures]
            self.factors = np.concatenate([f if f.shape[1] > 1 else f * np.eye(d) for f in factors])
            self.mean_unit = (self.factors**2).sum(axis=1) ** -0.5
            self.factor_unit = np.tri(d, k=-1) / np.sqrt(d * variances)[:, None]
        else:
            floors = np.stack([m.floor * np.ones(d) for m in self.mixtures])[self.owner]
            self.floor = np.minimum(floors, 0.999 * variances)
            self.excess, self.mean_unit = variances - self.floor, np.sqrt(variances)
        self.transforms = [m.transform for m in self.mixtures]
        # Steps in lambda take up those of the transform's determinant, which `model` gives back.
        self.log_det = np.array([np.linalg.slogdet(a).logabsdet for a in self.transforms])
        if self.learn_transform:
            self.transforms = [a if a.size else np.eye(d) for a in self.transforms]
            self.transform_unit = np.stack([_transform_unit(m) for m in self.mixtures])

        centres = np.array([m.centre for m in self.mixtures])
        self.centre = centres.mean(axis=0)
        self.shifts = centres - self.centre
        self.buffers: dict[int, tuple[Array, list[Array], list[Array]]] = {}

        shapes = {
            "lambda": (n_classes,),
            "t": (n_classes if criterion.learns_t else 0,),
            "weights": self.log_weights.shape,
            "means": self.means.shape,
            "spreads": self.factors.shape if self.full else variances.shape,
            "transforms": (n_classes if self.learn_transform else 0, d, d),
        }
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        self.parameters, self.gradient = np.zeros(ends[-1]), np.zeros(ends[-1])
        self.step, self.slope = (
            {
                name: part.reshape(shapes[name])
                for name, part in zip(shapes, np.split(flat, ends[:-1]), strict=True)
            }
            for flat in (self.parameters, self.gradient)
        )

    def _components(self) -> tuple[Array, Array, Array, Array]:
        """Weights, offsets, means and factors of all classes' components, at the current parameters."""
        weights = np.exp(self.log_weights + self.step["weights"])
        weights /= np.bincount(self.owner, weights)[self.owner]
        d = self.means.shape[1]
        if self.full:
            factors = self.factors + self.factor_unit * self.step["spreads"]
            factors[:, range(d), range(d)] *= np.exp(self.step["spreads"].diagonal(axis1=1, axis2=2))
            diagonal = factors.diagonal(axis1=1, axis2=2)
        else:
            diagonal = 1 / np.sqrt(self.excess * np.exp(self.step["spreads"]) + self.floor)
            factors = diagonal[:, None]
        offsets = np.log(weights) + np.log(diagonal).sum(axis=1) - d * math.log(2 * math.pi) / 2
        return weights, offsets, self.means + self.mean_unit * self.step["means"], factors

    def _transform(self, c: int) -> Array:
        if self.learn_transform:
            return self.transforms[c] + self.transform_unit[c] * self.step["transforms"][c]
        return self.transforms[c]

    def _growth(self) -> Array:
        """t over its starting value. It scales the whole score, so that s = 0 stays where it is."""
        return np.exp(self.step["t"]) if self.criterion.learns_t else np.ones(len(self.spans))

    def model(self) -> Model:
        weights, _, means, factors = self._components()
        covariances = np.linalg.inv(inverses(factors)) if self.full else factors**-2
        mixtures = [
            replace(
                m,
                weights=weights[k],
                means=means[k],
                covariances=covariances[k],
                transform=self._transform(c),
            )
            for c, (m, k) in enumerate(zip(self.mixtures, self.spans, strict=True))
        ]
        gained = np.array([np.linalg.slogdet(m.transform).logabsdet for m in mixtures]) - self.log_det
        log_lambda = self._growth() * (self.start.log_lambda - self.start.t * gained) + self.step["lambda"]
        densities = list(map(with_mixture, self.start.densities, mixtures))
        return Model(densities, log_lambda, self._growth() * self.start.t)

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
        weights, offsets, means, factors = self._components()
        batch, Z, shares = self._buffers(-(-n // LANES))
        log_density = np.empty((n_classes, len(batch), LANES))
        pack(X, self.centre, IDENTITY, batch)

        def forward(first: int, last: int) -> None:
            for c in range(first, last):
                k, a = self.spans[c], self._transform(c)
                if not a.size:
                    means[k] += self.shifts[c]  # the batch has one centre for all
                terms = self.shifts[c], a, offsets[k], means[k], factors[k]
                kernels.forward(batch, *terms, Z[c], shares[c], log_density[c])

        cost = n * (2 * factors.size + sum(a.size for a in self.transforms))
        run_in_pieces(forward, n_classes, cost)
        growth, log_p = self._growth(), log_density.reshape(n_classes, -1)[:, :n].T
        scaled = growth * (self.start.log_lambda + self.start.t * (log_p + self.log_det))
        truth = (codes == np.arange(n_classes)[:, None]).T  # column-major, like the scores
        losses, by_score = self.criterion(scaled + self.step["lambda"], truth, self.priors)
        by_score *= (row_weights / n)[:, None]
        by_log_p = np.ascontiguousarray((by_score * (growth * self.start.t)).T)
        least, moments = negligible * abs(by_log_p).max(), np.zeros((len(means), 2 + factors.shape[1], d))

        def backward(first: int, last: int) -> None:
            for c in range(first, last):
                k, slope = self.spans[c], self.slope["transforms"][c] if self.learn_transform else IDENTITY
                slope.fill(0)
                rows = batch, Z[c], shares[c], by_log_p[c], least, self.shifts[c]
                kernels.backward(*rows, means[k], factors[k], moments[k], slope)
                if self.learn_transform:
                    slope *= self.transform_unit[c]

        run_in_pieces(backward, n_classes, cost / 4)
        self.slope["lambda"][:] = by_score.sum(axis=0)
        if self.criterion.learns_t:
            self.slope["t"][:] = (by_score * scaled).sum(axis=0)
        self._chain(moments, weights, factors)
        return float(losses @ row_weights / n)

    def _chain(self, moments: Array, weights: Array, factors: Array) -> None:
        """From the moments to the derivatives of the components' parameters."""
        mass, first, second = moments[:, 0, :1], moments[:, 1], moments[:, 2:]
        self.slope["weights"][:] = mass[:, 0] - weights * np.bincount(self.owner, mass[:, 0])[self.owner]
        if self.full:
            i = np.arange(first.shape[1])
            by_factor = -factors @ (np.tril(second) + np.tril(second, -1).mT)
            self.slope["means"][:] = self.mean_unit * (factors.mT @ (factors @ first[..., None]))[..., 0]
            self.slope["spreads"][:] = self.factor_unit * by_factor
            self.slope["spreads"][:, i, i] = mass + by_factor[:, i, i] * factors[:, i, i]
        else:
            precisions = factors[:, 0] ** 2
            self.slope["means"][:] = self.mean_unit * precisions * first
            self.slope["spreads"][:] = (second[:, 0] * precisions - mass) / 2 * (1 - self.floor * precisions)


def _transform_unit(mixture: Mixture) -> Array:
    """Steps (d, d) that together move each z by about one of its components' deviations."""
    within = mixture.weights @ mixture.variances
    overall = within + mixture.weights @ mixture.means**2
    of_x = np.linalg.inv(mixture.transform) ** 2 @ overall if mixture.transform.size else overall
    return np.sqrt(within[:, None] / of_x / len(within))
