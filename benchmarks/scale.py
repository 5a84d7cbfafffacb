"""Time and working memory of a fit at one and ten million rows, with few components and with many.

Memory is the peak of what NumPy and the kernels allocate, beyond the input.
"""

import tracemalloc
import warnings

import numba
import numpy as np
from inputs import clusters
from sklearn.exceptions import ConvergenceWarning
from timing import Suite, agree

from mixlib import GaussianMixture
from mixlib.jit import Array

COLUMNS, ITERATIONS = 8, 20  # enough iterations for the rows to be copied


def measure(suite: Suite, X: Array, k: int) -> float:
    def fit() -> Array:
        return GaussianMixture(k, "diag", max_iter=ITERATIONS, tol=0, n_init=1, random_state=0).fit(X).means_

    times, answers = suite.race({"mixlib": fit}, 3 if len(X) <= 1e6 else 1)
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    if len(X) <= 1e6:
        threads = numba.get_num_threads()
        numba.set_num_threads(1)
        agree("The means on one thread", answers["mixlib"], fit(), 0)
        numba.set_num_threads(threads)
    case = f"{len(X):,} x {COLUMNS}, {k} diag"
    suite.amount(f"{case}: time", times["mixlib"], "s", note=f"a start and {ITERATIONS} iterations")
    suite.amount(f"{case}: memory", peak, "MiB", note=f"the input is {X.nbytes / 2**20:.0f} MiB")
    return peak


def main() -> None:
    suite = Suite(__file__)
    warnings.simplefilter("ignore", ConvergenceWarning)
    for n in (1_000_000,) if suite.quick else (1_000_000, 10_000_000):
        X = clusters(n, COLUMNS, 16)[0]
        few, many = (measure(suite, X, k) for k in (4, 64))
        suite.amount(f"{n:,} rows: memory with 64 components over that with 4", np.divide(many, few), "", 1.1)
    suite.save()


if __name__ == "__main__":
    main()
