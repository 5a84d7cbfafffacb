"""Telling ink from paper, which may be light or dark, unevenly lit and noisy.

1. The paper is a quadratic surface, fitted robustly to the image's four edges. A form's box may cover those,
   so the whole image serves where it is mostly paper.
2. The ink is on the side of that surface, light or dark, towards which the pixels are skewed.
3. What is no stronger than the noise, or than the shadows along the edges, is paper too.

An image on plain paper stays as it is. A tight crop has no paper to measure, so its darkest or lightest
pixel stands for it, and its polarity is learned from the training images.
The constants were chosen on spoiled MNIST training images.
"""

import numpy as np

from mixlib.jit import Array

PIXELS = 1, 2  # the axes of one image in a stack
FAINT = 0.1  # of the strongest ink. Anything weaker is hardly ink
NOISE = 3.0  # deviations: normal noise exceeds this in one pixel of 700. Shadows get the same margin
STRAY = (
    0.1  # a shadow on a smaller share of the edges, or a mark on a smaller share of a class, is an accident
)
REFITS = 3  # of the paper's surface, each without the outliers of the one before
OUTLIER = 4.0  # median absolute residuals, or 2.7 deviations of normal noise
RIDGE = 0.1  # so that an image of a few pixels has a surface too
EDGE = 8  # an edge pixel is paper if no ink lies within the outer eighth of the image there
TWO_TONED = 0.5  # share of the variance that pure black and white would have. Noise has a third at most


def find_ink(images: Array, dark_ink: bool, forms: bool) -> Array:
    """Float images (n, h, w) in which paper is 0 and the strongest ink is 1.

    `dark_ink` is the polarity of tight crops, which can't show their own. `forms` is whether to expect any.
    """
    ink = stretch(images, dark_ink)
    unplain = np.dstack(_edges(ink)).any(axis=PIXELS) | (np.mean(ink > 0, axis=PIXELS) > 0.5)
    if unplain.any():  # the others' paper is 0 already
        ink[unplain] = _without_paper(ink[unplain], forms)
    return ink


def stretch(images: Array, dark_ink: bool) -> Array:
    """Each image's greys, scaled to run from 0 at the paper's end to 1 at the ink's."""
    low, high = (end(images, axis=PIXELS, keepdims=True).astype(np.float64) for end in (np.min, np.max))
    paper, strongest = (high, low) if dark_ink else (low, high)
    return np.subtract(images, paper, order="C") * (1 / np.where(high > low, strongest - paper, 1))


def quadratic_terms(height: int, width: int) -> Array:
    """1, u, v, u^2, uv and v^2 at each pixel (6, height, width), where u and v run from -1 to 1."""
    u, v = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return np.array([u**0, u, v, u * u, u * v, v * v])


def _without_paper(greys: Array, forms: bool) -> Array:
    """Steps 1 to 3, for stretched images."""
    terms = quadratic_terms(*greys.shape[1:])
    paper = np.tensordot(_robust_fit(terms, greys), terms, axes=1)
    by_edges = (np.mean(abs(greys - paper) > FAINT, axis=PIXELS) > 0.5) | (not forms)
    surface = _robust_fit(np.dstack(_edges(terms)), np.dstack(_edges(greys)))
    paper[by_edges] = np.tensordot(surface[by_edges], terms, axes=1)
    ink = greys - paper
    ink *= np.sign(np.einsum("nij,nij,nij->n", ink, ink, ink))[:, None, None]
    peak, noise = ink.max(axis=PIXELS), NOISE * _deviation(ink, by_edges)
    blank = peak <= 2 * noise  # noise alone reaches that far
    ink *= ink > np.where(blank, peak, np.maximum(noise, _shadow(ink, peak)))[:, None, None]
    # In a tight crop, the ink on the edges passes for noise or for a steep surface. But it is two-toned.
    mean = greys.mean(axis=PIXELS)
    two_toned = greys.var(axis=PIXELS) > TWO_TONED * mean * (1 - mean)
    crops = two_toned & (blank | (np.ptp(paper, axis=PIXELS) > 0.5))
    ink[crops] = greys[crops]
    return stretch(ink, dark_ink=False)


def _edges(images: Array, depth: int = 1) -> list[Array]:
    """The four sides, each as (n, depth, length) from the outside in."""
    return [side[:, :depth] for turned in (images, images.mT) for side in (turned, turned[:, ::-1])]


def _robust_fit(terms: Array, images: Array) -> Array:
    """The coefficients (n, terms) of a surface through most of each image's pixels."""
    design, greys = terms.reshape(len(terms), -1), images.reshape(len(images), -1)
    least_squares = np.linalg.solve(design @ design.T + RIDGE * np.eye(len(terms)), design).T
    surface = np.median(greys, axis=1, keepdims=True) * np.eye(1, len(terms))
    for _ in range(REFITS):
        residuals = greys - surface @ design
        is_paper = abs(residuals) <= OUTLIER * np.median(abs(residuals), axis=1, keepdims=True)
        surface += (residuals * is_paper) @ least_squares
    return surface


def _deviation(ink: Array, by_edges: Array) -> Array:
    """The noise's, from what lies below the paper or, if that is clipped, above it on the quietest edge."""
    below = np.mean(np.minimum(ink, 0) ** 2, axis=PIXELS)
    above = np.min([np.mean(np.maximum(edge, 0) ** 2, axis=PIXELS) for edge in _edges(ink)], axis=0)
    return np.sqrt(2 * np.maximum(below, above * by_edges))  # either side holds half of the variance


def _shadow(ink: Array, peak: Array) -> Array:
    """How high the paper rises where the surface can't follow it, judged by edge pixels with no ink near."""
    strips = np.dstack(_edges(ink, 1 + min(ink.shape[1:]) // EDGE))
    is_paper = strips.max(axis=1) < peak[:, None] / 2
    return np.minimum(NOISE * np.quantile(strips[:, 0] * is_paper, 1 - STRAY, axis=1), peak / 2)
