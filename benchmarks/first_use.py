"""From a fresh process to a first fitted mixture, with numba's cache cold and warm, against scikit-learn."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import Suite, agree, clock

SCRIPT = """
import numpy as np
from {} import GaussianMixture

X = np.random.default_rng(0).normal(size=(500, 2))
X[:200] += 6
print(GaussianMixture(2, random_state=0).fit(X).score(X))
"""


def first_fit(module: str, cache: str) -> float:
    command = [sys.executable, "-c", SCRIPT.format(module)]
    return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))


def main() -> None:
    suite = Suite(__file__)
    with tempfile.TemporaryDirectory() as cache:
        ours, theirs = partial(first_fit, "mixlib", cache), partial(first_fit, "sklearn.mixture", cache)
        cold = clock(ours)[0]
        modules = [path.name.split(".")[0] for path in Path(cache).rglob("*.nbi")]
        times, answers = suite.race({"mixlib": ours, "scikit-learn": theirs}, 5)
    agree("The log-likelihood", answers["mixlib"], answers["scikit-learn"], 1e-3)
    suite.amount(
        "cold", cold, "s", note=f"compiles {len(modules)} kernels, in {', '.join(sorted(set(modules)))}"
    )
    suite.amount("warm", times["mixlib"], "s")
    suite.amount("scikit-learn", times["scikit-learn"], "s")
    suite.amount("warm, beyond scikit-learn", times["mixlib"] - times["scikit-learn"], "s", 1)
    suite.save()


if __name__ == "__main__":
    main()
