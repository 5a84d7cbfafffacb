"""Ten tries of AutoClass on the digit 0, against AutoClass C with the same rows and error of measurement.

AutoClass C has one thread and float32 parameters. Both searches draw their sizes at random, so their time
and score vary, and each is repeated.
"""

from functools import partial

import autoclass_c
import numba
import numpy as np
from inputs import digits
from timing import Suite, agree, clock

from mixlib import AutoClass, principal_axes
from mixlib.density.autoclass import AutoClassModel
from mixlib.density.fast.rows import PackedRows

SEEDS = range(100, 115)


def main() -> None:
    suite = Suite(__file__)
    X, y = digits()
    X = X[y == 0][:: 6 if suite.quick else 1]
    X = (X - X.mean(axis=0)) @ principal_axes(X)
    error, case = X.std(axis=0) / 100, f"{len(X):,} x {X.shape[1]}"

    AutoClass(1, error=error).fit(X)  # compile
    searches = [clock(partial(autoclass_c.search, X, error)) for _ in range(1 if suite.quick else 3)]
    theirs, scores = np.mean([seconds for seconds, _ in searches]), []
    model = AutoClassModel(PackedRows(X, np.ones(len(X)), np.zeros(X.shape[1])), error, np.ptp(X, axis=0) / 2)
    for _, (best,) in searches:
        weights, means, variances = (np.array(best[key]) for key in ("weights", "means", "variances"))
        rescored = model.score(weights, means, variances[:, None].copy())
        agree("Our score of AutoClass C's best, over its own", 1, rescored / best["score"], 1e-5)
        scores.append(best["score"])

    note = f"{len(SEEDS)} seeds, against the mean of {', '.join(f'{t:.0f} s' for t, _ in searches)}"
    for threads in sorted({1, numba.get_num_threads()}):
        numba.set_num_threads(threads)
        runs = [clock(partial(AutoClass(10, error=error, random_state=seed).fit, X)) for seed in SEEDS]
        ours, fits = zip(*runs, strict=True)
        suite.ratio(f"{case}, mixlib on {threads} thread(s)", "AutoClass C", ours, theirs, 50, note)
    short = [np.mean(scores) - fit.score_ for fit in fits]
    note = f"against the mean of {', '.join(f'{score:.0f}' for score in scores)}"
    suite.amount("best score, short of AutoClass C's by", short, "nats", 0, note)
    suite.save()


if __name__ == "__main__":
    main()
