"""Time to an answer: `GaussianMixture.fit` with only the size and type set, against scikit-learn's.

Both are scored on a fifth of the rows, held out. Pixels get uniform noise of one grey level, so that nobody
gains from a spike. The wide features are left as they are, with exact zeros in their corners, so their
likelihoods say little. `--quick` runs the development cases, on which mixlib's settings were chosen.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import sklearn.mixture
from inputs import clusters
from scipy.stats import gmean
from sklearn.datasets import load_breast_cancer, load_digits, load_sample_image
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d
from timing import Suite, clock

import mixlib
from mixlib.jit import Array

SEEDS = 0, 1, 2
CLEARLY_WORSE = 2  # standard deviations of scikit-learn's own score over the seeds, plus that of the sample


@cache
def features(n: int, *recipe: object) -> Array:
    return mixlib.GradientFeatures(*recipe).fit_transform(mixlib.load_mnist()[0][:n])


def digits(n: int, d: int, normalization: str) -> Array:
    return PCA(d, random_state=0).fit_transform(features(n, normalization))


def dithered(values: Array) -> Array:
    return values + np.random.default_rng(0).random(values.shape)


def pixels(name: str, n: int) -> Array:
    colours = load_sample_image(name).reshape(-1, 3)
    return dithered(colours[np.random.default_rng(0).integers(len(colours), size=n)])


def patches(name: str, n: int, side: int) -> Array:
    grey = load_sample_image(name).mean(axis=2)
    return dithered(extract_patches_2d(grey, (side, side), max_patches=n, random_state=0).reshape(n, -1))


def blobs(n: int, d: int, k: int, apart: float) -> Array:
    rng = np.random.default_rng(k)
    own = rng.choice(k, n, p=rng.dirichlet(np.full(k, 3)))
    return rng.normal(0, apart, (k, d))[own] + rng.uniform(0.5, 1.5, (k, d))[own] * rng.normal(size=(n, d))


Case = tuple[Callable[[], Array], int, str]  # the rows, with those held out; the size; the type
DEVELOPMENT: dict[str, Case] = {
    "digit features": (partial(digits, 20_000, 30, "moment"), 8, "full"),
    "more digit features": (partial(digits, 20_000, 100, "moment"), 40, "diag"),
    "wide digit features": (lambda: features(10_000, "moment", 30, 12, 6).astype(np.float32), 16, "diag"),
    "small digits": (lambda: dithered(load_digits().data), 10, "tied"),
    "flower's colours": (partial(pixels, "flower.jpg", 60_000), 12, "full"),
    "flower's red": (lambda: pixels("flower.jpg", 700)[:, :1], 2, "full"),
    "flower's patches": (partial(patches, "flower.jpg", 20_000, 3), 100, "spherical"),
    "clusters apart": (partial(blobs, 50_000, 12, 20, 10), 20, "diag"),
    "clusters overlapping": (lambda: clusters(3000, 5, 4)[0], 4, "full"),
}
CASES: dict[str, Case] = {
    "biopsies": (lambda: load_breast_cancer().data[:, :10], 2, "full"),
    "digit features, few": (partial(digits, 2500, 10, "box"), 10, "tied"),
    "digit features": (partial(digits, 60_000, 50, "box"), 10, "full"),
    "more digit features": (partial(digits, 60_000, 120, "box"), 64, "diag"),
    "wide digit features": (lambda: features(25_000, "box", 32, 12, 8).astype(np.float32), 32, "diag"),
    "temple's red": (lambda: pixels("china.jpg", 125_000)[:, :1], 3, "full"),
    "temple's colours": (partial(pixels, "china.jpg", 1_250_000), 8, "full"),
    "temple's patches": (lambda: patches("china.jpg", 50_000, 4).astype(np.float32), 256, "diag"),
    "temple's large patches": (partial(patches, "china.jpg", 25_000, 8), 16, "spherical"),
    "clusters apart": (partial(blobs, 250_000, 16, 12, 8), 12, "full"),
    "clusters apart, few": (partial(blobs, 625, 2, 3, 10), 3, "spherical"),
    "clusters overlapping": (partial(blobs, 25_000, 8, 6, 1), 6, "tied"),
}


def main() -> None:
    suite, times, gains = Suite(__file__), [], []
    for name, (load, k, kind) in (DEVELOPMENT if suite.quick else CASES).items():
        rows = np.random.default_rng(0).permutation(load())
        new, X = np.split(rows, [len(rows) // 5])
        mixlib.GaussianMixture(k, kind).fit(X)  # compile
        runs = [
            clock(partial(estimator(k, covariance_type=kind, random_state=seed).fit, X))
            for seed in SEEDS
            for estimator in (mixlib.GaussianMixture, sklearn.mixture.GaussianMixture)
        ]
        seconds = np.reshape([seconds for seconds, _ in runs], (-1, 2)).T
        ours, theirs = (np.array([fit.score_samples(new) for _, fit in runs[i::2]], float) for i in (0, 1))
        case = f"{name}: {len(X):,} x {X.shape[1]} in {X.dtype}, {k} {kind}"
        suite.ratio(case, "scikit-learn", *seconds, 2)
        short = theirs - ours
        chance = np.hypot(theirs.mean(axis=1).std(ddof=1), short.mean(axis=0).std() / np.sqrt(len(new)))
        note = "the mean of the seeds; the target is twice what seeds and sample vary by"
        suite.amount(
            f"{name}: held-out log-likelihood, short by", short.mean(), "nats", CLEARLY_WORSE * chance, note
        )
        times.append(seconds)
        gains.append(short.mean())
    suite.ratio("geometric mean", "scikit-learn", *gmean(times), 10)
    for name, average in ("mean", np.mean), ("median", np.median):
        suite.amount(
            f"held-out log-likelihood, short by in the {name} of the cases", average(gains), "nats", 0
        )
    suite.save()


if __name__ == "__main__":
    main()
