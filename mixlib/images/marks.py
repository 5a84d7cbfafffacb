"""Telling a character's ink from a form's lines and from specks, and widening a thin pen.

Each step takes ink (n, height, width), with paper at 0, and changes it in place. Each is a guess about what a
mark means, and is learned from the training images: `GradientFeatures.fit` finds how far it may go. The
constants were chosen on spoiled MNIST training images.
"""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from mixlib.images.ink import FAINT, PIXELS, STRAY, quadratic_terms
from mixlib.jit import Array, kernel

LINE = 0.75  # a form's line crosses more of the image than this. MNIST's digits span 0.71 at most
TILT = 0.1  # and it rises, or is thick, by no more than this share of its length: 6 degrees
COARSE = 64  # pixels across. Lines are sought no more finely, since the time grows as the cube of this
NEAR = 0.05, 1.0  # the lightest piece may lie this many of the figure's lengths from it: plain, or accented
REACH = 2.0  # and one as heavy as the heaviest this many more. The reach grows as the square of the weight
SPECK = 5  # pixels of the strongest ink. An image with no heavier piece is blank
THIN = 3  # a pen is thin if the usual one is this many times as wide. No MNIST digit's is
# A pixel's neighbours are the eight round it, within its own image.
NEIGHBOURS = np.pad(ndimage.generate_binary_structure(2, 2)[None], [(1, 1), (0, 0), (0, 0)])


def bounding_boxes(ink: Array) -> tuple[Array, Array]:
    """The centre (x, y) of each image's ink, and its (width, height). Both are (n, 2)."""
    profiles: list[Any] = [np.any(ink > FAINT, axis=axis) for axis in PIXELS]
    start = np.column_stack([profile.argmax(axis=1) for profile in profiles])
    stop = np.column_stack([profile.shape[1] - profile[:, ::-1].argmax(axis=1) for profile in profiles])
    return (start + stop - 1) / 2, stop - start


def erase_form(ink: Array) -> Array:
    """Erase boxes, ruled lines, the teeth of combs, and the corners that a rotation has filled."""
    crossed = (
        np.maximum(*(np.mean(np.einsum(sums, ink) > FAINT, axis=1) for sums in ("nij->ni", "nij->nj"))) > LINE
    )
    if crossed.any():  # the others have no room for a line
        ink[crossed] *= ~_form(ink[crossed])
    return ink


def _form(ink: Array) -> Array:
    """Which pixels are the form's: long lines, filled corners, and what joins them far from the middle."""
    u, v = abs(quadratic_terms(*ink.shape[1:])[[1, 2]])
    upright = _level_lines(ink.mT).mT * (u > 0.5)  # one in the middle is a character's stem
    strength = np.max([_level_lines(ink), upright, _filled_corners(ink)], axis=0)
    lines = (ink > 0) & (ink <= 2 * strength)  # much stronger ink is written over a grey line
    gap = 1 + math.ceil(TILT * max(u.shape))
    lines &= ~ndimage.grey_closing((ink > 0) & ~lines, (1, gap, gap), mode="constant")  # or crosses it here

    pieces, _ = ndimage.label((ink > 0) & ~lines, NEIGHBOURS)
    character = np.isin(pieces, pieces[:, (u < 0.5) & (v < 0.5)]) & (pieces > 0)
    joined = np.isin(pieces, pieces[ndimage.binary_dilation(lines, NEIGHBOURS)])
    beside = ndimage.binary_dilation(character, NEIGHBOURS)  # a line's pixels there may be its own too

    # A tight crop's lines are strokes. They fill it, or the rest hangs from thick ones or meets the edge.
    thick = pen_widths(ink * lines)[0] > TILT * LINE * max(u.shape)
    cropped = (lines.mean(axis=PIXELS) > 0.5) | (thick & (lines & beside).any(axis=PIXELS))
    cropped |= character[:, np.maximum(u, v) == 1].any(axis=1)
    return joined & ~beside & ~cropped[:, None, None]


def _level_lines(ink: Array) -> Array:
    """The strength of the strongest long, nearly level line through each pixel."""
    step = math.ceil(ink.shape[2] / COARSE)
    widened = ndimage.grey_dilation(ink, (1, 2 * step + 1, 1))[:, ::step, ::step]  # to follow a line's stairs
    _, height, width = widened.shape
    rows, columns = np.indices((height, width))
    strength, line = np.zeros_like(widened), (1, 1, int(LINE * width) + 1)
    for rise in range(-round(TILT * width), round(TILT * width) + 1):
        tilted = np.s_[:, (rows + rise * columns // width) % height, columns]
        along = ndimage.grey_opening(widened[tilted], line, mode="constant")
        strength[tilted] = np.maximum(strength[tilted], along)
    return strength.repeat(step, axis=1).repeat(step, axis=2)[:, : ink.shape[1], : ink.shape[2]]


def _filled_corners(ink: Array) -> Array:
    """The strength of the ink that fills the whole rectangle between each pixel and a corner."""
    least = np.minimum.accumulate
    flips = [np.s_[:, ::down, ::across] for down in (1, -1) for across in (1, -1)]
    return np.max([least(least(ink[flip], axis=1), axis=2)[flip] for flip in flips], axis=0)


def erase_specks(ink: Array, near: float) -> Array:
    """Erase the pieces that lie too far from the figure for their weight. With `near` infinite, none does."""
    labels, _ = ndimage.label(ink > 0, NEIGHBOURS)
    n_pieces = np.diff(np.maximum.accumulate(labels.max(axis=PIXELS)), prepend=0)
    for i in np.flatnonzero((n_pieces > 1) | (n_pieces == 1) & (ink.sum(axis=PIXELS) <= SPECK)):
        y, x = inked = np.nonzero(labels[i])
        greys, piece = ink[i][inked], labels[i][inked] - labels[i][inked].min()
        ink[i][inked] = _figure(y, x, greys, piece, near)
    return ink


@kernel
def _figure(y: Array, x: Array, greys: Array, piece: Array, near: float) -> Array:
    """Grow the figure's box from its heaviest piece, by the pieces within reach. The other greys become 0."""
    weights = np.bincount(piece, greys)
    reach = near + REACH * (weights[piece] / weights.max()) ** 2
    kept, n_kept = piece == weights.argmax(), 0
    while n_kept < kept.sum() < len(kept):
        top, bottom, left, right = y[kept].min(), y[kept].max(), x[kept].min(), x[kept].max()
        distance = np.hypot(y - y.clip(top, bottom), x - x.clip(left, right))
        within = 1.0 * (distance <= reach * (max(bottom - top, right - left) + 1))
        kept, n_kept = np.bincount(piece, within)[piece] > 0, kept.sum()
    # Noise that passed for ink lies scattered, and leaves the figure a small share.
    blank = near < np.inf and (weights.max() <= SPECK or greys[kept].sum() < STRAY * greys.sum())
    return greys * kept * (not blank) / greys[kept].max()  # the strongest ink may have been a speck's


def pen_widths(ink: Array) -> tuple[Array, Array]:
    """The strokes' width, as twice their area over their outline, and the character's length. In pixels."""
    outline = sum(abs(np.diff(ink, axis=axis, prepend=0, append=0)).sum(axis=PIXELS) for axis in PIXELS)
    return 2 * ink.sum(axis=PIXELS) / np.maximum(outline, 1), bounding_boxes(ink)[1].max(axis=1)


def widen_pen(ink: Array, pen: float) -> Array:
    """Widen thin strokes to `pen` times the character's length."""
    if pen * max(ink.shape[1:]) <= THIN:  # even one pixel is wide enough
        return ink
    widths, lengths = pen_widths(ink)
    for i in np.flatnonzero(THIN * np.maximum(widths, 1) < pen * lengths):
        ink[i] = ndimage.maximum_filter(ink[i], 1 + round(pen * lengths[i] - widths[i]))
    return ink
