"""Digits on poor paper. With `-s`, this prints the figures in docs/images.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator

from mixlib import ConstrainedClassifier, DigitClassifier, GradientFeatures, load_mnist

V, U = np.meshgrid(*2 * [np.linspace(-1, 1, 64)])
UNSEEN = slice(50_000, 51_000)  # training images that played no part in choosing the constants


def padded(images):
    return np.pad(images, ((0, 0), (18, 18), (18, 18)))


def noisy(images, deviation):
    return images + np.random.default_rng(1).normal(0, deviation, images.shape)


def specked(images, count, side=1, grey=255):
    images, rng = images.copy(), np.random.default_rng(1)
    for y, x in rng.integers(0, images.shape[1] - side + 1, (count, 2, len(images))):
        for i, j in np.ndindex(side, side):
            images[np.arange(len(images)), y + i, x + j] = grey
    return images


def blotted(images):
    images = images.copy()
    images[:, :3, :3] = 255
    return images


SPOILED = {
    "grey, noisy paper": lambda x: noisy(40 + 0.7 * padded(x), 5),
    "three times the noise": lambda x: noisy(40 + 0.7 * padded(x), 15),
    "dark ink, on paper clipped at white": lambda x: noisy(250 - 0.8 * padded(x), 8).clip(0, 255).round(),
    "uneven light": lambda x: noisy((220 - 0.7 * padded(x)) * (0.8 + 0.15 * U - 0.1 * (U**2 + V**2)), 4),
    "a shadow's edge": lambda x: noisy((220 - 0.7 * padded(x)) * np.where(U + V / 2 > 0.3, 0.8, 1), 4),
    "a blot in a corner": blotted,
    "three specks": lambda x: specked(x, 3),
    "eight larger specks": lambda x: specked(padded(x), 8, side=2),
    "a large scan": lambda x: specked(noisy(210 - 0.6 * padded(x).repeat(2, 1).repeat(2, 2), 8), 5, 2, 0),
    "a crop": lambda x: x[:, 4:24, 4:24],
}
BLANK = {
    "black": lambda z: 0 * z,
    "grey and noisy": lambda z: 40 + 5 * z,
    "clipped at white": lambda z: (255 + 5 * z).clip(0, 255).round(),
    "uneven": lambda z: 150 + 30 * np.linspace(-1, 1, z.shape[2]) + 3 * z,
    "specked": lambda z: specked(40 + 3 * z, 1, side=2),
}


@pytest.fixture(scope="module")
def mnist():
    return load_mnist()[:2]


@pytest.fixture(scope="module")
def model(mnist):
    images, labels = mnist
    return DigitClassifier(4, 2, random_state=0).fit(images[:4000], labels[:4000])


@pytest.mark.parametrize("kind", SPOILED)
def test_poor_paper_costs_under_a_point(mnist, model, kind):
    images, labels = mnist[0][UNSEEN].astype(float), mnist[1][UNSEEN]
    clean, spoiled = (1 - model.score(x, labels) for x in (images, SPOILED[kind](images)))
    print(f"{kind}: {spoiled:.1%}, against {clean:.1%}")
    assert spoiled < clean + 0.01


def test_images_of_8_by_8_pixels_on_noisy_paper_of_the_other_polarity():
    digits = load_digits()
    model = DigitClassifier(2, 2, random_state=0).fit(digits.images[1::2], digits.target[1::2])
    images, labels = digits.images[::2], digits.target[::2]
    clean, spoiled = (1 - model.score(x, labels) for x in (images, noisy(15 - 0.7 * images, 0.4)))
    print(f"8 x 8: {spoiled:.1%}, against {clean:.1%}")
    assert spoiled < clean + 0.01


def test_a_clean_image_in_one_piece_keeps_exactly_its_published_features(mnist):
    images = mnist[0][UNSEEN]
    whole = images[[ndimage.label(image, np.ones((3, 3)))[1] == 1 for image in images]]
    assert len(whole) > 900
    assert_allclose(*(GradientFeatures(clean=c).fit_transform(whole) for c in (True, False)), atol=1e-7)


def test_a_dashed_stroke_is_kept_whole_and_a_speck_beside_it_is_not():
    dashes = np.zeros((1, 60, 60))
    dashes[0, 10:50, 28:31] = (np.arange(40) % 8 < 4)[:, None]
    dashes[0, 10:12, 35:50] = 1  # a bar that doesn't touch them
    image = dashes.copy()
    image[0, 30, 10] = 1
    assert_array_equal(GradientFeatures().fit(dashes).ink(image), dashes)


@pytest.mark.parametrize("dark", [False, True])
def test_a_crop_with_ink_all_round_its_edge_takes_the_polarity_of_the_training_images(mnist, dark):
    bold = np.ones((1, 12, 12))
    bold[0, 3:9, :3] = bold[0, :3, 3:9] = bold[0, 9:, 3:9] = bold[0, 3:9, 9:] = 0
    features = GradientFeatures().fit(255 - mnist[0][:20] if dark else mnist[0][:20])
    assert_array_equal(features.ink(1 - bold if dark else bold), bold)


@pytest.mark.parametrize("side", [28, 64])
def test_blank_paper_gets_the_priors_and_no_decision(mnist, model, side):
    images, labels = mnist
    limited = ConstrainedClassifier(FrozenEstimator(model), 0.05, random_state=0)
    limited.fit(images[4000:5000], labels[4000:5000])
    assert (limited.predict_set(images[UNSEEN]).sum(axis=1) == 1).mean() > 0.9
    for kind, paper in BLANK.items():
        blank = paper(np.random.default_rng(1).normal(size=(100, side, side)))
        assert limited.predict_set(blank).all(), kind
        assert model.predict_proba(blank).max() < 0.15, kind
