"""A model as one vector of unconstrained parameters.

Table 2 of Chen et al. frees the constrained ones, phi being the least variance:

    lambda > 0, t > 0     lambda = exp(lambda~),  t = exp(t~)
    sigma_kj > phi        sigma_kj = exp(sigma~_kj) + phi
    sum_k w_k = 1         w_k = exp(w~_k) / sum_k exp(w~_k)

    A~ = {lambda~, t~, w~_k, mu_k, Sigma~_k},  k = 1, ..., K                                     (eq. 9)

Here each is a step away from the starting model, in units of that model's own deviations, so one learning
rate suits any table. A step in t scales log lambda too, so that f rises at the same density as before.
The paper has no full components. For those, the steps move the factor that whitens x - mu_k, whose diagonal
stays positive through exp.
"""

import math
from dataclasses import replace

import numpy as np

from mixlib.classify.model import Model, with_mixture
from mixlib.density.mixture import Mixture
from mixlib.jit import Array

HIGHEST_FLOOR = 0.999  # of a starting variance, so that sigma - phi has a logarithm


class Parameters:
    """Eq. 9 for all classes: the flat vector `parameters`, which starts at zero, and its `gradient`.

    `step` and `slope` are views of those two by name. Components are numbered through all the classes:
    `owner` gives each one's class, and `spans` each class's components.
    """

    def __init__(self, start: Model, learn_t: bool, learn_transform: bool) -> None:
        self.start, self.learn_t = start, learn_t
        self.mixtures: list[Mixture] = [density.mixture_ for density in start.densities]
        n_classes, d = len(self.mixtures), len(self.mixtures[0].centre)
        self.full = any(m.full for m in self.mixtures)
        self.learn_transform = learn_transform and not self.full  # a full covariance needs no transform
        sizes = [len(m.weights) for m in self.mixtures]
        self.owner = np.repeat(range(n_classes), sizes)
        self.spans = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]

        self.log_weights = np.log(np.concatenate([m.weights for m in self.mixtures]))
        self.means = np.concatenate([m.means for m in self.mixtures])
        variances = np.concatenate([m.variances for m in self.mixtures])
        if self.full:
            factors = [m.terms[-1] if m.full else m.terms[-1] * np.eye(d) for m in self.mixtures]
            self.factors = np.concatenate(factors)
            self.mean_unit = (self.factors**2).sum(axis=1) ** -0.5
            self.factor_unit = np.tri(d, k=-1) / np.sqrt(d * variances)[:, None]
        else:
            floors = np.stack([m.floor * np.ones(d) for m in self.mixtures])[self.owner]
            self.floor = np.minimum(floors, HIGHEST_FLOOR * variances)
            self.excess, self.mean_unit = variances - self.floor, np.sqrt(variances)
        self.transforms = [m.transform for m in self.mixtures]
        # Steps in lambda take up those of the transform's determinant, which `model` gives back.
        self.log_det = np.array([np.linalg.slogdet(a).logabsdet for a in self.transforms])
        self.transform_unit = np.empty((n_classes, 0, 0))
        if self.learn_transform:
            self.transforms = [a if a.size else np.eye(d) for a in self.transforms]
            self.transform_unit = np.stack([_transform_unit(m) for m in self.mixtures])

        shapes = {
            "lambda": (n_classes,),
            "t": (n_classes if learn_t else 0,),
            "weights": self.log_weights.shape,
            "means": self.means.shape,
            "spreads": self.factors.shape if self.full else variances.shape,
            "transforms": self.transform_unit.shape,
        }
        self.parameters, self.step = _flat_vector(shapes)
        self.gradient, self.slope = _flat_vector(shapes)

    def components(self) -> tuple[Array, Array, Array, Array]:
        """Table 2: the weights, and the kernels' offsets, means and factors, at the current parameters."""
        weights = np.exp(self.log_weights + self.step["weights"])
        weights /= np.bincount(self.owner, weights)[self.owner]
        d = self.means.shape[1]
        if self.full:
            factors = self.factors + self.factor_unit * self.step["spreads"]
            diagonal = _diagonals(factors)
            diagonal *= np.exp(_diagonals(self.step["spreads"]))
        else:
            diagonal = 1 / np.sqrt(self.excess * np.exp(self.step["spreads"]) + self.floor)
            factors = diagonal[:, None]
        offsets = np.log(weights) + np.log(diagonal).sum(axis=1) - d * math.log(2 * math.pi) / 2
        return weights, offsets, self.means + self.mean_unit * self.step["means"], factors

    def transform(self, c: int) -> Array:
        step = self.transform_unit[c] * self.step["transforms"][c]
        return self.transforms[c] + step if self.learn_transform else self.transforms[c]

    def growth(self) -> Array:
        """t over its starting value. It scales the whole score, so that s = 0 stays where it is."""
        return np.exp(self.step["t"]) if self.learn_t else np.ones(len(self.spans))

    def model(self) -> Model:
        """Eq. 8, from eq. 9."""
        weights, _, means, factors = self.components()
        covariances = np.linalg.inv(factors.mT @ factors) if self.full else factors**-2
        mixtures = [
            replace(
                m, weights=weights[k], means=means[k], covariances=covariances[k], transform=self.transform(c)
            )
            for c, (m, k) in enumerate(zip(self.mixtures, self.spans, strict=True))
        ]
        gained = np.array([np.linalg.slogdet(m.transform).logabsdet for m in mixtures]) - self.log_det
        log_lambda = self.growth() * (self.start.log_lambda - self.start.t * gained) + self.step["lambda"]
        densities = list(map(with_mixture, self.start.densities, mixtures))
        return Model(densities, log_lambda, self.growth() * self.start.t)

    def chain(self, moments: Array, weights: Array, factors: Array) -> None:
        """The chain rule through Table 2: from EM's moments to the slopes of the components' parameters."""
        self.slope["transforms"] *= self.transform_unit
        mass, first, second = moments[:, 0, :1], moments[:, 1], moments[:, 2:]
        self.slope["weights"][:] = mass[:, 0] - weights * np.bincount(self.owner, mass[:, 0])[self.owner]
        if self.full:
            lower = np.tri(first.shape[1], dtype=bool)  # the kernels sum only this half
            by_factor = -factors @ np.where(lower, second, second.mT)
            self.slope["means"][:] = self.mean_unit * (factors.mT @ (factors @ first[..., None]))[..., 0]
            np.multiply(self.factor_unit, by_factor, out=self.slope["spreads"])
            _diagonals(self.slope["spreads"])[:] = mass + _diagonals(by_factor) * _diagonals(factors)
        else:
            precisions = factors[:, 0] ** 2
            self.slope["means"][:] = self.mean_unit * precisions * first
            self.slope["spreads"][:] = (second[:, 0] * precisions - mass) / 2 * (1 - self.floor * precisions)


def _flat_vector(shapes: dict[str, tuple[int, ...]]) -> tuple[Array, dict[str, Array]]:
    """Zeros, and views of their consecutive parts in these shapes."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    flat = np.zeros(ends[-1])
    parts = zip(shapes, np.split(flat, ends[:-1]), strict=True)
    return flat, {name: part.reshape(shapes[name]) for name, part in parts}


def _diagonals(matrices: Array) -> Array:
    """A view that can be written to."""
    return np.einsum("kii->ki", matrices)


def _transform_unit(mixture: Mixture) -> Array:
    """Steps (d, d) that together move each z by about one of its components' deviations."""
    within = mixture.weights @ mixture.variances
    overall = within + mixture.weights @ mixture.means**2
    of_x = np.linalg.inv(mixture.transform) ** 2 @ overall if mixture.transform.size else overall
    return np.sqrt(within[:, None] / of_x / len(within))
