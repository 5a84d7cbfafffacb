"""A model's scores under limits: priors, the error among answers, and many class limits.

The classes are unit Gaussians, so a large sample gives a rule's true risks. The scores are those of a
classifier that is too sure of itself, and that learned under equal shares. Each study is seeded by its index,
and --quick draws others, for development.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import binom
from timing import Suite

from mixlib import ConstrainedClassifier
from mixlib.jit import Array

CONFIDENCE, STUDIES, LOSS_STUDIES = 0.9, 200, 10
CALIBRATIONS = "cv", "holdout"
PRIORS = [0.1, 0.3, 0.6]
CLASS_LIMIT, CLASS_ROWS = 0.1, 200


def scores(n_classes: int, n_rows: int, seed: Any, gap: float, shares: Any = None) -> tuple[Array, Array]:
    """The means lie along the axes, and each class is `gap` times a little less far out than the last."""
    rng, reach = np.random.default_rng(seed), gap * np.linspace(1.2, 0.8, n_classes)
    y = rng.choice(n_classes, n_rows, p=shares)
    X = rng.normal(size=(n_rows, n_classes)) + np.diag(reach)[y]
    return softmax(1.5 * (X * reach - reach**2 / 2), axis=1), y


def risks(sets: Array, y: Array) -> dict[str, float]:
    held, size, n = sets[np.arange(len(y)), y], sets.sum(axis=1), sets.shape[1]
    loss, rejected = np.where(held, (size - 1) / (n - 1), 1).mean(), np.mean(size == n)
    selective = np.mean(~held) / (1 - rejected) if rejected < 1 else 0
    return {"max_error": np.mean(~held), "max_selective_error": selective, "rejected": rejected, "loss": loss}


def kept(suite: Suite, case: str, limit: str, **options: Any) -> None:
    new, truth = scores(3, 100_000, (1, 0), 1.8, options.get("priors"))
    studies = STUDIES // 4 if suite.quick else STUDIES
    for calibration in CALIBRATIONS:
        settings = {"max_error": None, limit: 0.05, "calibration": calibration, **options}
        models = [ConstrainedClassifier("precomputed", random_state=i, **settings) for i in range(studies)]
        fitted = (model.fit(*scores(3, 1500, (0, i, suite.quick), 1.8)) for i, model in enumerate(models))
        found = [risks(model.predict_set(new), truth) for model in fitted]
        means = ", ".join(f"{name} {np.mean([r[name] for r in found]):.3f}" for name in (limit, "rejected"))
        broken, note = sum(r[limit] > 0.05 for r in found), f"a limit of 0.05; on average {means}"
        suite.amount(f"{case}, {calibration}: broken of {studies}", broken, "", 0.15 * studies, note)


def by_thresholds(X: Array, y: Array, new: Array) -> Array:
    """For each class, the highest threshold that passes a binomial test at an equal share of delta."""
    n = X.shape[1]
    own = [np.sort(X[y == j, j]) for j in range(n)]
    misses = [(binom.cdf(range(len(x)), len(x), CLASS_LIMIT) <= (1 - CONFIDENCE) / n).sum() - 1 for x in own]
    return new >= [x[k] if k >= 0 else 0 for x, k in zip(own, misses, strict=True)]


def class_limits(suite: Suite, n: int) -> None:
    (new, truth), losses = scores(n, 20_000, (3, n), 3.0), {name: [] for name in (*CALIBRATIONS, "theirs")}
    for seed in range(2 if suite.quick else LOSS_STUDIES):
        X, y = scores(n, CLASS_ROWS * n, (2, n, seed, suite.quick), 3.0)
        losses["theirs"].append(risks(by_thresholds(X, y, new), truth)["loss"])
        for calibration in CALIBRATIONS:
            model = limited(calibration=calibration, random_state=seed).fit(X, y)
            losses[calibration].append(risks(model.predict_set(new), truth)["loss"])
    for calibration, most in zip(CALIBRATIONS, (1, 1.1), strict=True):
        ratios = np.divide(losses[calibration], losses["theirs"])
        suite.amount(f"{n} class limits, {calibration}: loss over that of thresholds", ratios, "", most)


def limited(**options: Any) -> ConstrainedClassifier:
    return ConstrainedClassifier("precomputed", None, max_class_error=CLASS_LIMIT, **options)


def main() -> None:
    suite = Suite(__file__)
    warnings.simplefilter("ignore")
    fits = {f"mixlib, {n}": partial(limited().fit, *scores(n, 10_000, (4, n), 3.0)) for n in (50, 100)}
    fifty, hundred = suite.race(fits)[0].values()
    suite.amount("100 class limits on 10,000 rows", hundred, "s", 10)
    suite.amount("that time over the time of 50", hundred / fifty, "", 5)
    for n in 5, 10, 50:
        class_limits(suite, n)
    kept(suite, "the error under priors", "max_error", priors=PRIORS)
    kept(suite, "the error among answers", "max_selective_error")
    kept(suite, "the error among answers, under priors", "max_selective_error", priors=PRIORS)
    suite.save()


if __name__ == "__main__":
    main()
