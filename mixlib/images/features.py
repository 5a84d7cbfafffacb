"""Gradient features of grey images: how much edge faces each way, in each part of the picture.

This reconstructs the "e-grg" features that Chen et al. (2009) use, which come from Liu, Nakashima,
Sako and Fujisawa (2003), "Handwritten digit recognition: benchmarking of state-of-the-art techniques".

1. Find the ink, with `mixlib.images.ink`. This step is ours.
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
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import check_amount, check_choice, check_count, require_memory
from mixlib.images.ink import find_ink, stretch
from mixlib.jit import Array, in_pieces, kernel, run_in_pieces
from mixlib.simd import LANES, larger, load, repeat, store
from mixlib.storage.estimator import Estimator

FAINT = 0.1  # ink weaker than this share of the strongest doesn't widen the bounding box
MARGIN = 0.125  # of the box's longer side, added all round, so that the ink's outer edges count in full
# Standard deviations of the coefficients of 1, u, v, u^2, uv and v^2, at a strength of 1.
WARP = np.array([0.03, 0.08, 0.08, 0.08, 0.08, 0.08])
TERMS = len(WARP)
SPAN = 4  # deviations across a moment frame (Liu et al.)
PIXEL_VARIANCE = 1 / 12  # that of a unit square
NO_MASS = 1e-300  # spares a blank image a division by zero
POLARITY_IMAGES = 500  # enough to tell whether the ink is dark
PIXEL_COST = 100  # multiply-adds that take as long as finding the ink in one pixel
FLOAT_BYTES = 8


class GradientFeatures(TransformerMixin, Estimator):
    """Turn grey images (n, height, width) into features (n, n_directions * grid_size^2).

    Images may have any size, grey range and polarity. Their paper may be uneven, noisy and specked.
    A blank image gives zeros.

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
        Whether to tell ink from paper, noise and specks. False only stretches each image's greys to run
        from 0 to 1, as the published features do. That suits photographs, which have no paper.

    Attributes
    ----------
    dark_ink_ : bool
        Whether the training images' edges are lighter than the rest. It settles the polarity of an image
        that is cropped too tightly to show its own.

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
        """Learn `dark_ink_` from the images X (n, height, width). `y` is ignored."""
        images = _check_images(X)
        some = stretch(images[:: 1 + len(images) // POLARITY_IMAGES], dark_ink=False)
        self.dark_ink_ = bool(some[:, [0, -1]].mean() + some[:, :, [0, -1]].mean() > 2 * some.mean())
        return self

    def ink(self, X: Any) -> Array:
        """The images X as the features see them: float32, with paper at 0 and the strongest ink at 1."""
        self._check_settings()
        images = _check_images(X)
        pieces = in_pieces(lambda a, b: self._ink(images[a:b]), len(images), PIXEL_COST * images.size)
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
        require_memory(
            FLOAT_BYTES * len(images) * directions * grid**2, f"The features of {len(images):,} images"
        )
        warps = _draw_warps(len(images), distortion, random_state)
        spacing = size / grid
        sigma = spacing * math.sqrt(2) / math.pi
        offsets = np.arange(size) + 0.5 - spacing * (np.arange(grid)[:, None] + 0.5)
        blur = np.exp(-0.5 * (offsets / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
        features = np.empty((len(images), directions * grid**2))

        def work(start: int, stop: int) -> None:
            inks = self._ink(images[start:stop])
            for first in range(0, stop - start, LANES):
                planes = self._planes(inks[first : first + LANES], warps[start + first :])
                sums = _sample_directions(planes, directions, blur).reshape(-1, LANES)
                np.sqrt(sums.T[: len(inks) - first], out=features[start:stop][first : first + LANES])

        cost = size**2 * directions * grid + PIXEL_COST * images[0].size
        run_in_pieces(work, len(images), len(images) * cost)
        return features

    def planes(self, image: Any, distortion: float = 0.0, random_state: Any = None) -> tuple[Array, Array]:
        """For pictures: an image's plane (size, size) and direction planes (n_directions, size, size)."""
        self._check_settings()
        ink = self._ink(_check_images([image]))
        planes = self._planes(ink, _draw_warps(1, distortion, random_state))
        directions = _sample_directions(planes, self.n_directions, np.eye(self.plane_size))
        return planes[1:-1, 1:-1, 0], directions[..., 0]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each feature, such as "direction0_row1_column2"."""
        cells = np.ndindex(self.n_directions, self.grid_size, self.grid_size)
        return np.array([f"direction{k}_row{i}_column{j}" for k, i, j in cells], dtype=object)

    def _ink(self, images: Array) -> Array:
        return (find_ink if self.clean else stretch)(images, self.dark_ink_)

    def _planes(self, inks: Array, warps: Array) -> Array:
        return _resample(inks, self.normalization == "moment", warps, self.plane_size + 2)

    def _check_settings(self) -> None:
        check_is_fitted(self)
        check_choice(self.normalization, "normalization", ("box", "moment"))
        size = check_count(self.plane_size, "plane_size", least=check_count(self.grid_size, "grid_size"))
        directions = check_count(self.n_directions, "n_directions", least=3)
        require_memory(
            FLOAT_BYTES * LANES * directions * size**2, f"{directions} planes of {size} x {size} pixels"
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
    warps = np.tile(np.eye(2, TERMS, k=1), (n, 1, 1))
    if check_amount(distortion, "distortion"):
        warps += distortion * WARP * check_random_state(random_state).standard_normal(warps.shape)
    return warps


@kernel
def _box_frame(ink: Array) -> tuple[float, float, float, float, float]:
    """The centre (x, y), width, height and slant of the ink."""
    top, left = ink.shape
    bottom = right = 0
    for y in range(ink.shape[0]):
        for x in range(ink.shape[1]):
            if ink[y, x] > FAINT:
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), y
    width, height = abs(right - left) + 1.0, abs(bottom - top) + 1.0
    paper = 2 * MARGIN * max(width, height)
    return (left + right) / 2, (top + bottom) / 2, width + paper, height + paper, 0.0


@kernel
def _moment_frame(ink: Array) -> tuple[float, float, float, float, float]:
    """The same, from the ink's moments. The width is that of the ink once it is upright."""
    mass, sx, sy, sxx, sxy, syy = NO_MASS, 0.0, 0.0, 0.0, 0.0, 0.0
    for y in range(ink.shape[0]):
        m0 = m1 = m2 = 0.0
        for x in range(ink.shape[1]):
            m0, m1, m2 = m0 + ink[y, x], m1 + ink[y, x] * x, m2 + ink[y, x] * (x * x)
        mass, sx, sy = mass + m0, sx + m1, sy + m0 * y
        sxx, sxy, syy = sxx + m2, sxy + m1 * y, syy + m0 * y * y
    cx, cy = sx / mass, sy / mass
    xx, yy = sxx / mass - cx * cx + PIXEL_VARIANCE, syy / mass - cy * cy + PIXEL_VARIANCE
    xy = sxy / mass - cx * cy
    return cx, cy, SPAN * math.sqrt(xx - xy * xy / yy), SPAN * math.sqrt(yy), xy / yy


@kernel
def _resample(inks: Array, moment: bool, warps: Array, side: int) -> Array:
    """Up to LANES images as planes (side, side, image), with a margin of one pixel for the Sobel operator."""
    n, rows, columns = inks.shape
    planes, padded = np.zeros((side, side, LANES)), np.zeros((rows + 3, columns + 3))
    flat, stride = padded.reshape(-1), padded.shape[1]
    cells, rights, downs = np.empty(side * side, np.uint32), np.empty(side * side), np.empty(side * side)
    plane, curve = np.empty(side * side), np.empty((2, TERMS))
    us, vs = np.empty(side * side), np.empty(side * side)
    for p in range(side * side):
        us[p], vs[p] = (2 * (p % side) - side + 1) / (side - 2), (2 * (p // side) - side + 1) / (side - 2)
    for i in range(n):
        for y, x in np.ndindex(rows, columns):
            padded[y + 1, x + 1] = inks[i, y, x]
        cx, cy, width, height, slant = _moment_frame(inks[i]) if moment else _box_frame(inks[i])
        filled = math.sqrt(math.sin(math.pi / 2 * min(width, height) / max(width, height)))
        width, height = (width / filled, height) if width < height else (width, height / filled)
        for term in range(TERMS):
            curve[1, term] = warps[i, 1, term] * height / 2
            curve[0, term] = warps[i, 0, term] * width / 2 + slant * curve[1, term]
        a, b = curve[0], curve[1]
        # A large image is sampled several times within each pixel of the plane, so that no stroke is missed.
        samples = max(1, round(max(width, height) / (side - 2)))
        plane[:] = 0.0
        for sample in range(samples * samples):
            du = ((2 * (sample % samples) + 1) / samples - 1) / (side - 2)
            dv = ((2 * (sample // samples) + 1) / samples - 1) / (side - 2)
            for p in range(side * side):  # apart from the look-ups below, so that it vectorises
                u, v = us[p] + du, vs[p] + dv
                px = cx + 1 + a[0] + u * (a[1] + a[3] * u + a[4] * v) + v * (a[2] + a[5] * v)
                py = cy + 1 + b[0] + u * (b[1] + b[3] * u + b[4] * v) + v * (b[2] + b[5] * v)
                px, py = min(px if px > 0 else 0.0, columns + 1.0), min(py if py > 0 else 0.0, rows + 1.0)
                left, top = np.floor(px), np.floor(py)
                cells[p], rights[p], downs[p] = top * stride + left, px - left, py - top
            for p in range(side * side):
                above, below, one = np.uint64(cells[p]), np.uint64(cells[p]) + np.uint64(stride), np.uint64(1)
                upper = flat[above] + rights[p] * (flat[above + one] - flat[above])
                lower = flat[below] + rights[p] * (flat[below + one] - flat[below])
                plane[p] += upper + downs[p] * (lower - upper)
        for y, x in np.ndindex(side, side):
            planes[y, x, i] = plane[y * side + x] * (1 / samples**2)
    return planes


@kernel
def _sample_directions(planes: Array, n_directions: int, blur: Array) -> Array:
    """The direction planes, summed through `blur` both ways: (direction, grid row, grid column, image)."""
    grid, size = blur.shape
    sums = np.zeros((n_directions, grid, grid, LANES))
    gradient, shares = np.empty((2, size, LANES)), np.empty((size, LANES))
    step = 2 * math.pi / n_directions
    for y in range(size):
        for x in range(size):
            falling = load(planes, (y + 2, x + 2, 0)) - load(planes, (y, x, 0))
            rising = load(planes, (y, x + 2, 0)) - load(planes, (y + 2, x, 0))
            right = load(planes, (y + 1, x + 2, 0)) - load(planes, (y + 1, x, 0))
            down = load(planes, (y + 2, x + 1, 0)) - load(planes, (y, x + 1, 0))
            store(gradient, (0, x, 0), 2.0 * right + falling + rising)
            store(gradient, (1, x, 0), 2.0 * down + falling - rising)
        for k in range(n_directions):
            cos, sin, cot = math.cos(k * step), math.sin(k * step), 1 / math.tan(step)
            for x in range(size):
                gx, gy = load(gradient, (0, x, 0)), load(gradient, (1, x, 0))
                along, across = gx * cos + gy * sin, gy * cos - gx * sin
                store(shares, (x, 0), larger(along - cot * larger(across, 0.0 - across), 0.0))
            for j in range(grid):
                row = repeat(0.0)
                for x in range(size):
                    row += blur[j, x] * load(shares, (x, 0))
                for i in range(grid):
                    store(sums, (k, i, j, 0), load(sums, (k, i, j, 0)) + blur[i, y] * row)
    return sums
