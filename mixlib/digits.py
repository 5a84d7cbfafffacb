"""The most accurate recipe, from pixels to classes. It is still one Gaussian mixture for each class.

Against Chen et al.'s recipe it has finer features, from two normalisations that go wrong on different
images; random distortions of each training image; and the margin criterion, which learns each class's
transform too. The constants were chosen on a quarter of MNIST's training images.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import all_or_nothing, check_count, check_labels, require_memory
from mixlib.classify import Margin, MixtureClassifier
from mixlib.density import GaussianMixture
from mixlib.features import GradientFeatures
from mixlib.jit import Array, Progress

FRAMES = ("moment", 30, 12, 6), ("box", 30, 8, 6)  # the arguments of each GradientFeatures
COLUMNS = 200  # principal components
FLOOR = 0.07  # of the mean variance of a column
DISTORTION = 1.15
CRITERION = Margin(sharpness=1.0, margin=4.0)
LEARNING_RATE = 0.008
HELD_OUT = 2500  # images, or a tenth of a smaller set
IMAGES_PER_COMPONENT = 30


class DigitClassifier(ClassifierMixin, BaseEstimator):
    """Classify grey images (n, h, w) of any size, with any labels.

    Each class gets up to `n_components` components, and each image `n_distortions` distorted copies,
    which are trained on for `max_iter` epochs. A few images are held out, to stop the training and to
    calibrate `predict_proba`. After `fit`, `classifier_` is the `MixtureClassifier` of `features(images)`.
    """

    def __init__(
        self,
        n_components: int = 16,
        n_distortions: int = 14,
        *,
        learn_transform: bool = True,
        max_iter: int = 2,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_distortions = n_distortions
        self.learn_transform = learn_transform
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        copies = 1 + check_count(self.n_distortions, "n_distortions", least=0)
        most = check_count(self.n_components, "n_components")
        self.frames_ = [GradientFeatures(*frame).fit(X) for frame in FRAMES]
        images, rng = np.asarray(X), np.random.default_rng(self.random_state)
        self.classes_, codes = check_labels(y, len(images))
        require_memory(10 * copies * len(images) * COLUMNS, f"{copies:,} copies of {len(images):,} images")

        order = rng.permutation(len(images))
        spare = np.delete(order, np.unique(codes[order], return_index=True)[1])  # each class keeps an image
        held = np.isin(range(len(images)), spare[: min(HELD_OUT, len(images) // 10)])
        kept, labels = images[~held], self.classes_[codes[~held]]

        self.pca_ = PCA(min(COLUMNS, len(kept) - 1), svd_solver="covariance_eigh").fit(self._gradients(kept))
        if not self.pca_.explained_variance_.any():
            raise ValueError("The images are all alike, or all blank.")
        rows = np.empty((copies, len(kept), self.pca_.n_components_))
        for i in Progress(range(copies), desc="Distorting", unit=" copies", disable=not self.verbose):
            rows[i] = self.pca_.transform(
                self._gradients(kept, DISTORTION if i else 0, int(rng.integers(2**31)))
            )

        floor = FLOOR * self.pca_.explained_variance_.mean()
        sizes = np.clip(np.bincount(codes[~held]) // IMAGES_PER_COMPONENT, 1, most)
        self.classifier_ = MixtureClassifier(
            {
                label: GaussianMixture(size, "orthogonal", reg_covar=floor, n_init=1, tol=0.2)
                for label, size in zip(self.classes_.tolist(), sizes, strict=True)
            },
            CRITERION,
            max_iter=self.max_iter,
            batch_size=int(np.clip(copies * len(kept) // 300, 32, 1000)),
            learning_rate=LEARNING_RATE,
            learn_transform=self.learn_transform,
            early_stopping=bool(held.any()),
            random_state=int(rng.integers(2**31)),
            verbose=self.verbose,
        )
        validation = (
            {"X_val": self.features(images[held]), "y_val": self.classes_[codes[held]]} if held.any() else {}
        )
        self.classifier_.fit(rows.reshape(-1, rows.shape[2]), np.tile(labels, copies), **validation)
        self.n_iter_ = self.classifier_.n_iter_
        return self

    def _gradients(self, images: Array, distortion: float = 0, seed: int = 0) -> Array:
        return np.hstack([frame.transform(images, distortion, seed) for frame in self.frames_])

    def features(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.pca_.transform(self._gradients(X))

    def predict(self, X: Any) -> Array:
        rows = self.features(X)
        return self.classifier_.predict(rows)

    def predict_proba(self, X: Any) -> Array:
        return self.proba_and_typicality(X)[0]

    def class_log_density(self, X: Any) -> Array:
        rows = self.features(X)
        return self.classifier_.class_log_density(rows)

    def proba_and_typicality(self, X: Any) -> tuple[Array, Array]:
        rows = self.features(X)
        return self.classifier_.proba_and_typicality(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
