"""Deciding on held-out rows how long to train."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mixlib.classify.model import Model
from mixlib.classify.validation import HeldOut, Splits, row_weights
from mixlib.jit import Array

PATIENCE = 6  # epochs, beyond twice the best one; chosen on the development half of benchmarks/tables.py

Epochs = Iterable[tuple[Model, float]]  # the starting model and then each epoch's, with its training loss


class Stop(NamedTuple):
    epoch: int
    temperature: float  # that divides log p
    history: pd.DataFrame


def on_folds(
    epochs: Callable[[Array, Array], Epochs],
    X: Array,
    codes: Array,
    folds: tuple[Splits, HeldOut],
    give_up: bool,
) -> Stop:
    """Train on every fold by `epochs`. With `give_up`, the runs end once they are long past their best."""
    splits, held = folds
    return _watch([(epochs(X[train], codes[train]), X[test]) for train, test in splits], held, True, give_up)


def on_rows(
    run: list[tuple[Model, float]], X: Array, codes: Array, priors: Array, held_out: bool, choose: bool
) -> Stop:
    """Score one finished run on the rows X. If they aren't `held_out`, they only set the temperature."""
    held = HeldOut(codes, row_weights(codes, priors))
    if held_out:
        return _watch([(run, X)], held, choose, give_up=False)
    models, losses = zip(*run, strict=True)
    temperature = held.judge(models[-1].scores(X) / models[0].t[0]).temperature
    return Stop(len(run) - 1, temperature, pd.DataFrame({"loss": losses}))


def _watch(runs: Sequence[tuple[Epochs, Array]], held: HeldOut, choose: bool, give_up: bool) -> Stop:
    """Follow runs of training side by side, scoring each on the held-out rows that come with it.

    If it is to `choose`, it stops at the epoch with the least Brier score, or at the start if that is within
    one standard error. Otherwise it stops at the last.
    """
    trainings, tests = zip(*runs, strict=True)
    assessments, records = [], []
    for epoch, states in enumerate(zip(*trainings, strict=True)):
        models, losses = zip(*states, strict=True)
        if epoch == 0:
            units = [model.t[0] for model in models]  # of the scores, so that all folds' are those of log p
        scores = [model.scores(X).T / unit for model, X, unit in zip(models, tests, units, strict=True)]
        assessments.append(held.judge(np.hstack(scores).T))
        records.append((np.mean(losses), assessments[-1].wrong.mean(), assessments[-1].brier.mean()))
        best = int(np.argmin([brier for _, _, brier in records]))
        if give_up and epoch >= 2 * best + PATIENCE:
            break
    if choose:
        epoch = best if held.simplest([assessments[0], assessments[best]]) else 0
    history = pd.DataFrame(records, columns=["loss", "validation error", "validation Brier score"])
    return Stop(epoch, assessments[epoch].temperature, history)
