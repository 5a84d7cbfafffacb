"""The most accurate recipe, from pixels to classes. It is still one Gaussian mixture for each class.

Against Chen et al.'s recipe it has finer features, from two normalisations that go wrong on different
images; random distortions of each training image; and the margin criterion, which learns each class's
transform too. The search behind its constants is `mixlib.workbook.digits.search`.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import DOUBLE, all_or_nothing, check_count, check_labels, require_memory
from mixlib.classify import Margin, MixtureClassifier
from mixlib.density import GaussianMixture
from mixlib.folds import copies_as_subjects, deal
from mixlib.images.features import GradientFeatures
from mixlib.jit import Array, Progress
from mixlib.storage.estimator import Estimator

HELD_OUT = 2500  # images, in one fold
FEWEST_FOLDS = 10  # so a small set loses a tenth
IMAGES_PER_COMPONENT = 30
EM_TOLERANCE = 0.2  # loose, since the training moves the components anyway
BATCHES, BATCH_SIZES = 300, (32, 1000)  # in an epoch, if batches of these sizes allow
SEEDS = 2**31
BLANK = -1e6  # the typicality of a blank image: under any ink's, and finite, so that it can be averaged


class Recipe(NamedTuple):
    """The tuned constants. Notebook 6 shows how each fares against its neighbours on training images."""

    frames: tuple[Any, ...] = ("moment", 30, 12, 6), ("box", 30, 8, 6)  # each GradientFeatures' arguments
    columns: int = 200  # principal components
    floor: float = 0.07  # of the mean variance of a column
    distortion: float = 1.15
    sharpness: float = 1.0
    margin: float = 4.0
    learning_rate: float = 0.008


class DigitClassifier(ClassifierMixin, Estimator):
    """Classify grey images (n, h, w) of any size, with any labels.

    Images are cleaned as in `GradientFeatures`. A few are held out, to stop the training and to calibrate
    `predict_proba`. A blank image gets the classes' priors, and no decision from `ConstrainedClassifier`.

    Parameters
    ----------
    n_components : int, default 16
        The most components for a class. A small class gets fewer.
    n_distortions : int, default 14
        Distorted copies of each training image.
    learn_transform : bool, default True
        Whether training also moves each class's axes.
    max_iter : int, default 2
        Epochs over the images and their copies.
    random_state : int or Generator, optional
        Draws the held-out images, the distortions and the mixtures' starts.
    verbose : bool, default False
        Whether to show progress.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    frames_ : list of GradientFeatures
        One for each normalisation.
    pca_ : PCA
        Reduces their features to `features(images)`.
    classifier_ : MixtureClassifier
        Classifies those.
    n_iter_ : int
        The epochs that ran.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> model = DigitClassifier(n_distortions=1, random_state=0).fit(digits.images[:300], digits.target[:300])
    >>> model.predict(digits.images[300:305])
    array([7, 3, 5, 1, 0])
    """

    recipe = Recipe()
    _input_tags = {"two_d_array": False, "three_d_array": True}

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
        """Learn from the images X (n, height, width) and their labels y (n,)."""
        recipe = self.recipe
        copies = 1 + check_count(self.n_distortions, "n_distortions", least=0)
        most = check_count(self.n_components, "n_components")
        self.frames_ = [GradientFeatures(*frame).fit(X, y) for frame in recipe.frames]
        images, rng = np.asarray(X), np.random.default_rng(self.random_state)
        self.classes_, codes = check_labels(y, len(images))
        require_memory(
            DOUBLE * copies * len(images) * recipe.columns,
            f"{copies:,} copies of {len(images):,} images",
        )

        gradients = _gradients(self.frames_, images)
        n_folds = max(FEWEST_FOLDS, len(images) // HELD_OUT)
        held = deal(copies_as_subjects(gradients), n_folds, rng, codes) == n_folds - 1
        held &= np.isin(codes, codes[~held])  # each class keeps an image
        kept, labels = images[~held], self.classes_[codes[~held]]

        self.pca_ = PCA(min(recipe.columns, len(kept) - 1), svd_solver="covariance_eigh").fit(
            gradients[~held]
        )
        if not self.pca_.explained_variance_.any():
            raise ValueError("The images are all alike, or all blank.")
        ink = self.frames_[0].ink(kept)  # found once, for all the copies
        paper = np.zeros_like(ink[:1])  # from which the frames learn that ink is light
        frames = [GradientFeatures(*frame, clean=False).fit(paper) for frame in recipe.frames]
        rows = np.empty((copies, len(kept), self.pca_.n_components_))
        for i in Progress(range(copies), desc="Distorting", unit=" copies", disable=not self.verbose):
            seed = int(rng.integers(SEEDS))
            rows[i] = self.pca_.transform(_gradients(frames, ink, recipe.distortion if i else 0, seed))

        floor = recipe.floor * self.pca_.explained_variance_.mean()
        sizes = np.clip(np.bincount(codes[~held]) // IMAGES_PER_COMPONENT, 1, most)
        self.classifier_ = MixtureClassifier(
            {
                label: GaussianMixture(size, "orthogonal", reg_covar=floor, n_init=1, tol=EM_TOLERANCE)
                for label, size in zip(self.classes_.tolist(), sizes.tolist(), strict=True)
            },
            Margin(recipe.sharpness, recipe.margin),
            max_iter=self.max_iter,
            batch_size=int(np.clip(copies * len(kept) // BATCHES, *BATCH_SIZES)),
            learning_rate=recipe.learning_rate,
            learn_transform=self.learn_transform,
            early_stopping=bool(held.any()),
            random_state=int(rng.integers(SEEDS)),
            verbose=self.verbose,
        )
        validation = (
            {"X_val": self.features(images[held]), "y_val": self.classes_[codes[held]]} if held.any() else {}
        )
        self.classifier_.fit(rows.reshape(-1, rows.shape[2]), np.tile(labels, copies), **validation)
        self.n_iter_ = self.classifier_.n_iter_
        return self

    def features(self, X: Any) -> Array:
        """The rows (n, principal components) that `classifier_` sees for the images X."""
        check_is_fitted(self)
        return self.pca_.transform(_gradients(self.frames_, X))

    def predict(self, X: Any) -> Array:
        """The most probable label of each image."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Each image's posteriors (n, classes)."""
        return self.proba_and_typicality(X)[0]

    def class_log_density(self, X: Any) -> Array:
        """log p(features | class), as (n, classes)."""
        rows = self.features(X)
        return self.classifier_.class_log_density(rows)

    def proba_and_typicality(self, X: Any) -> tuple[Array, Array]:
        """`predict_proba`, and how typical each image is of each class, as log-densities (n, classes)."""
        check_is_fitted(self)
        gradients = _gradients(self.frames_, X)
        posteriors, typicality = self.classifier_.proba_and_typicality(self.pca_.transform(gradients))
        blank = ~gradients.any(axis=1)
        posteriors[blank], typicality[blank] = self.classifier_.priors_, BLANK
        return posteriors, typicality


def _gradients(frames: list[GradientFeatures], images: Array, distortion: float = 0, seed: int = 0) -> Array:
    return np.hstack([frame.transform(images, distortion, seed) for frame in frames])
