"""Characters on poor paper and in forms. With `-s`, this prints the figures in docs/images.md."""

import numpy as np
import pytest
from matplotlib.font_manager import findfont
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator

from mixlib import ConstrainedClassifier, DigitClassifier, GradientFeatures, load_mnist
from mixlib.images.marks import pen_widths

V, U = np.meshgrid(*2 * [np.linspace(-1, 1, 64)])
UNSEEN = slice(50_000, 51_000)  # training images that played no part in choosing the constants
FONTS = "DejaVu Sans", "DejaVu Sans Mono", "DejaVu Serif"  # they come with Matplotlib
STROKES = {
    0: (0.5, 0, 0.1, 0.4, 0, 1.4, 0.4, 2, 0.9, 1.6, 1, 0.5, 0.5, 0),
    2: (0, 0.4, 0.5, 0, 0.9, 0.3, 0.8, 1, 0, 2, 1.1, 1.9),
    3: (0.1, 0.1, 0.7, 0, 0.9, 0.5, 0.3, 0.9, 1, 1.3, 0.7, 1.9, 0, 1.9),
    6: (0.8, 0, 0.2, 0.7, 0, 1.6, 0.4, 2, 1, 1.6, 0.8, 1.1, 0.1, 1.4),
    8: (0.9, 0.3, 0.5, 0, 0.1, 0.4, 0.9, 1.5, 0.5, 2, 0.1, 1.6, 0.9, 0.3),
    9: (0.9, 0.2, 0.4, 0, 0, 0.5, 0.3, 0.9, 0.9, 0.6, 0.9, 0.2, 0.7, 2),
}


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


def on_form(images, *paths, grey=0, width=1, tilt=0, scale=1):
    """Dark digits in cells of 40 x 40, with lines along the paths, tilted by up to `tilt` degrees."""
    cells = 255 - np.pad(images, ((0, 0), (6, 6), (6, 6))).repeat(scale, 1).repeat(scale, 2)
    form = Image.new("L", cells.shape[1:])
    for path in paths:
        ImageDraw.Draw(form).line([scale * place for place in path], 255 - grey, width)
    angles = np.random.default_rng(1).uniform(-tilt, tilt, len(cells))
    return np.minimum(cells, 255 - np.array([form.rotate(angle, Image.BILINEAR) for angle in angles]))


def box(a, b):
    return a, a, b, a, b, b, a, b, a, a


def turned(images, degrees):
    return ndimage.rotate(images, degrees, (1, 2), reshape=False, order=1)


def drawn(digit, side, width, rng):
    """A digit of straight strokes between shaky points, as a mouse draws it."""
    points = (0.3, 0.2) + np.array(STROKES[digit]).reshape(-1, 2) * (0.4, 0.3)
    canvas = Image.new("L", (side, side), 255)
    ImageDraw.Draw(canvas).line((side * rng.normal(points, 0.01)).ravel().tolist(), 0, width)
    return np.array(canvas)


def printed(letters, repeats):
    """Images of the letters in several fonts, sizes and slants, and their labels."""
    rng, labels, images = np.random.default_rng(0), list(repeats * letters), []
    for letter in labels:
        font = ImageFont.truetype(findfont(rng.choice(FONTS).item()), int(rng.integers(22, 32)))
        image = Image.new("L", (48, 48))
        ImageDraw.Draw(image).text((24, 24), letter, 255, font, anchor="mm")
        images.append(image.rotate(rng.normal(0, 5), Image.BILINEAR))
    return np.array(images), np.array(labels)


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
FORMS = {
    "a box": lambda x: on_form(x, box(2, 37)),
    "a box on the very edge": lambda x: on_form(x, box(0, 39)),
    "a thick, tilted box": lambda x: on_form(x, box(3, 36), width=3, tilt=4),
    "a grey box on noisy paper": lambda x: noisy(30 + 0.7 * on_form(x, box(3, 36), grey=130, tilt=3), 4),
    "a box in a large scan": lambda x: on_form(x, box(3, 36), width=3, tilt=3, scale=3),
    "two sides of a box": lambda x: on_form(x, (2, 2, 2, 37, 37, 37), width=2, tilt=2),
    "a comb": lambda x: on_form(x, (0, 34, 39, 34), (4, 34, 4, 20), (35, 34, 35, 20), width=2, tilt=2),
    "a line that touches": lambda x: on_form(x, (0, 30, 39, 30), width=2, tilt=3),
    "a line that crosses": lambda x: on_form(x, (0, 26, 39, 26), tilt=3),
    "grey ruled paper": lambda x: on_form(x, *((0, y, 39, y) for y in (8, 20, 32)), grey=170, tilt=3),
    "black corners": lambda x: turned(on_form(x), 5),
    "black corners, close by": lambda x: turned(255 - x, -4),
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


@pytest.mark.parametrize("kind", FORMS)
def test_a_form_costs_under_three_points_and_is_blank_when_empty(mnist, model, kind):
    images, labels = mnist[0][UNSEEN][:300].astype(float), mnist[1][UNSEEN][:300]
    clean, spoiled = (1 - model.score(x, labels) for x in (images, FORMS[kind](images)))
    print(f"{kind}: {spoiled:.1%}, against {clean:.1%}")
    assert spoiled < clean + 0.03
    assert not model.frames_[0].transform(FORMS[kind](0 * images[:20])).any()


@pytest.mark.parametrize("side", [100, 250])
def test_a_pen_of_one_pixel_is_read_as_a_broad_one_is(model, side):
    labels, rng = 10 * list(STROKES), np.random.default_rng(0)
    thin, broad = (np.array([drawn(y, side, width, rng) for y in labels]) for width in (1, side // 15))
    assert model.score(thin, labels) > model.score(broad, labels) - 0.03 > 0.9
    assert_allclose(np.divide(*pen_widths(model.frames_[0].ink(thin))), model.frames_[0].pen_, rtol=0.2)


@pytest.mark.parametrize(
    ("letters", "labelled"),
    [("aäoöeéėiıcċzżź", True), ("aäoö", False), ("áàȧä", True), ("abcdefghkmnopqrsiı", True)],
)
def test_dots_and_accents_are_kept_if_the_training_characters_have_them(letters, labelled):
    images, labels = printed(letters, 20)
    ink = GradientFeatures().fit(images, labels if labelled else None).ink(images)
    assert_allclose(ink, images / images.max(axis=(1, 2), keepdims=True), atol=1e-6)


def test_accented_letters_are_told_apart_in_boxes_too():
    images, labels = printed("aäoöeéėiı", 30)
    model = DigitClassifier(1, 1, random_state=0).fit(images[:180], labels[:180])
    boxed = images[180:].copy()
    boxed[:, [1, -2]] = boxed[:, :, [1, -2]] = 255
    assert min(model.score(x, labels[180:]) for x in (images[180:], boxed)) > 0.97


def test_specks_and_boxes_in_the_training_images_are_still_dirt(mnist):
    images, labels = mnist[0][:500].astype(float), mnist[1][:500]
    plain = GradientFeatures().fit(images, labels)
    dirty = GradientFeatures().fit(255 - specked(255 - on_form(images, box(2, 37)), 3), labels)
    assert dirty.erases_form_ and dirty.near_ == plain.near_


def test_characters_that_are_made_of_long_lines_keep_them():
    paths = (3, 3, 3, 36, 36, 36), (3, 3, 36, 3, 36, 36), box(3, 36)
    images = np.concatenate([on_form(np.zeros((10, 28, 28)), path, width=2, tilt=3) for path in paths])
    ink = GradientFeatures().fit(images, np.repeat(["L", "corner", "square"], 10)).ink(images)
    assert_array_equal(ink > 0.5, images < 255 - np.ptp(images, axis=(1, 2), keepdims=True) / 2)


def test_a_stroke_that_fills_its_crop_is_no_line(model):
    stem = np.zeros((1, 20, 20))
    stem[0, :, 9:11] = 1
    for crop in stem, stem[:, :, 7:13]:
        assert_array_equal(model.frames_[0].ink(crop), crop)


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
