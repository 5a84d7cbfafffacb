"""Ten tries of AutoClass on the digit 0, against AutoClass C with the same rows and error of measurement.

AutoClass C has one thread and float32 parameters, and runs once. mixlib runs from three seeds.
"""

from functools import partial

import autoclass_c
import numba
import numpy as np
from inputs import digits
from timing import Suite, agree, clock

from mixlib import AutoClass, principal_axes
from mixlib.density.autoclass import Model
from mixlib.density.mixture import Rows


def main() -> None:
    suite = Suite(__file__)
    X, y = digits()
    X = X[y == 0][:: 6 if suite.quick else 1]
    X = (X - X.mean(axis=0)) @ principal_axes(X)
    error, case = X.std(axis=0) / 100, f"{len(X):,} x {X.shape[1]}"

    AutoClass(1, error=error).fit(X)  # compile
    theirs, (best,) = clock(partial(autoclass_c.search, X, error))
    model = Model(Rows(X, np.ones(len(X)), np.zeros(X.shape[1])), error, np.ptp(X, axis=0) / 2)
    weights, means, variances = (np.array(best[key]) for key in ("weights", "means", "variances"))
    rescored = model.score(weights, means, variances[:, None].copy())
    agree("Our score of AutoClass C's best, over its own", 1, rescored / best["score"], 1e-5)

    for threads in sorted({1, numba.get_num_threads()}):
        numba.set_num_threads(threads)
        runs = [clock(partial(AutoClass(10, error=error, random_state=seed).fit, X)) for seed in range(3)]
        ours, fits = zip(*runs, strict=True)
        suite.ratio(f"{case}, mixlib on {threads} thread(s)", "AutoClass C", ours, theirs, 50)
    longer = [AutoClass(error=error, random_state=seed) for seed in range(3)]
    seconds = [clock(partial(fit.fit, X))[0] for fit in longer]
    suite.ratio(f"{case}, mixlib's default 40 tries against those ten", "AutoClass C", seconds, theirs, None)
    for tries, found in (10, fits), (40, longer):
        note = (
            f"AutoClass C: {best['score']:.0f} with {len(weights)} components; "
            f"mixlib: {', '.join(f'{fit.score_:.0f} with {fit.n_components_}' for fit in found)}"
        )
        short = [best["score"] - fit.score_ for fit in found]
        suite.amount(f"best score of {tries} tries, short of AutoClass C's by", short, "nats", 0, note)
    suite.save()


if __name__ == "__main__":
    main()
