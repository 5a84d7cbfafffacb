import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from mixlib.datasets import load_mnist
from mixlib.images.features import MARGIN, WARP, GradientFeatures
from mixlib.images.ink import FAINT

RECIPES = [("box", 35, 8, 5), ("moment", 30, 12, 6), ("moment", 9, 3, 2)]
both_frames = pytest.mark.parametrize("normalization", ["box", "moment"])


@pytest.fixture(scope="module")
def mnist():
    images, labels, _, _ = load_mnist()
    return images[:2000], labels[:2000]


@pytest.fixture
def digits(mnist):
    return mnist[0][:37]


def naive_plane(image, normalization, size, warp):
    ink = (image - image.min()) / np.ptp(image)
    if normalization == "box":
        points = np.argwhere(ink > FAINT)
        (cy, cx), (height, width), slant = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0) + 1, 0
        height, width = np.array([height, width]) + 2 * MARGIN * max(height, width)
    else:
        points = np.indices(ink.shape).reshape(2, -1)
        cy, cx = ndimage.center_of_mass(ink)
        cov = np.cov(points, aweights=ink.ravel(), ddof=0) + np.eye(2) / 12
        slant = cov[0, 1] / cov[0, 0]
        height, width = 4 * np.sqrt([cov[0, 0], np.linalg.det(cov) / cov[0, 0]])
    sides = np.array([width, height], float)
    sides[sides.argmin()] /= np.sqrt(np.sin(np.pi / 2 * sides.min() / sides.max()))
    fine = max(1, round(sides.max() / size))
    u, v = np.meshgrid(*2 * [((np.arange((size + 2) * fine) + 0.5) / fine - 1) * 2 / size - 1])
    x, y = np.tensordot(warp * sides[:, None] / 2, [u**0, u, v, u * u, u * v, v * v], 1)
    plane = ndimage.map_coordinates(ink, [cy + y, cx + x + slant * y], order=1, mode="grid-constant")
    return plane.reshape(size + 2, fine, size + 2, fine).mean(axis=(1, 3))


def naive_directions(plane, n_directions):
    gx, gy = (ndimage.sobel(plane, axis)[1:-1, 1:-1] for axis in (1, 0))
    step = 2 * np.pi / n_directions
    before, angle = np.divmod(np.arctan2(gy, gx), step)
    before, k = before % n_directions, np.arange(n_directions)[:, None, None]
    shares = (k == before) * np.sin(step - angle) + (k == (before + 1) % n_directions) * np.sin(angle)
    return shares * np.hypot(gx, gy) / np.sin(step)


def naive_sums(directions, grid):
    size = directions.shape[1]
    y, x = np.indices((size, size)) + 0.5
    variance = 2 * (size / grid / np.pi) ** 2
    centres = (np.arange(grid) + 0.5) * size / grid
    masks = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * variance)) for b in centres for a in centres]
    return [(plane * mask).sum() / (2 * np.pi * variance) for plane in directions for mask in masks]


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("distortion", [0, 1.5])
def test_features_and_planes_match_the_naive_version(digits, recipe, distortion):
    normalization, size, n_directions, grid = recipe
    images = digits[:, 1:-1].astype(float)
    warps = np.eye(2, 6, k=1) + distortion * WARP * np.random.RandomState(3).randn(len(images), 2, 6)
    planes = [naive_plane(image, normalization, size, w) for image, w in zip(images, warps, strict=True)]
    expected = [naive_sums(naive_directions(plane, n_directions), grid) for plane in planes]
    model = GradientFeatures(*recipe, clean=False).fit(images)
    assert_allclose(model.transform(images, distortion, random_state=3) ** 2, expected, atol=1e-10)
    plane, directions = model.planes(images[0], distortion, random_state=3)
    assert_allclose(plane, planes[0][1:-1, 1:-1], atol=1e-10)
    assert_allclose(directions, naive_directions(planes[0], n_directions), atol=1e-10)
    assert len(model.get_feature_names_out()) == len(expected[0])


@both_frames
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-6 + 1.0,
        lambda x: (x + 1e4).astype(np.float32),
        lambda x: (x.astype(int) - 128).astype(np.int8),
        lambda x: 255 - x,
        lambda x: np.pad(x, ((0, 0), (3, 40), (11, 0))),
        np.asfortranarray,
    ],
)
def test_grey_range_polarity_place_and_layout_change_nothing(digits, normalization, change):
    model = GradientFeatures(normalization)
    assert_allclose(model.fit_transform(change(digits)), model.fit_transform(digits), atol=1e-5)


@both_frames
def test_large_images_are_nearest_to_their_originals(digits, normalization):
    model = GradientFeatures(normalization).fit(digits)
    small, large = model.transform(digits), model.transform(np.kron(digits, np.ones((1, 6, 6))))
    assert_array_equal(np.linalg.norm(small[:, None] - large, axis=2).argmin(0), np.arange(len(digits)))


@both_frames
def test_blank_and_degenerate_images(normalization):
    images = np.zeros((4, 9, 9), bool)
    images[1], images[2, 4, 4], images[3] = True, True, np.eye(9)
    features = GradientFeatures(normalization).fit(images[3:]).transform(images)
    assert np.isfinite(features).all() and features.any(axis=1).tolist() == [False, False, False, True]
    for shape in (1, 1), (1, 9), (2, 2), (3, 40):
        images = np.random.default_rng(0).integers(0, 2, (5, *shape))
        assert np.isfinite(GradientFeatures(normalization).fit_transform(images)).all()


def test_an_image_gets_the_same_features_in_any_batch(mnist):
    images = mnist[0]
    model = GradientFeatures().fit(images)
    assert_array_equal(model.transform(images)[1999], model.transform(images[1999:])[0])


def test_distortion_survives_normalisation_and_grows_with_its_strength(digits):
    model = GradientFeatures("moment").fit(digits)
    plain = model.transform(digits)
    moved = [np.linalg.norm(model.transform(digits, s, 0) - plain) / np.linalg.norm(plain) for s in (0.5, 1)]
    assert 0.05 < moved[0] < moved[1] < 0.5
    assert not np.allclose(model.transform(digits, 1, 0), model.transform(digits, 1, 1))


def test_works_in_a_pickled_grid_search(mnist):
    pipeline = make_pipeline(GradientFeatures(), LinearDiscriminantAnalysis())
    search = GridSearchCV(pipeline, {"gradientfeatures__grid_size": [1, 4]}, cv=2).fit(*mnist)
    assert search.best_score_ > 0.95
    assert pickle.loads(pickle.dumps(search)).score(*mnist) > 0.95


@pytest.mark.parametrize(
    ("settings", "images", "message"),
    [
        ({}, np.ones((3, 784)), r"shape \(3, 784\)"),
        ({}, np.full((1, 2, 2), "a"), "must be numbers"),
        ({}, [np.eye(2), np.eye(2), np.eye(2) * np.nan], "Image 2 holds NaN"),
        ({"normalization": "boxes"}, np.ones((1, 2, 2)), "normalization"),
        ({"n_directions": 2}, np.ones((1, 2, 2)), "n_directions"),
        ({"plane_size": 10**5}, np.ones((1, 2, 2)), "over the limit"),
    ],
)
def test_bad_input_is_named(settings, images, message):
    with pytest.raises(ValueError, match=message):
        GradientFeatures(**settings).fit_transform(images)
