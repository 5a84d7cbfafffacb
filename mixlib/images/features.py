"""Gradient features of grey images: how much edge faces each way, in each part of the picture.

This reconstructs the "e-grg" features that Chen et al. (2009) use, which come from Liu, Nakashima,
Sako and Fujisawa (2003), "Handwritten digit recognition: benchmarking of state-of-the-art techniques".

1. Find the ink, with `mixlib.images.ink` and `mixlib.images.marks`. This step is ours.
2. Find its frame: its bounding box with a margin, or four deviations about its centroid, upright.
3. Resample the frame into a square plane. An aspect ratio R < 1 becomes sqrt(sin(pi R / 2)).
4. Take Sobel gradients, and split each between its two neighbouring directions, a step s apart, by
   the parallelogram rule. A direction's share is max(0, along - |across| cot s), so no angle is needed.
5. Sample each direction's plane on a grid of spacing t, through a Gaussian of sigma = t sqrt(2) / pi.
6. Take square roots.

A distortion moves the point (u, v) of the plane, within [-1, 1]^2, by a random combination of
1, u, v, u^2, uv and v^2. It acts after the frame is found, so normalisation can't undo it, and
within the one resampling, so it costs nothing.
"""

import math
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from mixlib.checks import DOUBLE, check_amount, check_choice, check_count, require_memory
from mixlib.images.ink import PIXELS, STRAY, find_ink, stretch
from mixlib.images.marks import NEAR, bounding_boxes, erase_form, erase_specks, pen_widths, widen_pen
from mixlib.jit import Array, in_pieces, kernel, run_in_pieces
from mixlib.jit.threads import NUMPY_COST
from mixlib.simd import LANES, larger, load, store
from mixlib.storage.estimator import Estimator

MARGIN = 0.125  # of the box's longer side, added all round, so that the ink's outer edges count in full
# Standard deviations of the coefficients of 1, u, v, u^2, uv and v^2, at a strength of 1.
WARP = np.array([0.03, 0.08, 0.08, 0.08, 0.08, 0.08])
SPAN = 4  # deviations across a moment frame (Liu et al.)
PIXEL_VARIANCE = 1 / 12  # that of a unit square
SAMPLE = 2000  # training images that `fit` looks at: enough for a few of each class


class GradientFeatures(TransformerMixin, Estimator):
    """Turn grey images (n, height, width) into features (n, n_directions * grid_size^2).

    Images may have any size, grey range and polarity. Their paper may be uneven, noisy, specked, ruled
    and boxed. A blank image gives zeros.

    What counts as dirt is learned from the training images, so that cleaning keeps the kinds of mark that
    their characters have, such as accents. Labels help `fit` to tell those from dirt.

    Parameters
    ----------
    normalization : "box" or "moment", default "box"
        Frame the ink by its bounding box, or by its moments and without its slant.
    plane_size : int, default 35
        The side of the normalised plane, in pixels.
    n_directions : int, default 8
        Direction k is 2 pi k / n_directions from rightwards, towards downwards.
    grid_size : int, default 5
        Each direction is sampled at grid_size x grid_size points.
    clean : bool, default True
        Whether to tell ink from paper, noise, specks and lines. False only stretches each image's greys to
        run from 0 to 1, as the published features do. That suits photographs, which have no paper.

    Attributes
    ----------
    dark_ink_ : bool
        Whether the training images' edges are lighter than the rest. It settles the polarity of an image
        that is cropped too tightly to show its own.
    erases_form_ : bool
        Whether long lines are erased. They stay if the training characters are made of them.
    near_ : float
        How far a dot may lie from its character and be kept, in lengths of the character.
    pen_ : float
        The training characters' usual stroke width, in the same unit. Far thinner strokes are widened to it.

    Examples
    --------
    >>> stroke = np.zeros((1, 28, 28))
    >>> stroke[0, 4:24, 12:15] = 255
    >>> scan = 200 - stroke / 2  # dark ink on grey paper
    >>> scan[0, 1, 1] = 0  # and a speck
    >>> features = GradientFeatures().fit(stroke)
    >>> features.transform(stroke).shape
    (1, 200)
    >>> np.allclose(features.transform(scan), features.transform(stroke))
    True
    """

    _input_tags = {"two_d_array": False, "three_d_array": True}

    def __init__(
        self,
        normalization: str = "box",
        plane_size: int = 35,
        n_directions: int = 8,
        grid_size: int = 5,
        *,
        clean: bool = True,
    ) -> None:
        self.normalization = normalization
        self.plane_size = plane_size
        self.n_directions = n_directions
        self.grid_size = grid_size
        self.clean = clean

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how to clean from the images X (n, height, width), and from their labels y if given."""
        images = _check_images(X)
        some = np.random.default_rng(0).permutation(len(images))[:SAMPLE]
        greys = stretch(images[some], dark_ink=False)
        self.dark_ink_ = bool(greys[:, [0, -1]].mean() + greys[:, :, [0, -1]].mean() > 2 * greys.mean())
        if self.clean:
            labels = np.zeros(len(images)) if y is None else column_or_1d(y)
            check_consistent_length(images, labels)
            codes, _ = pd.factorize(labels[some], use_na_sentinel=False)
            self._learn_cleaning(find_ink(images[some], self.dark_ink_, forms=True), codes)
        return self

    def _learn_cleaning(self, ink: Array, codes: Array) -> None:
        """Take each step only as far as it erases dirt, and not the marks that tell the classes apart."""
        bare = erase_form(ink.copy())
        near = _safe_near(bare, codes)
        bare = erase_specks(bare, near)  # first, since a box hides the harm that specks do
        self.erases_form_ = _is_dirt(erase_specks(ink.copy(), near), bare, codes)
        self.near_ = near if self.erases_form_ else _safe_near(ink, codes)
        self.pen_ = float(np.median(np.divide(*pen_widths(bare if self.erases_form_ else ink))))

    def ink(self, X: Any) -> Array:
        """The images X as the features see them: float32, with paper at 0 and the strongest ink at 1."""
        self._check_settings()
        images = _check_images(X)
        pieces = in_pieces(lambda a, b: self._ink(images[a:b]), len(images), NUMPY_COST * images.size)
        return np.concatenate([piece.astype(np.float32) for piece in pieces])

    def transform(self, X: Any, distortion: float = 0.0, random_state: Any = None) -> Array:
        """The features of each image, or of a random distortion of it.

        Parameters
        ----------
        X : array of shape (n, height, width)
        distortion : float, default 0
            The strength of the distortions. 1 is moderate.
        random_state : int or RandomState, optional
            Draws the distortions.

        Returns
        -------
        array of shape (n, n_directions * grid_size^2)
        """
        self._check_settings()
        images = _check_images(X)
        size, directions, grid = self.plane_size, self.n_directions, self.grid_size
        require_memory(DOUBLE * len(images) * directions * grid**2, f"The features of {len(images):,} images")
        warps = _draw_warps(len(images), distortion, random_state)
        spacing = size / grid
        sigma = spacing * math.sqrt(2) / math.pi
        offsets = np.arange(size) + 0.5 - spacing * (np.arange(grid)[:, None] + 0.5)
        blur = np.exp(-0.5 * (offsets / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
        features = np.empty((len(images), directions * grid**2))

        def work(start: int, stop: int) -> None:
            planes = self._planes(self._ink(images[start:stop]), warps[start:stop])
            rows = (_sample_directions(group, directions, blur) for group in planes)
            sums = [(blur @ each.reshape(directions, size, -1)).reshape(-1, LANES).T for each in rows]
            np.sqrt(np.vstack(sums)[: stop - start], out=features[start:stop])

        cost = size**2 * directions * grid + NUMPY_COST * images[0].size
        run_in_pieces(work, len(images), len(images) * cost)
        return features

    def planes(self, image: Any, distortion: float = 0.0, random_state: Any = None) -> tuple[Array, Array]:
        """For pictures: an image's plane (size, size) and direction planes (n_directions, size, size)."""
        self._check_settings()
        ink = self._ink(_check_images([image]))
        (planes,) = self._planes(ink, _draw_warps(1, distortion, random_state))
        directions = _sample_directions(planes, self.n_directions, np.eye(self.plane_size))
        return planes[1:-1, 1:-1, 0], directions[..., 0]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each feature, such as "direction0_row1_column2"."""
        cells = np.ndindex(self.n_directions, self.grid_size, self.grid_size)
        return np.array([f"direction{k}_row{i}_column{j}" for k, i, j in cells], dtype=object)

    def _ink(self, images: Array) -> Array:
        if not self.clean:
            return stretch(images, self.dark_ink_)
        ink = find_ink(images, self.dark_ink_, self.erases_form_)
        ink = erase_form(ink) if self.erases_form_ else ink
        return widen_pen(erase_specks(ink, self.near_), self.pen_)

    def _planes(self, ink: Array, warps: Array) -> Array:
        """Steps 2 and 3, for groups of LANES images: (group, row, column, image)."""
        centre, sides, slant = (_moment_frames if self.normalization == "moment" else _box_frames)(ink)
        sides /= np.sqrt(np.sin(np.pi / 2 * sides / sides.max(axis=1, keepdims=True)))
        curves = warps * sides[:, :, None] / 2  # from the terms in u and v to the image's x and y
        curves[:, 0] += slant[:, None] * curves[:, 1]
        curves[:, :, 0] += centre
        return _resample(ink, curves, sides.max(axis=1), self.plane_size)

    def _check_settings(self) -> None:
        check_is_fitted(self)
        check_choice(self.normalization, "normalization", ("box", "moment"))
        size = check_count(self.plane_size, "plane_size", least=check_count(self.grid_size, "grid_size"))
        directions = check_count(self.n_directions, "n_directions", least=3)
        require_memory(
            DOUBLE * LANES * directions * size**2, f"{directions} planes of {size} x {size} pixels"
        )


def _check_images(X: Any) -> Array:
    images = np.asarray(X)
    if images.ndim != 3 or images.size == 0 or images.dtype.kind not in "biuf":
        raise ValueError(
            f"Images must be numbers in an array of shape (n, height, width), not {images.dtype} of shape "
            f"{images.shape}. Reshape flat rows, and turn colour into grey."
        )
    if images.dtype.kind == "f" and not -np.inf < images.min() <= images.max() < np.inf:
        first = next(i for i, image in enumerate(images) if not np.isfinite(image).all())
        raise ValueError(f"Image {first} holds NaN or infinity.")
    return images


def _draw_warps(n: int, distortion: float, random_state: Any) -> Array:
    """For each image, the coefficients (2, 6) that give a point's new u and v."""
    warps = np.tile(np.eye(2, len(WARP), k=1), (n, 1, 1))
    if check_amount(distortion, "distortion"):
        warps += distortion * WARP * check_random_state(random_state).standard_normal(warps.shape)
    return warps


def _safe_near(ink: Array, codes: Array) -> float:
    """The shortest reach at which only dirt is erased for specks."""
    return next((near for near in NEAR if _is_dirt(ink, erase_specks(ink.copy(), near), codes)), np.inf)


def _is_dirt(ink: Array, cleaned: Array, codes: Array) -> bool:
    """Whether what a step erases is stray in every class, or the classes are easier to tell without it.

    Without labels, or in a tie that leaves mistakes, the marks stay. That is the safe reading.
    """
    marked = (ink - cleaned > 0.5).any(axis=PIXELS)
    if (np.bincount(codes, marked) <= STRAY * np.bincount(codes)).all():
        return True
    return bool(codes.any()) and _recognised(cleaned, codes) > min(_recognised(ink, codes), len(ink) - 1)


def _recognised(ink: Array, codes: Array) -> int:
    """How many images are not blank, and are of their nearest neighbour's class."""
    features = GradientFeatures(clean=False).fit_transform(ink)
    nearest = NearestNeighbors(n_neighbors=1).fit(features).kneighbors(return_distance=False)[:, 0]
    return int(np.sum((codes[nearest] == codes) & features.any(axis=1)))


def _box_frames(ink: Array) -> tuple[Array, Array, Array]:
    """Each image's centre (x, y), sides (width, height) and slant."""
    centre, sides = bounding_boxes(ink)
    return centre, sides + 2 * MARGIN * sides.max(axis=1, keepdims=True), np.zeros(len(ink))


def _moment_frames(ink: Array) -> tuple[Array, Array, Array]:
    """The same, from the ink's moments. The width is that of the ink once it is upright."""
    y, x = np.indices(ink.shape[1:], dtype=float)
    mass, *sums = np.einsum("nij,kij->kn", ink, [x**0, x, y, x * x, x * y, y * y])
    cx, cy, xx, xy, yy = sums / np.where(mass > 0, mass, 1)
    xx, xy, yy = xx - cx * cx + PIXEL_VARIANCE, xy - cx * cy, yy - cy * cy + PIXEL_VARIANCE
    return np.column_stack([cx, cy]), SPAN * np.sqrt(np.column_stack([xx - xy * xy / yy, yy])), xy / yy


@kernel
def _resample(ink: Array, curves: Array, lengths: Array, size: int) -> Array:
    """Look each plane up along its curves, bilinearly, with a margin of a pixel for the Sobel operator."""
    (n, rows, columns), side = ink.shape, size + 2
    planes = np.zeros((math.ceil(n / LANES), side, side, LANES))
    padded = np.zeros((rows + 2, columns + 2))
    for i in range(n):
        padded[1:-1, 1:-1], plane = ink[i], planes[i // LANES, :, :, i % LANES]
        (x0, xu, xv, xuu, xuv, xvv), (y0, yu, yv, yuu, yuv, yvv) = curves[i, 0], curves[i, 1]
        # A large image is sampled several times within each pixel of the plane, so that no stroke is missed.
        fine = max(1, round(lengths[i] / size))
        steps = (2 * (np.arange(side * fine) + 0.5) / fine - side) / size
        for down, across, row in np.ndindex(fine, fine, side):
            v = steps[row * fine + down]
            for column in range(side):
                u = steps[column * fine + across]
                x = min(max(0.0, 1 + x0 + v * (xv + xvv * v) + u * (xu + xuv * v + xuu * u)), columns + 1.0)
                y = min(max(0.0, 1 + y0 + v * (yv + yvv * v) + u * (yu + yuv * v + yuu * u)), rows + 1.0)
                left, top = np.uint32(min(x, columns)), np.uint32(min(y, rows))
                upper = padded[top, left] + (x - left) * (padded[top, left + 1] - padded[top, left])
                lower = padded[top + 1, left] + (x - left) * (
                    padded[top + 1, left + 1] - padded[top + 1, left]
                )
                plane[row, column] += (upper + (y - top) * (lower - upper)) * (1 / fine**2)
    return planes


@kernel
def _sample_directions(planes: Array, n_directions: int, blur: Array) -> Array:
    """The direction planes, with each row summed through `blur`: (direction, row, grid column, image)."""
    grid, size = blur.shape
    sums = np.zeros((n_directions, size, grid, LANES))
    angles = 2 * np.pi * np.arange(n_directions) / n_directions
    cos, sin, cot = np.cos(angles), np.sin(angles), 1 / np.tan(angles[1])
    for y, x in np.ndindex(size, size):
        falling = load(planes, (y + 2, x + 2, 0)) - load(planes, (y, x, 0))
        rising = load(planes, (y, x + 2, 0)) - load(planes, (y + 2, x, 0))
        gx = 2.0 * (load(planes, (y + 1, x + 2, 0)) - load(planes, (y + 1, x, 0))) + falling + rising
        gy = 2.0 * (load(planes, (y + 2, x + 1, 0)) - load(planes, (y, x + 1, 0))) + falling - rising
        for k in range(n_directions):
            along, across = gx * cos[k] + gy * sin[k], gy * cos[k] - gx * sin[k]
            share = larger(along - cot * larger(across, 0.0 - across), 0.0)
            for j in range(grid):
                store(sums, (k, y, j, 0), load(sums, (k, y, j, 0)) + blur[j, x] * share)
    return sums
