"""Slow, obvious versions of the kernels, which the fast ones must match."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.base import clone


def as_full(covariances):
    return covariances if covariances.shape[1] > 1 else covariances * np.eye(covariances.shape[2])


def log_joint(X, weights, means, covariances):
    parts = zip(weights, means, as_full(covariances), strict=True)
    return np.column_stack([np.log(w) + multivariate_normal(m, c).logpdf(X) for w, m, c in parts])


def e_step(X, weights, means, covariances):
    joint = log_joint(X, weights, means, covariances)
    log_density = logsumexp(joint, axis=1)
    return log_density, np.exp(joint - log_density[:, None])


def m_step(X, shares, full):
    means = np.array([np.average(X, axis=0, weights=w) for w in shares.T])
    covariances = np.array([np.atleast_2d(np.cov(X.T, aweights=w, ddof=0)) for w in shares.T])
    if not full:
        covariances = covariances.diagonal(axis1=1, axis2=2)[:, None]
    return shares.sum(axis=0) / shares.sum(), means, covariances


def e_step_with_gaps(X, weights, means, covariances):
    """Log-densities, responsibilities, and each component's conditional means and covariances, by row."""
    (n, d), k = X.shape, len(weights)
    joint, completed, conditional = np.zeros((n, k)), np.zeros((n, k, d)), np.zeros((n, k, d, d))
    for i, c in np.ndindex(n, k):
        seen, mean, S = ~np.isnan(X[i]), means[c], covariances[c]
        if seen.any():
            joint[i, c] = multivariate_normal(mean[seen], S[seen][:, seen]).logpdf(X[i, seen])
        slopes = S[:, seen] @ np.linalg.inv(S[seen][:, seen])
        completed[i, c], conditional[i, c] = mean + slopes @ (X[i] - mean)[seen], S - slopes @ S[seen]
    log_density = logsumexp(joint + np.log(weights), axis=1)
    return log_density, weights * np.exp(joint - log_density[:, None]), completed, conditional


def typical_covariance(weights, covariances):
    return np.diag(np.exp(-weights @ np.log(np.linalg.inv(covariances).diagonal(axis1=1, axis2=2))))


def two_rows(X, draws):
    u = int(draws[0] * len(X))
    return X[[u, (u + 1 + int(draws[1] * (len(X) - 1))) % len(X)]]


def partial_em(X, fixed, n, chosen, v=0, P=0):
    """Greedy EM's improvement of a candidate on its parent's rows X, out of n: its gain and parameters."""
    shares, gain = chosen.astype(float), -np.inf
    for step in range(20):
        _, mean, covariance = m_step(X, shares[:, None], full=True)
        covariance = (shares.sum() * covariance + v * P) / (shares.sum() + v)
        a = shares.sum() / n if step else len(X) / n / 2
        candidate = log_joint(X, [a], mean, covariance)[:, 0]
        both = np.logaddexp(candidate, np.log(1 - a) + fixed)
        shares = np.exp(candidate - both)
        previous, gain = gain, (both - fixed).sum() + (n - len(X)) * np.log(1 - a)
        if gain - previous < 1e-2 * len(X):
            break
    return gain, a, mean, covariance


def em(X, parts, tol=1e-3):
    """Full EM, until the gain still to come has been under `tol` five times in a row."""
    trace = []
    while len(trace) < 200:
        log_density, shares = e_step(X, *parts)
        parts, trace = m_step(X, shares, full=True), [*trace, log_density.mean()]
        gains = abs(np.diff(trace))[-6:]
        if len(gains) > 1 and gains[-1] < 1e-8 * tol:
            break
        if len(gains) == 6 and (gains[1:] * gains[:-1] < tol * (gains[:-1] - gains[1:])).all():
            break
    return parts


def greedy_em(X, rng):
    """Verbeek, Vlassis and Kröse's mixtures of 1, 2, 3, ... components."""
    (n, d), parts = X.shape, m_step(X, np.ones((len(X), 1)), full=True)
    sigma = (4 / ((d + 2) * n)) ** (1 / (d + 4)) * np.sqrt(np.linalg.eigvalsh(parts[2][0])[-1]) / 2
    while True:
        yield parts
        (fixed, shares), sound = e_step(X, *parts), []
        for c, pairs in enumerate(rng.random((len(parts[0]), 10, 2))):
            own = shares.argmax(axis=1) == c
            for u, v in (two_rows(X[own], pair) for pair in pairs):
                nearer = np.linalg.norm(X[own] - u, axis=1) <= np.linalg.norm(X[own] - v, axis=1)
                if nearer.sum() > d:
                    _, a, _, covariance = found = partial_em(X[own], fixed[own], n, nearer)
                    if 2 * d / n <= a <= 0.99 and np.linalg.eigvalsh(covariance[0])[0] > sigma**2 / 400:
                        sound.append(found)
        _, a, mean, covariance = max(sound, key=lambda found: round(found[0], 8))
        parts = em(
            X, ([*parts[0] * (1 - a), a], np.vstack([parts[1], mean]), np.vstack([parts[2], covariance]))
        )


def parzen(X, queries, widths):
    z = (queries[:, None] - X) / widths
    return logsumexp(-(z**2).sum(axis=2) / 2, axis=1) - np.log(len(X) * np.prod(widths * np.sqrt(2 * np.pi)))


def random_mixture(rng, k, d, full):
    roots = rng.normal(size=(k, d, 2 * d))
    covariances = roots @ roots.mT / d if full else rng.uniform(0.5, 2, (k, 1, d))
    return rng.dirichlet(np.full(k, 5)), rng.normal(size=(k, d)), covariances


def clusters(seed=0, n=100, centres=((0, 0), (9, 1), (3, 10))):
    """Clear clusters, and the one that each row came from."""
    labels = np.arange(len(centres)).repeat(n)
    return np.array(centres)[labels] + np.random.default_rng(seed).normal(
        size=(len(labels), len(centres[0]))
    ), labels


def outcome(problem, sets, truth, weights=None):
    """The loss, then each risk, of answers (rows, N) against posteriors (rows, N), from the definitions."""
    if hasattr(problem, "options"):
        chosen = (sets[:, None] == problem.options).all(axis=2).argmax(axis=1)
        costs = [np.asarray(c)[chosen] for c in (problem.loss, *(c.costs for c in problem.constraints))]
        return np.average((np.array(costs) * truth).sum(axis=2), axis=1, weights=weights)
    n, size = sets.shape[1], sets.sum(axis=1, keepdims=True)
    mass = truth * (1 if weights is None else weights[:, None])
    figures = [np.average(np.where(sets, (size - 1) / (n - 1), 1), weights=mass)]
    for name, within in zip(problem.names, problem.within, strict=True):
        cost = sets & (size > 1) & (size < n) if name == "indistinct" else ~sets
        figures.append(np.average(cost, weights=mass * (within < 0 or np.arange(n) == within)))
    return np.array(figures)


def lower_bounds(model, X):
    """The objective at each step of a fitted scikit-learn mixture, by stopping a new fit at that step."""
    steps = range(1, model.n_iter_ + 1)
    return [clone(model).set_params(max_iter=step).fit(X).lower_bound_ for step in steps]
