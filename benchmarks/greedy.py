"""Greedy EM sized by 10-fold cross-validation, against scikit-learn over the same sizes and folds.

The sets are so small that threads only slow scikit-learn down, so each side gets one.
"""

from functools import partial

import numpy as np
from scipy.stats import sem
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits
from timing import Suite, agree, clock

from mixlib import GreedyMixture
from mixlib.folds import deal, distinct_rows
from mixlib.jit import Array
from mixlib.workbook.toys import CLASSES, PROBLEMS, load_toy


def by_sklearn(X: Array, sizes: int, seed: int) -> GaussianMixture:
    X = X[distinct_rows(X)[0]]
    fold = deal(np.arange(len(X)), 10, np.random.default_rng(seed))
    folds = [(fold != f, fold == f) for f in range(10)]
    models = [GaussianMixture(k, random_state=seed) for k in range(1, sizes + 1)]
    scores = [sum(m.fit(X[train]).score_samples(X[test]).sum() for train, test in folds) for m in models]
    return models[np.argmax(scores)].fit(X)


def main() -> None:
    suite = Suite(__file__)
    threadpool_limits(1)
    for problem in PROBLEMS:
        toy = load_toy(problem)
        X_new, y_new = toy.sample(5000, seed=0)
        for size in (200,) if suite.quick else (50, 100, 200):
            runs = []  # by learning set, class, contender, then seconds and held-out log-likelihood
            for seed in range(1, 4 if suite.quick else 7):
                X, y = toy.sample(size, seed)
                for label in CLASSES:
                    ours = partial(GreedyMixture(random_state=seed).fit, X[y == label])
                    theirs = partial(by_sklearn, X[y == label], len(ours().cv_scores_), seed)
                    runs += [(t, fit.score(X_new[y_new == label])) for t, fit in map(clock, (ours, theirs))]
            seconds, scores = np.reshape(runs, (-1, len(CLASSES), 2, 2)).T
            agree("The held-out log-likelihood", scores[0].mean(), scores[1].mean(), 0.3)
            case, short = f"{problem}, {size} rows a class", (scores[1] - scores[0]).ravel()
            suite.ratio(case, "scikit-learn", *seconds.sum(axis=1), 15, "three classes")
            note = f"the mean of {len(short)} fits; the target is its standard error"
            suite.amount(f"{case}: held-out log-likelihood, short by", short.mean(), "nats", sem(short), note)
    suite.save()


if __name__ == "__main__":
    main()
