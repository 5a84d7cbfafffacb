"""Telling ink from paper, which may be light or dark, unevenly lit, noisy and specked.

1. The paper is a quadratic surface, fitted robustly to the image's four edges.
2. The ink is on the side of that surface, light or dark, towards which the pixels are skewed.
3. What is no stronger than the noise, or than the shadows along the edges, is paper too.
4. A piece of ink is a speck if it lies too far from the rest for its weight.

The first three leave an image on plain paper as it is. A tight crop has no paper to measure, so its
darkest or lightest pixel stands for it. The constants were chosen on spoiled MNIST training images.
"""

import numpy as np
from scipy import ndimage

from mixlib.jit import Array, kernel

PIXELS = 1, 2  # the axes of one image in a stack
REFITS = 3  # of the paper's surface, each without the outliers of the one before
OUTLIER = 4.0  # median absolute residuals, or 2.7 deviations of normal noise
RIDGE = 0.1  # so that an image of a few pixels has a surface too
NOISE = 3.0  # deviations: normal noise exceeds this in one pixel of 700
EDGE = 8  # an edge pixel is paper if no ink lies within the outer eighth of the image there
SHADOW_QUANTILE, SHADOW_MARGIN = 0.9, 3.0  # the paper ends at this multiple of that quantile of those pixels
TWO_TONED = 0.5  # share of the variance that pure black and white would have. Noise has a third at most
REACH = 2.0  # a piece as heavy as the heaviest may lie this many of the figure's lengths from it
NEAR = 0.05  # and the lightest this many. Between them, the reach grows as the square of the weight
SPECK = 5  # pixels of the strongest ink. An image with no heavier piece is blank
NEIGHBOURS = np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)])  # of a pixel, within its own image


def find_ink(images: Array, dark_ink: bool) -> Array:
    """Float images (n, h, w) in which paper is 0 and the strongest ink is 1. A blank image is all 0.

    `dark_ink` is the polarity of tight crops, which can't show their own.
    """
    ink = stretch(images, dark_ink)
    unplain = np.dstack(_edges(ink)).any(axis=PIXELS)  # the others' paper is 0 already
    if unplain.any():
        ink[unplain] = _without_paper(ink[unplain])
    _erase_specks(ink, *ndimage.label(ink > 0, NEIGHBOURS))
    return ink


def _without_paper(greys: Array) -> Array:
    """Steps 1 to 3, for stretched images."""
    paper = _paper(greys)
    ink = greys - paper
    ink *= np.sign(np.einsum("nij,nij,nij->n", ink, ink, ink))[:, None, None]
    peak, noise = ink.max(axis=PIXELS), NOISE * _deviation(ink)
    ink *= ink > np.maximum(noise, _shadow(ink, peak))[:, None, None]
    blank = peak <= 2 * noise  # noise alone reaches that far
    ink[blank] = 0
    # In a tight crop, the ink on the edges passes for noise or for a steep surface. But it is two-toned.
    suspects = np.flatnonzero(blank | (np.ptp(paper, axis=PIXELS) > 0.5))
    mean = greys[suspects].mean(axis=PIXELS)
    crops = suspects[greys[suspects].var(axis=PIXELS) > TWO_TONED * mean * (1 - mean)]
    ink[crops] = greys[crops]
    return stretch(ink, dark_ink=False)


def stretch(images: Array, dark_ink: bool) -> Array:
    """Each image's greys, scaled to run from 0 at the paper's end to 1 at the ink's."""
    low, high = (end(images, axis=PIXELS, keepdims=True).astype(np.float64) for end in (np.min, np.max))
    paper, strongest = (high, low) if dark_ink else (low, high)
    return np.subtract(images, paper, order="C") * (1 / np.where(high > low, strongest - paper, 1))


def _edges(images: Array, depth: int = 1) -> list[Array]:
    """The four sides, each as (n, depth, length) from the outside in."""
    return [side[:, :depth] for turned in (images, images.mT) for side in (turned, turned[:, ::-1])]


def _paper(images: Array) -> Array:
    """A quadratic surface through most of each one's edge pixels."""
    v, u = np.meshgrid(*(np.linspace(-1, 1, side) for side in images.shape[1:]), indexing="ij")
    terms = np.array([u**0, u, v, u * u, u * v, v * v])
    design, rim = (np.dstack(_edges(stack))[:, 0] for stack in (terms, images))
    least_squares = np.linalg.solve(design @ design.T + RIDGE * np.eye(len(terms)), design).T
    surface = np.median(rim, axis=1, keepdims=True) * np.eye(1, len(terms))
    for _ in range(REFITS):
        residuals = rim - surface @ design
        is_paper = abs(residuals) <= OUTLIER * np.median(abs(residuals), axis=1, keepdims=True)
        surface += (residuals * is_paper) @ least_squares
    return np.tensordot(surface, terms, axes=1)


def _deviation(ink: Array) -> Array:
    """The noise's, from what lies below the paper or, if that is clipped, above it on the quietest edge."""
    below = np.mean(np.minimum(ink, 0) ** 2, axis=PIXELS)
    above = np.min([np.mean(np.maximum(edge, 0) ** 2, axis=PIXELS) for edge in _edges(ink)], axis=0)
    return np.sqrt(2 * np.maximum(below, above))  # either side holds half of the variance


def _shadow(ink: Array, peak: Array) -> Array:
    """How high the paper rises where the surface can't follow it, judged by edge pixels with no ink near."""
    strips = np.dstack(_edges(ink, 1 + min(ink.shape[1:]) // EDGE))
    is_paper = strips.max(axis=1) < peak[:, None] / 2
    return np.minimum(SHADOW_MARGIN * np.quantile(strips[:, 0] * is_paper, SHADOW_QUANTILE, axis=1), peak / 2)


@kernel
def _erase_specks(ink: Array, pieces: Array, n_pieces: int) -> None:
    """Grow each figure's box from its heaviest piece, by the pieces within reach, and erase the others."""
    weights, kept = np.zeros(n_pieces + 1), np.zeros(n_pieces + 1, np.bool_)
    for i in range(len(ink)):
        pixels = [(y, x, pieces[i, y, x]) for y, x in np.ndindex(ink.shape[1:]) if pieces[i, y, x]]
        heaviest = top = bottom = left = right = 0
        for y, x, piece in pixels:
            weights[piece] += ink[i, y, x]
            if weights[piece] > weights[heaviest]:
                heaviest, top, bottom, left, right = piece, y, y, x, x
        n_kept, before = 0, -1
        while before < n_kept < len(pixels):
            n_kept, before = 0, n_kept
            for y, x, piece in pixels:
                down, across = max(top - y, y - bottom, 0), max(left - x, x - right, 0)
                length = max(bottom - top, right - left) + 1
                reach = length * (NEAR + REACH * (weights[piece] / weights[heaviest]) ** 2)
                if kept[piece] or down**2 + across**2 <= reach**2:
                    kept[piece], n_kept = True, n_kept + 1
                    top, bottom, left, right = min(top, y), max(bottom, y), min(left, x), max(right, x)
        peak = 0.0
        for y, x, piece in pixels:
            ink[i, y, x] *= kept[piece] and weights[heaviest] > SPECK
            peak = max(peak, ink[i, y, x])
        if 0 < peak < 1:  # the strongest ink was a speck's
            ink[i] /= peak
