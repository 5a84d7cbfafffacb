"""Class-selective rejection: the problem of Jrad et al. (2009), section 5.1, for any number of classes.

The options are all the non-empty sets of classes. A set is an *error* if it lacks the true class. It is
*indistinct* if it holds the true class and others, but not all. The set of all classes is *no decision*.
With three classes, the paper's loss and Lagrangian are

    c(Z) = P_E + 0.5 P_I + P(D_7),        L(Z, mu) = c(Z) + sum_k mu_k (e_k - gamma_k),

where D_7 is no decision, and the risks e_k are P_E and P_I. With N classes, we charge a right set S
(|S| - 1) / (N - 1), which is the paper's cost at N = 3.

The *selective error* is the share of errors among the rows that get a decision. It is at most g exactly when

    P_E + g P(no decision) <= g,

which is a constraint of the paper's form. On the rows that get a decision, its cost is just the error.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mixlib.checks import DOUBLE, check_amount, check_array, check_count, require_memory
from mixlib.decide.choose import choose_ranked
from mixlib.decide.problem import ANSWERED, UNSEEN, Problem, class_index
from mixlib.jit import Array

OTHER_ARRAYS = 8  # of a number for each cell, that making a problem takes beside its class limits


class ClassSelective(Problem):
    """What `class_selective` makes. Its cells are a miss of each class, then a hit of each size."""

    kernel = staticmethod(choose_ranked)

    def __init__(self, labels: Sequence[Any], limits: dict[str, Any], table: Array, within: Array) -> None:
        for name, limit in limits.items():
            if not isinstance(limit, Real) or not 0 <= float(limit) <= 1:
                setting = f"The limit on {name}" if "class" in name else f"max_{name}".replace(" ", "_")
                raise ValueError(
                    f"{setting} is {limit!r}, but must be a fraction between 0 and 1: for 5%, write 0.05."
                )
        super().__init__(labels, list(limits), list(limits.values()))
        self.table, self.within = table.copy(), within
        self.table[1:][within == ANSWERED, -1] = self.limits[within == ANSWERED]  # g for no decision
        self.avoidable = np.isin(self.names, ["indistinct", "rejected"])
        self.no_decision = None if limits.get("rejected") == 0 else np.ones((1, self.n_classes), bool)

    def with_limits(self, limits: ArrayLike) -> Self:
        values = check_array(limits, "limits", self.limits.shape).tolist()
        return type(self)(self.labels, dict(zip(self.names, values, strict=True)), self.table, self.within)

    def without_class_limits(self) -> Self:
        kept = self.within < 0
        limits = {name: float(x) for name, x, keep in zip(self.names, self.limits, kept, strict=True) if keep}
        return type(self)(self.labels, limits, self.table[np.append(True, kept)], self.within[kept])

    def as_answers(self, cells: Array) -> Array:
        return cells >= self.n_classes

    def as_sets(self, answers: Array) -> Array:
        return answers

    def spared_by_rejection(self) -> Array:
        """Missing an unseen label is the dearest kind of error, but is in no class's own error."""
        return self.table[:, : self.n_classes].max(axis=1) * np.append(True, self.within < 0)

    def costs(self, answers: Array, classes: Array) -> Array:
        """An unseen label is in no set but that of all classes."""
        n, size = self.n_classes, np.einsum("ij->i", answers, dtype=np.intp)
        held = np.where(classes == UNSEEN, size == n, answers[np.arange(len(size)), classes])
        table = np.column_stack([self.table, self.spared_by_rejection()])
        return table.take(np.where(held, n + size - 1, classes), axis=1)


def class_selective(
    n_classes: int,
    max_error: float | None = None,
    max_indistinct: float | None = None,
    max_class_error: Any = None,
    classes: Sequence[Any] | None = None,
    *,
    max_rejected: float | None = None,
    max_selective_error: float | None = None,
    error_cost: Any = None,
    reject_cost: float | None = None,
) -> ClassSelective:
    """The problem whose answers are all the sets of classes. No subsets are listed.

    Parameters
    ----------
    n_classes : int
    max_error : float, optional
        The share of answers that may lack the true class.
    max_indistinct : float, optional
        The share that may hold it with other classes, but not all.
    max_class_error : float or {label: float}, optional
        The share of a class's rows whose answer may lack it. A number limits every class.
    classes : sequence, optional
        The labels, in the order of the posteriors' columns. By default they are 0 to N - 1.
    max_rejected : float, optional
        The share of rows that may get no decision.
    max_selective_error : float, optional
        The share of errors among the rows that get a decision. `solve` gives its risk as
        P(error) + max_selective_error P(no decision), which is within the limit exactly when that share is.
    error_cost : float or {label: float}, optional
        The cost of an error, by true class. It is 1 where not given.
    reject_cost : float, optional
        The cost of no decision, 1 by default. A right set S costs reject_cost (|S| - 1) / (N - 1).

    Returns
    -------
    Problem
        Its constraints are those given, in the order error, indistinct, rejected, selective error, and
        then the classes.

    Examples
    --------
    >>> class_selective(2, max_class_error={"ill": 0.02}, classes=["ill", "well"], reject_cost=0.2)
    ClassSelective(2 classes, error in class ill <= 0.02)
    """
    n = check_count(n_classes, "n_classes", least=2)
    n_limits = n if isinstance(max_class_error, Real) else len(getattr(max_class_error, "keys", list)())
    require_memory(DOUBLE * 2 * n * (n_limits + OTHER_ARRAYS), f"A problem of {n:,} classes")
    labels = list(range(n) if classes is None else classes)
    if len(labels) != n:
        raise ValueError(f"n_classes is {n}, but classes has {len(labels)} labels.")

    # Each cell's size of set, which is 0 for a miss, and the class that it misses.
    size = np.concatenate([np.zeros(n), np.arange(1, n + 1)])
    missed = np.concatenate([np.arange(n), np.full(n, -1)])
    reject_cost = 1 if reject_cost is None else check_amount(reject_cost, "reject_cost")
    loss = np.where(size == 0, 1, reject_cost * (size - 1) / (n - 1))
    for j, cost in _by_class(error_cost, labels, "error_cost").items():
        if not isinstance(cost, Real) or not 0 < float(cost) < np.inf:
            raise ValueError(f"error_cost must be a finite number above 0, not {cost!r}.")
        loss[j] = cost

    risks = [  # name, limit, the cells that count, and the class that it is measured within
        ("error", max_error, size == 0, -1),
        ("indistinct", max_indistinct, (size > 1) & (size < n), -1),
        ("rejected", max_rejected, size == n, -1),
        ("selective error", max_selective_error, size == 0, ANSWERED),
    ]
    for j, limit in _by_class(max_class_error, labels, "max_class_error").items():
        risks.append((f"error in class {labels[j]}", limit, missed == j, j))
    risks = [risk for risk in risks if risk[1] is not None]
    table = np.array([loss, *(cells for _, _, cells, _ in risks)])
    within = np.array([j for *_, j in risks], int)
    return ClassSelective(labels, {name: limit for name, limit, *_ in risks}, table, within)


def _by_class(setting: Any, labels: list[Any], name: str) -> dict[int, Any]:
    """{class index: value}, from None, one number for every class, or a mapping or Series by label."""
    if setting is None or isinstance(setting, Real):
        return {} if setting is None else dict.fromkeys(range(len(labels)), setting)
    if not hasattr(setting, "items"):
        raise ValueError(f"{name} must be a number or map labels to numbers, but it is {setting!r}.")
    return {class_index(label, labels, name): value for label, value in setting.items()}
