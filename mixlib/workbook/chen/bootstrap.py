"""Intervals for comparisons between classifiers that share one test set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixlib.jit import Array

RESAMPLES = 4000


def resampled_errors(wrong: Mapping[Any, Array], seed: int) -> pd.DataFrame:
    """Error rates in percent: a column for each classifier, and a row for each bootstrap resample.

    `wrong` marks each classifier's mistakes, as (images,) or (seeds, images). Both are resampled, the
    same way for every classifier, so differences between columns are paired.
    """
    mistakes = np.array([np.atleast_2d(marks) for marks in wrong.values()], dtype=np.float64)
    _, seeds, images = mistakes.shape
    rng, hard = np.random.default_rng(seed), mistakes.any(axis=(0, 1))
    # An image that nobody misses adds nothing, so those are drawn as one lump.
    chances = np.append(np.ones(hard.sum()), images - hard.sum()) / images
    by_image = rng.multinomial(images, chances, RESAMPLES)[:, :-1] / images
    by_seed = rng.multinomial(seeds, np.ones(seeds) / seeds, RESAMPLES) / seeds
    rates = ((mistakes[..., hard] @ by_image.T) * by_seed.T).sum(axis=1)
    return pd.DataFrame(dict(zip(wrong, 100 * rates, strict=True)))


def interval(resamples: pd.Series) -> tuple[float, float]:
    """The central 95% of the resamples."""
    low, high = resamples.quantile([0.025, 0.975])
    return low, high


def differences(wrong: Mapping[Any, Array], pairs: Mapping[Any, tuple[Any, Any]], seed: int) -> pd.DataFrame:
    """For each named pair, the first's error minus the second's, in points: "mean", "low" and "high"."""
    resamples = resampled_errors(wrong, seed)
    rows = [
        (100 * (wrong[a].mean() - wrong[b].mean()), *interval(resamples[a] - resamples[b]))
        for a, b in pairs.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(pairs)), ["mean", "low", "high"])
