"""The solver, against HiGHS on the linear program over each row's N ranked sets.

HiGHS is given the program ready made. Its interior-point and simplex methods, with and without presolve,
race on the first case, and the fastest goes on. Where it meets its time limit, the ratio is a lower bound.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from timing import Suite, agree

from mixlib import class_selective, solve
from mixlib.jit import Array

CASES = [  # rows, classes, repeats, whether HiGHS runs
    (10_000, 3, 3, True),
    (40_000, 3, 3, True),
    (40_000, 10, 3, True),
    (10_000, 100, 1, True),
    (40_000, 100, 3, False),
    (1_000_000, 3, 1, True),
    (1_000_000, 10, 3, False),
    (1_000_000, 100, 1, False),
]
METHODS = {
    "interior point": ("highs-ipm", False),
    "interior point, presolved": ("highs-ipm", True),
    "dual simplex": ("highs-ds", False),
    "dual simplex, presolved": ("highs-ds", True),
}
TIME_LIMIT = 20


def make(n: int, classes: int) -> tuple[Array, Array]:
    """Posteriors, and limits on the error and indistinctness that both bind."""
    posteriors = softmax(np.random.default_rng(0).normal(0, 3, (n, classes)), axis=1)
    error, indistinct = solve(class_selective(classes, 1, 1), posteriors[:10_000]).risks
    return posteriors, np.array([0.5 * error, 0.8 * indistinct])


def program(posteriors: Array, limits: Array) -> dict[str, Any]:
    """A variable for each row and size of set. Sums, not means, keep the costs above HiGHS's tolerances."""
    n, classes = posteriors.shape
    held = np.sort(posteriors)[:, ::-1].cumsum(axis=1)
    error, sizes = 1 - held, np.arange(1, classes + 1)
    indistinct = held * ((sizes > 1) & (sizes < classes))
    return {
        "c": (error + held * (sizes - 1) / (classes - 1)).ravel(),
        "A_ub": sparse.csr_array([error.ravel(), indistinct.ravel()]),
        "b_ub": n * limits,
        "A_eq": sparse.kron(sparse.eye_array(n), np.ones((1, classes)), format="csr"),
        "b_eq": np.ones(n),
    }


def by_highs(lp: dict[str, Any], name: str) -> Any:
    method, presolve = METHODS[name]
    return linprog(**lp, method=method, options={"presolve": presolve, "time_limit": TIME_LIMIT})


def main() -> None:
    suite, methods, seconds = Suite(__file__), list(METHODS), {}
    for n, classes, repeats, highs in CASES:
        posteriors, limits = make(n, classes)
        case = f"{n:,} rows, {classes} classes"
        contenders = {"mixlib": partial(solve, class_selective(classes, *limits), posteriors)}
        peers = methods if highs and (repeats > 1 or not suite.quick) else []
        contenders |= {peer: partial(by_highs, program(posteriors, limits), peer) for peer in peers}
        times, answers = suite.race(contenders, repeats)
        rule, seconds[n, classes] = answers["mixlib"], np.median(times["mixlib"])
        agree("The risks and their limits, which bind", rule.risks, limits, 10 / n)
        agree("The rule's loss and its lower bound", rule.loss, rule.lower_bound, 10 / n)
        if not peers:
            suite.amount(case, times["mixlib"], "s")
            continue
        peer = min(peers, key=lambda method: np.median(times[method]))
        methods, stopped = [peer], answers[peer].status == 1
        if not stopped:
            agree("HiGHS's optimum", rule.lower_bound, answers[peer].fun / n, 1e-7)
        note = f"{peer}{', stopped at its time limit' * stopped}"
        suite.ratio(case, "HiGHS", times["mixlib"], times[peer], 50 if n == 40_000 else None, note)
    for classes in 3, 10, 100:
        power = np.log(seconds[1_000_000, classes] / seconds[40_000, classes]) / np.log(25)
        suite.amount(f"{classes} classes: time grows as rows to the power", power, "", 1.1, "1 is linear")
    suite.save()


if __name__ == "__main__":
    main()
