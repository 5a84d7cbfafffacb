"""Deciding on held-out rows how long to train."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mixlib.classify.model import Model
from mixlib.classify.validation import HeldOut, Verdict
from mixlib.jit import Array

PATIENCE = 3  # epochs, beyond twice the best one, after which a fold's training is given up

Epochs = Iterable[tuple[Model, float]]  # the starting model and then each epoch's, with its training loss


class Stop(NamedTuple):
    epoch: int
    temperature: float  # that divides log p
    history: pd.DataFrame


def watch(runs: Sequence[Epochs], tests: Sequence[Array], held: HeldOut, choose: bool, give_up: bool) -> Stop:
    """Follow runs of training side by side, scoring each on its own held-out rows in `tests`.

    If it is to `choose`, it stops at the epoch with the least Brier score, or at the start if that is
    within one standard error. Otherwise it stops at the last.
    """
    verdicts: list[Verdict] = []
    records = []
    for epoch, states in enumerate(zip(*runs, strict=True)):
        models, losses = zip(*states, strict=True)
        if epoch == 0:
            t = [model.t[0] for model in models]
        scores = [model.scores(X).T / unit for model, X, unit in zip(models, tests, t, strict=True)]
        verdicts.append(held.judge(np.hstack(scores).T))
        records.append((np.mean(losses), verdicts[-1].wrong.mean(), verdicts[-1].brier.mean()))
        best = int(np.argmin([verdict.brier.mean() for verdict in verdicts]))
        if give_up and epoch >= 2 * best + PATIENCE:
            break
    if choose:
        epoch = best if held.simplest([verdicts[0], verdicts[best]]) else 0
    history = pd.DataFrame(records, columns=["loss", "validation error", "validation Brier score"])
    return Stop(epoch, verdicts[epoch].temperature, history.rename_axis("epoch"))


def at_the_end(run: Sequence[tuple[Model, float]], X: Array, held: HeldOut) -> Stop:
    """Keep every epoch, and take the temperature from the rows X."""
    models, losses = zip(*run, strict=True)
    temperature = held.judge(models[-1].scores(X) / models[0].t[0]).temperature
    return Stop(len(run) - 1, temperature, pd.DataFrame({"loss": losses}).rename_axis("epoch"))
