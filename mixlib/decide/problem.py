"""Decision problems: the answers allowed, what each costs, and the limits to keep (Jrad et al. 2009).

An answer is a set of the N classes. Giving option i when the class is j costs `loss[i, j]`, and adds
`costs[i, j]` to each constraint's risk. A rule's loss and risks are the means of these over rows.
Every problem keeps them as one `table`: a row for the loss and for each risk, and a column for each cell,
that is, for each way in which an answer can turn out.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mixlib.checks import check_count, require_memory
from mixlib.decide.choose import choose_listed, choose_ranked
from mixlib.jit import Array, in_pieces


@dataclass(frozen=True, eq=False)
class Constraint:
    """The mean of `costs[option, true class]` may be at most `limit`."""

    name: str
    costs: ArrayLike
    limit: float


class Problem(ABC):
    """What the solver needs: the table of costs, the limits, and each row's best answer at given prices."""

    kernel: ClassVar[Any]
    n_classes: int
    names: tuple[str, ...]
    limits: Array
    table: Array  # (1 + constraints, cells)
    within: Array  # for each constraint, the class among whose rows its risk is measured, or -1 for all rows
    no_decision: Array | None  # the answer that holds every class, if that is allowed

    @abstractmethod
    def answer(self, posteriors: Array, cost: Array, slope: Array) -> Array:
        """Each row's cheapest answer, when its cells cost `cost + u slope` (see `choose`)."""

    @abstractmethod
    def as_sets(self, answers: Array) -> Array:
        """Answers as bool (rows, N)."""

    @abstractmethod
    def mass(self, answers: Array, weighted: Array) -> Array:
        """The weight in each cell, given the weight (rows, N) of each row under each class."""

    @abstractmethod
    def with_limits(self, limits: ArrayLike) -> Self:
        """The same problem under other limits, given in the order of the constraints."""

    def choose(
        self, posteriors: Array, cost: Array, slope: Array, *scoring: Array, sets: Array | None = None
    ) -> tuple[Array, Array]:
        """Run the kernel, and return its codes and mass. `scoring` is nothing, or the truth and weights."""
        kernel, key = self.kernel, unrelated(self.n_classes)
        truth, weights = scoring or (posteriors[:0], cost[:0])
        sets = np.empty((0, self.n_classes), bool) if sets is None else sets
        codes = np.empty(len(posteriors))

        def work(start: int, stop: int) -> Array:
            at, mass = slice(start, stop), np.zeros(len(cost) + 1)
            kernel(posteriors[at], cost, slope, key, truth[at], weights[at], sets[at], codes[at], mass)
            return mass

        first, *others = in_pieces(work, len(posteriors), 30 * len(posteriors) * len(cost))
        return codes, sum(others, first)

    def shares(self, priors: Array) -> Array:
        """For each constraint, the part of all rows that its risk is measured on."""
        return np.where(self.within < 0, priors.sum(), priors[self.within])

    def _define(self, n_classes: int, names: Sequence[str], limits: ArrayLike, table: ArrayLike) -> None:
        self.n_classes, self.names, self.table = n_classes, tuple(names), np.array(table)
        self.limits = _finite(limits, (len(names),), "limits")
        self.within = np.full(len(names), -1)

    def describe(self, limits: Array) -> str:
        return ", ".join(f"{name} <= {x:g}" for name, x in zip(self.names, limits, strict=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_classes} classes, {self.describe(self.limits) or 'no limits'})"


class DecisionProblem(Problem):
    """A problem with its options listed: `options` is bool (I, N), and `loss` and all costs are (I, N)."""

    kernel = staticmethod(choose_listed)

    def __init__(self, options: ArrayLike, loss: ArrayLike, constraints: Sequence[Constraint] = ()) -> None:
        options = np.asarray(options)
        if options.ndim != 2 or not options.size or not np.isin(options, (0, 1)).all():
            raise ValueError("options must be a matrix of booleans: options down, and classes across.")
        self.options, self.constraints = options.astype(bool), tuple(constraints)
        self.loss = _finite(loss, options.shape, "loss")
        costs = [_finite(c.costs, options.shape, f"The costs of {c.name!r}") for c in self.constraints]
        names, limits = [c.name for c in self.constraints], [c.limit for c in self.constraints]
        self._define(options.shape[1], names, limits, [matrix.ravel() for matrix in (self.loss, *costs)])
        everything = np.flatnonzero(self.options.all(axis=1))
        self.no_decision = everything[:1] if len(everything) else None

    def with_limits(self, limits: ArrayLike) -> Self:
        pairs = zip(self.constraints, _finite(limits, self.limits.shape, "limits"), strict=True)
        return type(self)(self.options, self.loss, [Constraint(c.name, c.costs, x) for c, x in pairs])

    def answer(self, posteriors: Array, cost: Array, slope: Array) -> Array:
        """Indices into `options`, since two options may name the same set."""
        return self.choose(posteriors, cost, slope)[0].astype(np.intp)

    def as_sets(self, answers: Array) -> Array:
        return self.options[answers]

    def mass(self, answers: Array, weighted: Array) -> Array:
        by_class = [np.bincount(answers, column, len(self.options)) for column in weighted.T]
        return np.column_stack(by_class).ravel()


class ClassSelective(Problem):
    """A problem whose options are all the non-empty sets. `class_selective` makes one."""

    kernel = staticmethod(choose_ranked)

    def __init__(self, n_classes: int, limits: Sequence[tuple[str, float, int]]) -> None:
        """Each limit is (name, value, class or -1). All but "indistinct" count errors."""
        require_memory(16 * n_classes * (len(limits) + 8), f"A problem of {n_classes:,} classes")
        table = np.zeros((1 + len(limits), 2, n_classes))  # misses by class, then hits by size of set
        table[0, 0], table[0, 1] = 1, np.linspace(0, 1, n_classes)
        for costs, (name, limit, j) in zip(table[1:], limits, strict=True):
            check_share(limit, f"The limit on {name}" if j >= 0 else f"max_{name}")
            if name == "indistinct":
                costs[1, 1:-1] = 1
            else:
                costs[0, j if j >= 0 else slice(None)] = 1
        self._define(n_classes, [x[0] for x in limits], [x[1] for x in limits], table.reshape(len(table), -1))
        self.within[:] = [x[2] for x in limits]
        self.no_decision = np.ones((1, n_classes), bool)

    def with_limits(self, limits: ArrayLike) -> Self:
        values = _finite(limits, self.limits.shape, "limits").tolist()
        return type(self)(self.n_classes, list(zip(self.names, values, self.within, strict=True)))

    def answer(self, posteriors: Array, cost: Array, slope: Array) -> Array:
        sets = np.empty(posteriors.shape, bool)
        self.choose(posteriors, cost, slope, sets=sets)
        return sets

    def as_sets(self, answers: Array) -> Array:
        return answers

    def mass(self, answers: Array, weighted: Array) -> Array:
        sizes, hits = np.einsum("ij->i", answers, dtype=np.intp), np.einsum("ij,ij->i", weighted, answers)
        by_size = np.bincount(sizes, hits, self.n_classes + 1)[1:]
        return np.concatenate([np.einsum("ij,ij->j", weighted, ~answers), by_size])


def class_selective(
    n_classes: int,
    max_error: float | None = None,
    max_indistinct: float | None = None,
    max_class_error: Mapping[Any, float] | None = None,
    classes: Sequence[Any] | None = None,
) -> ClassSelective:
    """Jrad et al.'s problem for any number of classes. No subsets are listed.

    A set S is an *error* if it lacks the true class, and costs 1. Otherwise it costs (|S| - 1) / (N - 1),
    and is *indistinct* if it holds other classes too, but not all. `max_class_error` maps a class to a limit
    on the error among that class's rows; `classes` gives their labels, 0 to N - 1 by default.
    The constraints are those given, in the order of the arguments.
    """
    check_count(n_classes, "n_classes", least=2)
    overall = {"error": max_error, "indistinct": max_indistinct}
    limits = [(name, limit, -1) for name, limit in overall.items() if limit is not None]
    if not isinstance(max_class_error, Mapping | None):
        raise ValueError(f"max_class_error must map classes to limits, but it is {max_class_error!r}.")
    labels = range(n_classes) if classes is None else classes
    for label, limit in (max_class_error or {}).items():
        if label not in labels:
            raise ValueError(f"max_class_error names {label!r}, which is not among the classes: {labels}.")
        limits.append((f"error in class {label}", limit, labels.index(label)))
    return ClassSelective(n_classes, limits)


def check_posteriors(posteriors: ArrayLike, n_classes: int) -> Array:
    p = np.require(np.asarray(posteriors), np.float64, ["C", "A", "W"])
    if p.ndim != 2 or p.shape[1] != n_classes:
        raise ValueError(f"posteriors must have shape (rows, {n_classes}), not {p.shape}.")
    gap = abs(p @ np.ones(n_classes) - 1)
    if len(p) and not (gap.max() <= 1e-5 and p.min() >= 0):  # wide enough for float32
        row = np.argmin((gap <= 1e-5) & (p >= 0).all(axis=1))
        raise ValueError(
            "Each row of posteriors must sum to 1, with no NaN and nothing negative, "
            f"but row {row} sums to {p[row].sum():.6g} and its least value is {p[row].min():.6g}."
        )
    return p


def check_share(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} is {value!r}, but must be a fraction between 0 and 1: for 5%, write 0.05.")


@cache
def unrelated(n: int) -> Array:
    """n fixed numbers in (0, 1), of which no sum with whole coefficients equals another."""
    return (1 + np.sin(2 * np.arange(n) + 1)) / 2


def _finite(values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
    array = np.array(values, dtype=np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with no NaN.")
    return array
