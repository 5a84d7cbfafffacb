"""The experiment under each variation, or arm: other sizes, another optimiser, other features.

Every arm starts MCE and MMP from one EM model. A run records which images each classifier misses, so that any
two can be compared image by image.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixlib.classify.model import Model
from mixlib.jit import Array
from mixlib.workbook.chen import recipe
from mixlib.workbook.chen.recipe import COMMON_SIZE, DIGITS, PLAIN, PUBLISHED_SIZES, TUNED, Training
from mixlib.workbook.chen.sizes import stable_size, try_classes

N_TEST = 10_000
SAME_TOTAL = round(sum(PUBLISHED_SIZES) / len(DIGITS))
LONG = 30  # epochs


class Arm(NamedTuple):
    sizes: Sequence[int] = PUBLISHED_SIZES  # empty for AutoClass's
    trainings: Mapping[str, Training] = TUNED
    normalization: str = "box"


def _changed(trainings: Mapping[str, Training], **changes: float) -> dict[str, Training]:
    return {method: how._replace(**changes) for method, how in trainings.items()}  # type: ignore[arg-type]


AUTOCLASS, COMMON, PUBLISHED = "AutoClass's sizes", "Best common size", "Published sizes"
EQUAL = "Common size, same total"
ARMS = {
    AUTOCLASS: Arm(()),
    COMMON: Arm([COMMON_SIZE] * len(DIGITS)),
    PUBLISHED: Arm(),
    EQUAL: Arm([SAME_TOTAL] * len(DIGITS)),
    "Published t": Arm(trainings=_changed(TUNED, t=recipe.PUBLISHED_T)),
    "Published t, plain descent": Arm(trainings=PLAIN),
    "Moment normalisation": Arm(normalization="moment"),
}
LONG_ARM = {f"Plain descent for {LONG} epochs": Arm(trainings=_changed(PLAIN, epochs=LONG))}


def run(
    arms: Mapping[str, Arm], seeds: Iterable[int], out_of_fold: bool, n_train: int = recipe.N_TRAIN
) -> pd.DataFrame:
    """A row for each arm, method and seed: the components, the errors in percent, and the images missed.

    The test images are scored, unless `out_of_fold`. Then seed s holds out quarter s of the training images,
    and AutoClass too sees only the rest.
    """
    rows = {}
    for seed in seeds:
        outcome = _outcomes(seed, out_of_fold, n_train)
        for name, (sizes, trainings, normalization) in arms.items():
            for method in "EM", *trainings:
                rows[name, method, seed] = outcome(normalization, tuple(sizes), method, trainings.get(method))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["arm", "method", "seed"])


def _outcomes(seed: int, out_of_fold: bool, n_train: int) -> Callable[..., dict[str, Any]]:
    """A function that gives one row of `run`'s table. What two arms share is fitted once."""
    images = np.flatnonzero(recipe.held_out(n_train, seed)) if out_of_fold else np.arange(N_TEST)

    @cache
    def split(normalization: str) -> recipe.Split:
        data = _features(normalization, n_train)
        return data.fold(seed) if out_of_fold else data

    @cache
    def start(normalization: str, sizes: Sequence[int]) -> Model:
        X, y, _, _ = split(normalization)
        return recipe.fit_em(X, y, sizes or [stable_size(tries) for tries in try_classes(X, y, seed)], seed)

    @cache
    def outcome(
        normalization: str, sizes: Sequence[int], method: str, how: Training | None
    ) -> dict[str, Any]:
        X, y, *scored = split(normalization)
        model = start(normalization, sizes)
        if how:
            model = recipe.train(model, method, how, X, y, seed)
        wrong = recipe.mistakes(model, *scored)
        return {
            "components": sum(density.n_components_ for density in model.densities),
            "training error": recipe.error(model, X, y),
            "error": 100 * wrong.mean(),
            "missed": " ".join(map(str, images[wrong])),
        }

    return outcome


def part_of_run(out_of_fold: bool) -> pd.DataFrame:
    """The errors of EM and MMP with the published sizes and the first seed, to check a stored table by."""
    arm = Arm(trainings={"MMP": TUNED["MMP"]})
    return run({PUBLISHED: arm}, [0], out_of_fold)[["error"]]


def small_run(arms: Mapping[str, Arm], out_of_fold: bool) -> pd.DataFrame:
    """The errors in every arm, from a few training images and a third of its epochs."""
    short = {
        name: arm._replace(trainings={method: how.shortened() for method, how in arm.trainings.items()})
        for name, arm in arms.items()
    }
    return run(short, [0], out_of_fold, recipe.FEW_IMAGES)[["training error", "error"]]


@cache
def _features(normalization: str, n_train: int) -> recipe.Split:
    return recipe.features(n_train=n_train, normalization=normalization)


def wrong_images(runs: pd.DataFrame, out_of_fold: bool) -> dict[tuple[str, str], Array]:
    """By arm and method, the images that `run` found missed, as marks (seeds, images).

    Out of fold there is one row of marks, since each training image is scored once.
    """
    images = np.arange(recipe.N_TRAIN if out_of_fold else N_TEST)
    marks: dict[Any, Any] = {}
    for key, missed in runs["missed"].groupby(["arm", "method"], sort=False):
        by_seed = np.array([np.isin(images, np.array(text.split(), int)) for text in missed])
        marks[key] = by_seed.any(axis=0, keepdims=True) if out_of_fold else by_seed
    return marks
