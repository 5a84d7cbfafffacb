"""Decision problems: the answers allowed, what each costs, and the limits to keep.

In Jrad et al. (2009), section 2, each option psi_i is a set of the N classes w_j, whose priors are P_j.
A rule Z gives option i on the region Z_i, so P(D_i | w_j) is the integral of P(x | w_j) over Z_i. Its loss,
and the risk of each constraint k, are

    c(Z)   = sum_i sum_j c_ij         P_j P(D_i | w_j)
    e_k(Z) = sum_i sum_j alpha_ij^(k) P_j P(D_i | w_j)  <=  gamma_k.

Here c_ij is `loss[i, j]`, alpha_ij^(k) is a constraint's `costs[i, j]`, and gamma_k is its `limit`.
Every problem keeps them as one `table`: a row for the loss and for each risk, and a column for each cell,
that is, for each way in which an answer can turn out.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mixlib.checks import check_array
from mixlib.decide.choose import choose_listed
from mixlib.jit import Array, run_in_pieces
from mixlib.storage.estimator import REMEDY, Stamped

UNSEEN = -1  # in place of a class's index, for a label that the classifier never saw
ANSWERED = -2  # in place of a class's index, for a risk that is measured on the rows that get a decision
SUM_TOLERANCE = 0.02  # of a row of posteriors: wide enough for half precision, or a file with two decimals
SINGLE_PRECISION = 1e-5  # a row that is further from 1 is divided by its sum
CELL_COST = 30  # multiply-adds that take as long as a row spends on a cell, to judge what is worth a thread


@dataclass(frozen=True, eq=False)
class Constraint:
    """A limit on a mean cost: e_k(Z) <= gamma_k.

    Parameters
    ----------
    name : str
    costs : array or DataFrame (options, N)
        The cost of each option under each true class.
    limit : float
    within : label, optional
        Take the mean over the rows of this class, and not over all rows.

    Examples
    --------
    >>> Constraint("ill sent home", [[0, 0], [1, 0]], 0.02, within="ill").limit
    0.02
    """

    name: str
    costs: ArrayLike
    limit: float
    within: Any = None


class Problem(Stamped, ABC):
    """What the solver needs: the table of costs, the limits, and each row's best answer at given prices.

    Attributes
    ----------
    n_classes : int
    labels : list
        The label of each class. They are 0 to N - 1 where none were given.
    names : tuple of str
    limits : ndarray (constraints,)
    table : ndarray (1 + constraints, cells)
    within : ndarray (constraints,)
        The index of the class on whose rows a risk is measured, -1 for all rows, or ANSWERED.
    avoidable : ndarray (constraints,)
        Which risks a rule can bring to 0, whatever the rows, by never giving the answers that they count.
    no_decision : ndarray or None
        The answer that holds every class, if that is allowed.

    Examples
    --------
    >>> from mixlib import class_selective
    >>> class_selective(3, max_error=0.05).with_limits([0.01])
    ClassSelective(3 classes, error <= 0.01)
    """

    kernel: Any
    table: Array
    within: Array
    no_decision: Array | None

    def __init__(self, labels: Sequence[Any], names: Sequence[str], limits: ArrayLike) -> None:
        self.n_classes, self.labels, self.names = len(labels), list(labels), tuple(names)
        self.limits = check_array(limits, "limits", (len(names),))
        self.avoidable = np.zeros(len(names), bool)

    @abstractmethod
    def as_answers(self, cells: Array) -> Array:
        """The answers that put the rows in these cells."""

    @abstractmethod
    def as_sets(self, answers: Array) -> Array:
        """Answers as bool (rows, N)."""

    @abstractmethod
    def costs(self, answers: Array, classes: Array) -> Array:
        """(1 + constraints, rows): each answer's loss and costs, given its row's class index or `UNSEEN`."""

    @abstractmethod
    def with_limits(self, limits: ArrayLike) -> Self:
        """The same problem under other limits, given in the order of the constraints."""

    def spared_by_rejection(self) -> Array:
        """(1 + constraints,): what no decision saves on an unseen label. A listed problem expects none."""
        return np.zeros(1 + len(self.names))

    def choose(self, posteriors: Array, tilts: Array, cost: Array, slope: Array) -> Array:
        """The cells (rows, N) of each row's cheapest answer. The module `choose` explains the arguments."""
        cells = np.empty(posteriors.shape, np.uint32)
        run_in_pieces(
            lambda a, b: self.kernel(posteriors[a:b], tilts[a:b], cost, slope, cells[a:b]),
            len(cells),
            CELL_COST * len(cells) * len(cost),
        )
        return cells

    def answer(self, posteriors: Array, cost: Array, slope: Array) -> Array:
        """Each row's cheapest answer, when its cells cost `cost + u slope` for its own tilt u."""
        return self.as_answers(self.choose(posteriors, tilts_of(posteriors), cost, slope))

    def check(self, posteriors: Any) -> Array:
        """Valid posteriors, with a column for each of the problem's classes in turn."""
        by_label = isinstance(posteriors, pd.DataFrame) and set(posteriors) == set(self.labels)
        return check_posteriors(posteriors[self.labels] if by_label else posteriors, self.n_classes)

    def measured_on(self, answers: Array, classes: Array) -> list[Any]:
        """For each constraint, an index of the rows whose mean cost is its risk."""
        answered = ~self.as_sets(answers).all(axis=1) if ANSWERED in self.within else None
        return [classes == j if j >= 0 else answered if j == ANSWERED else slice(None) for j in self.within]

    def for_classes(self, labels: list[Any]) -> Self:
        """The same problem, for a classifier with these labels."""
        if self.labels not in (labels, list(range(len(labels)))):
            raise ValueError(
                f"The problem has {self.n_classes} classes, {self.labels}, but the labels are {labels}."
            )
        labelled = copy(self)
        labelled.labels = labels
        return labelled

    def describe(self, limits: Array) -> str:
        clauses = [f"{name} <= {x:g}" for name, x in zip(self.names, limits, strict=True)]
        return ", ".join(clauses) or "no limits"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_classes} classes, {self.describe(self.limits)})"


class DecisionProblem(Problem):
    """Jrad et al.'s general problem, with its options listed.

    Each matrix has the options down and the classes across, in the order of their sorted labels.
    DataFrames may have them in any order: they are matched by label.

    Parameters
    ----------
    options : bool array or DataFrame (options, N)
        The classes that each option names. The first that names them all is "no decision".
    loss : array or DataFrame (options, N)
        c_ij, the cost of each option under each true class.
    constraints : sequence of Constraint

    Attributes
    ----------
    options, loss, constraints
        As given, with their classes in sorted order. `Problem` has the other attributes.

    Examples
    --------
    >>> options = [[1, 0], [0, 1], [1, 1]]  # treat, send home, refer
    >>> loss = [[0, 1], [10, 0], [0.3, 0.3]]  # if ill, if well
    >>> missed = Constraint("missed", [[0, 0], [1, 0], [0, 0]], 0.02, within="ill")
    >>> DecisionProblem(options, loss, [missed])
    DecisionProblem(2 classes, missed <= 0.02)
    """

    kernel = staticmethod(choose_listed)

    def __init__(self, options: Any, loss: Any, constraints: Sequence[Constraint] = ()) -> None:
        labels, (options, loss, *costs) = _by_label([options, loss, *(c.costs for c in constraints)])
        options = np.asarray(options)
        if options.ndim != 2 or not options.size or not np.isin(options, (0, 1)).all():
            raise ValueError("options must be a matrix of booleans: options down, and classes across.")
        names, limits = [c.name for c in constraints], [c.limit for c in constraints]
        super().__init__(labels or range(options.shape[1]), names, limits)
        self.options, self.loss = options.astype(bool), check_array(loss, "loss", options.shape)
        self.constraints = tuple(
            replace(c, costs=check_array(matrix, f"The costs of {c.name!r}", options.shape))
            for c, matrix in zip(constraints, costs, strict=True)
        )
        everything = np.flatnonzero(self.options.all(axis=1))
        self.no_decision = everything[:1] if len(everything) else None

    # These two are worked out on use, since a constraint may name its class before the labels are known.
    @property
    def within(self) -> Array:  # type: ignore[override]
        named = [c.within for c in self.constraints]
        return np.array([-1 if x is None else class_index(x, self.labels, "within") for x in named], int)

    @property
    def table(self) -> Array:  # type: ignore[override]
        counted = (self.within[:, None] < 0) | (self.within[:, None] == np.arange(self.n_classes))
        costs = [c.costs * classes for c, classes in zip(self.constraints, counted, strict=True)]
        return np.array([matrix.ravel() for matrix in (self.loss, *costs)])

    def with_limits(self, limits: ArrayLike) -> Self:
        pairs = zip(self.constraints, check_array(limits, "limits", self.limits.shape), strict=True)
        constraints = [replace(c, limit=limit) for c, limit in pairs]
        return type(self)(self.options, self.loss, constraints).for_classes(self.labels)

    def as_answers(self, cells: Array) -> Array:
        """Indices into `options`, since two options may name the same set."""
        return cells[:, 0].astype(np.intp) // self.n_classes

    def as_sets(self, answers: Array) -> Array:
        return self.options[answers]

    def costs(self, answers: Array, classes: Array) -> Array:
        """An unseen label costs what the option's worst class does."""
        known = self.table.reshape(-1, *self.options.shape)
        return np.dstack([known, known.max(axis=2)])[:, answers, classes]


def _by_label(matrices: list[Any]) -> tuple[list[Any], list[Any]]:
    """The sorted labels, if any matrix is a DataFrame, and the matrices with their labels in one order."""
    first = next((matrix for matrix in matrices if isinstance(matrix, pd.DataFrame)), None)
    if first is None:
        return [], matrices
    labels = sorted(first.columns.tolist())

    def align(matrix: Any) -> Any:
        if not isinstance(matrix, pd.DataFrame) and first.columns.tolist() == labels:
            return matrix
        if not isinstance(matrix, pd.DataFrame) or set(matrix.columns) != set(labels):
            raise ValueError(
                f"To be matched by label, each matrix must be a DataFrame with columns {labels}."
            )
        same_options = matrix.index.is_unique and set(matrix.index) == set(first.index)
        return matrix.loc[first.index if same_options else slice(None)].reindex(columns=labels)

    return labels, [align(matrix) for matrix in matrices]


def class_index(label: Any, labels: list[Any], setting: str) -> int:
    """The index of a class that some setting names."""
    if label not in labels:
        raise ValueError(f"{setting} names {label!r}, which is not among the classes: {labels}.")
    return labels.index(label)


def tilts_of(posteriors: Array) -> Array:
    """A number in [0, 1] for each row. Not by BLAS, whose idle threads would spin on the kernel's cores."""
    return np.einsum("ij,j->i", posteriors, unrelated(posteriors.shape[1]))


def check_posteriors(posteriors: ArrayLike, n_classes: int) -> Array:
    p = np.require(np.asarray(posteriors), np.float64, ["C", "A", "W"])
    if p.ndim != 2 or p.shape[1] != n_classes:
        raise ValueError(f"posteriors must have shape (rows, {n_classes}), not {p.shape}.")
    sums = p @ np.ones(n_classes)
    sums_to_one = abs(sums - 1) <= SUM_TOLERANCE
    if not (sums_to_one.all() and p.min(initial=0) >= 0):
        row = np.argmin(sums_to_one & (p >= 0).all(axis=1))
        raise ValueError(
            "Each row of posteriors must sum to 1, with no NaN and nothing negative, "
            f"but row {row} sums to {p[row].sum():.6g} and its least value is {p[row].min():.6g}."
        )
    return p if abs(sums - 1).max(initial=0) <= SINGLE_PRECISION else p / sums[:, None]


@cache
def unrelated(n: int) -> Array:
    """n fixed numbers in (0, 1), of which no sum with whole coefficients equals another."""
    return (1 + np.sin(2 * np.arange(n) + 1)) / 2


def __getattr__(name: str) -> Any:
    """A pickle of 0.1.0 looks here for `ClassSelective`, and pickle would hide an AttributeError's words."""
    if name == "ClassSelective":
        raise ImportError(f"{name} is in mixlib.decide.selective. {REMEDY}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
