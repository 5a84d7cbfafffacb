"""Choosing each class's size by the MMP criterion while it trains, as Chen et al. propose for future work.

Eq. 5 is a separate loss F for each class, so all classes can try a move at once, and each keep its own
best. A round trains four versions of the model for an epoch: as it is, and with one component of every
class split, merged or pruned. Held-out F then decides.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import check_choice, check_count
from mixlib.classify.classifier import MixtureClassifier
from mixlib.classify.criteria import MMP
from mixlib.classify.model import Model, components, with_mixture
from mixlib.density.mixture import Mixture
from mixlib.folds import simplest_within_one_error
from mixlib.jit import Array

# A move takes a mixture, its class's own rows, their responsibilities, and their terms of F.
Move = Callable[[Mixture, Array, Array, Array], Mixture]

BUD = 0.2  # the share of its parent's weight that a new component starts with
SLOWER = 4  # than the first training, since each round starts from a trained model
TINY = 1e-12  # keeps a sum of weights, or the argument of a logarithm, above zero


def split(mixture: Mixture, X: Array, shares: Array, losses: Array) -> Mixture:
    """Bud off the component that bears most of the loss, towards the rows that it fails, with gaps filled."""
    blame = shares * (losses[:, None] + TINY)
    k = int(blame.sum(axis=0).argmax())
    grown = components(mixture, [*range(len(mixture.weights)), k])
    grown.weights[:] = [*mixture.weights, BUD * mixture.weights[k]]
    grown.weights[k] *= 1 - BUD
    grown.means[-1] = mixture.from_data(np.average(mixture.impute(X), axis=0, weights=blame[:, k]))
    return grown


def merge(mixture: Mixture, X: Array, shares: Array, losses: Array) -> Mixture:
    """Replace the two components that share most rows by one with their mean and covariance."""
    unit = shares / (np.linalg.norm(shares, axis=0) + TINY)
    overlap = unit.T @ unit - 2 * np.tri(len(mixture.weights))
    pair = list(np.unravel_index(overlap.argmax(), overlap.shape))
    both, merged = components(mixture, pair), components(mixture, np.delete(range(len(overlap)), pair[1]))
    gap = both.means[0] - both.means[1]
    between = both.weights.prod() * (np.outer(gap, gap) if both.full else gap**2)
    merged.weights[:] = np.delete(mixture.weights, pair[1])
    merged.weights[pair[0]] = mixture.weights[pair].sum()
    merged.means[pair[0]] = both.weights @ both.means
    merged.covariances[pair[0]] = np.tensordot(both.weights, both.covariances, 1) + between
    return merged


def prune(mixture: Mixture, X: Array, shares: Array, losses: Array) -> Mixture:
    """Drop the component without which the class's rows lose least log-density."""
    remains = np.log(np.maximum(1 - shares, TINY)).sum(axis=0)
    return components(mixture, np.delete(range(len(remains)), remains.argmax()))


MOVES: dict[str, Move] = {"prune": prune, "merge": merge, "split": split}


def resize_by_mmp(
    classifier: MixtureClassifier,
    X: Any,
    y: Any,
    X_val: Any,
    y_val: Any,
    n_rounds: int = 6,
    moves: Sequence[str] = tuple(MOVES),
) -> MixtureClassifier:
    """A copy of a fitted MMP classifier, trained on for `n_rounds` with these moves allowed.

    A class shrinks unless that raises its held-out F, and grows only if that lowers F by a standard error.

    Parameters
    ----------
    classifier : MixtureClassifier
        Fitted under the MMP criterion. It is left as it is.
    X, y : array-like
        The rows and labels to train on.
    X_val, y_val : array-like
        The held-out rows and labels that choose the moves and the temperature.
    n_rounds : int, default=6
        A round trains for an epoch, and changes each class's size by one at most.
    moves : sequence of {"prune", "merge", "split"}, default=all three
        With none, this just trains on.

    Returns
    -------
    MixtureClassifier
        Its `history_` has each class's move, size and held-out F in each round.

    Examples
    --------
    >>> from mixlib import GaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(400, 1))
    >>> y = abs(X[:, 0]) > 1
    >>> start = MixtureClassifier(GaussianMixture(), "mmp", random_state=0).fit(X[:200], y[:200])
    >>> resize_by_mmp(start, X[:200], y[:200], X[200:], y[200:], n_rounds=1).history_.columns.tolist()
    ['round', 'class', 'move', 'size', 'F']
    """
    (X, codes), (X_val, truth) = classifier.labelled_rows(X, y), classifier.labelled_rows(X_val, y_val)
    trainer = classifier.trainer(len(X))
    if trainer is None or not isinstance(criterion := trainer.criterion, MMP):
        raise ValueError(f"Resizing needs a classifier with the MMP criterion, not {classifier.criterion!r}.")
    if absent := np.delete(classifier.classes_, codes).tolist():
        raise ValueError(f"Resizing needs rows of every class, but y has none of {absent}.")
    for move in moves:
        check_choice(move, "A move", MOVES)
    trainer = replace(trainer, epochs=1, learning_rate=trainer.learning_rate / SLOWER)
    model, rng, records = classifier.model_, np.random.default_rng(classifier.random_state), []
    classes = np.arange(len(model.densities))

    def terms(model: Model, X: Array, codes: Array) -> Array:
        return criterion.terms(model.scores(X), codes[:, None] == classes, trainer.priors)[0]

    for round_ in range(1, check_count(n_rounds, "n_rounds") + 1):
        losses, seed = terms(model, X, codes), rng.integers(np.iinfo(np.int32).max, endpoint=True)
        starts = {"keep": model} | {move: _moved(model, move, X, codes, losses) for move in moves}
        # The same batches for all, so that the move is the only difference.
        trained = {
            move: next(trainer.run(start, X, codes, np.random.default_rng(seed)))[0]
            for move, start in starts.items()
        }
        held_out = {move: terms(version, X_val, truth) for move, version in trained.items()}
        chosen = [_best_move({move: F[:, c] for move, F in held_out.items()}) for c in classes]
        model = Model(
            [trained[move].densities[c] for c, move in enumerate(chosen)],
            np.array([trained[move].log_lambda[c] for c, move in enumerate(chosen)]),
            np.array([trained[move].t[c] for c, move in enumerate(chosen)]),
        )
        for c, move in enumerate(chosen):
            size = len(model.densities[c].mixture_.weights)
            records.append((round_, classifier.classes_[c], move, size, held_out[move][:, c].mean()))
    history = pd.DataFrame(records, columns=["round", "class", "move", "size", "F"])
    return classifier.with_model(model, history, X_val, truth)


def _moved(model: Model, move: str, X: Array, codes: Array, losses: Array) -> Model:
    """The model after this move in every class that can make it."""
    densities = list(model.densities)
    for c, density in enumerate(densities):
        mixture, own = density.mixture_, codes == c
        if move == "split" or len(mixture.weights) > 1:
            shares = mixture.evaluate(X[own], responsibilities=True)[1]
            densities[c] = with_mixture(density, MOVES[move](mixture, X[own], shares, losses[own, c]))
    return replace(model, densities=densities)


def _best_move(losses: dict[str, Array]) -> str:
    grows = "split" in losses and simplest_within_one_error([losses["keep"], losses["split"]]) == 1
    allowed = [move for move in losses if move != "split" or grows]
    return min(allowed, key=lambda move: losses[move].mean() + TINY * (move != "keep"))
