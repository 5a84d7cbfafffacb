"""Chen et al.'s recipe for MNIST: features, EM, and then MCE or MMP from that one EM model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from mixlib.classify import MCE, MMP, MixtureClassifier
from mixlib.classify.model import Model, bayes_model
from mixlib.classify.train import Trainer
from mixlib.datasets import load_mnist
from mixlib.density import GaussianMixture
from mixlib.images.features import GradientFeatures
from mixlib.jit import Array, one_blas_thread
from mixlib.workbook.chen.descent import PlainDescent
from mixlib.workbook.chen.threads import on_threads

DIGITS = range(10)
METHODS = "EM", "MCE", "MMP"
CRITERIA = {"MCE": MCE, "MMP": MMP}
TRAINERS = {"Adam": Trainer, "plain": PlainDescent}
PUBLISHED_SIZES = 4, 8, 5, 4, 5, 6, 6, 9, 4, 8  # Table 3
PUBLISHED_T = 0.02
N_TRAIN, N_FEATURES = 60_000, 120
FEW_IMAGES = 2000  # for a study on a small scale: an epoch then has four steps
FOLDS = 4
TOLERANCE = 0.001  # of EM, in mean log-likelihood; it is AutoClass's too
EPOCHS, BATCH = 10, 500  # one budget for every method
SPREAD = 0.3  # points: the tolerance on a trained error, by the method in docs/workbook.md
DEVIATION = 20  # of log p within a digit, roughly; MixtureClassifier takes t in units of one over this


class Training(NamedTuple):
    """How a criterion is minimised."""

    t: float  # at the start
    rate: float
    scale: float = 1.0  # of every lambda at the start, over the value that `bayes_model` gives it
    optimiser: str = "Adam"
    epochs: int = EPOCHS

    def shortened(self) -> "Training":
        """For a study on a small scale, whose few steps hardly magnify rounding."""
        return self._replace(epochs=self.epochs // 3)


# The best rows of figures/stored/chen-settings.json, which `tuning.search_settings` makes.
FLOOR = 0.05  # phi, as a share of the class's mean variance
COMMON_SIZE = 48  # the largest tried
TUNED = {"MCE": Training(t=0.08, rate=0.04), "MMP": Training(t=0.02, rate=0.08, scale=0.5)}
PLAIN = {
    "MCE": Training(PUBLISHED_T, rate=2, optimiser="plain"),
    "MMP": Training(PUBLISHED_T, rate=0.4, scale=64, optimiser="plain"),
}


class Split(NamedTuple):
    """Rows to learn from and rows to score. Classes are numbered from 0."""

    X: Array
    y: Array
    X_test: Array
    y_test: Array

    def fold(self, fold: int) -> "Split":
        """The training rows alone, with one quarter of them held out."""
        held = held_out(len(self.X), fold)
        return Split(self.X[~held], self.y[~held], self.X[held], self.y[held])


def features(
    digits: Sequence[int] = DIGITS,
    n_train: int = N_TRAIN,
    n_features: int = N_FEATURES,
    normalization: str = "box",
) -> Split:
    """Principal components of the gradient features, fitted to the first `n_train` images of these digits."""
    images, y, test_images, y_test = load_mnist()
    train, test = np.flatnonzero(np.isin(y, digits))[:n_train], np.isin(y_test, digits)
    gradients = GradientFeatures(normalization, clean=False).fit(images[train])
    pca = PCA(n_features, svd_solver="covariance_eigh")
    X, X_test = gradients.transform(images[train]), gradients.transform(test_images[test])
    with one_blas_thread(X.size):  # so that the rounding is the same on any number of cores
        X, X_test = pca.fit_transform(X), pca.transform(X_test)
    place = np.zeros(len(DIGITS), int)
    place[list(digits)] = range(len(digits))
    return Split(X, place[y[train]], X_test, place[y_test[test]])


def held_out(n: int, fold: int = 0) -> Array:
    """A mask of the validation rows: one of four fixed, random quarters of the training set."""
    return np.random.default_rng(0).permutation(n) % FOLDS == fold


def mixture(rows: Array, size: int, floor: float = FLOOR, kind: str = "orthogonal") -> GaussianMixture:
    """The mixture for a class with these rows, not yet fitted."""
    return GaussianMixture(size, kind, reg_covar=floor * rows.var(axis=0).mean(), tol=TOLERANCE)


def fit_em(
    X: Array, y: Array, sizes: Sequence[int], seed: int, floor: float = FLOOR, kind: str = "orthogonal"
) -> Model:
    """Bayes' rule on a mixture for each class."""

    def fit(c: int) -> GaussianMixture:
        rows, rng = X[y == c], np.random.default_rng([seed, c])
        return mixture(rows, sizes[c], floor, kind).set_params(random_state=rng).fit(rows)

    densities = on_threads(fit, range(len(sizes)))
    return Model(densities, np.log(np.bincount(y) / len(y)), np.ones(len(sizes)))


def epochs(start: Model, method: str, how: Training, X: Array, y: Array, seed: int) -> Iterator[Model]:
    """The model after each epoch of "MCE" or "MMP", from the model that `fit_em` gave."""
    criterion, priors = CRITERIA[method](), np.bincount(y) / len(y)
    start = bayes_model(start.densities, X, y, np.log(priors), criterion.sharpness, how.t)
    start = replace(start, log_lambda=start.log_lambda + math.log(how.scale))
    trainer = TRAINERS[how.optimiser](criterion, priors, how.epochs, math.ceil(len(X) / BATCH), how.rate)
    return (model for model, _ in trainer.run(start, X, y, np.random.default_rng(seed)))


def train(start: Model, method: str, how: Training, X: Array, y: Array, seed: int) -> Model:
    """The last of `epochs`."""
    *_, last = epochs(start, method, how, X, y, seed)
    return last


def mistakes(model: Model, X: Array, y: Array) -> Array:
    """Which rows the model gets wrong."""
    return model.scores(X).argmax(axis=1) != y


def error(model: Model, X: Array, y: Array) -> float:
    """In percent."""
    return 100 * mistakes(model, X, y).mean()


def classifier(
    method: str, sizes: Mapping[int, int], X: Array, y: Array, seed: int, floor: float = FLOOR
) -> MixtureClassifier:
    """The recipe as an unfitted estimator, with `sizes` by label. Its lambdas start at a scale of 1."""
    densities = {label: mixture(X[y == label], size, floor) for label, size in sizes.items()}
    method = method.upper()
    if method == "EM":
        return MixtureClassifier(densities, random_state=seed)
    criterion, rate = CRITERIA[method](TUNED[method].t * DEVIATION), TUNED[method].rate
    return MixtureClassifier(
        densities, criterion, learning_rate=rate, early_stopping=False, random_state=seed
    )
