"""Slow, obvious versions of the kernels, which the fast ones must match."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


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


def partial_em(X, fixed, n, chosen, a, scatter):
    """Greedy EM's improvement of a candidate on its parent's rows X, out of n: its gain and parameters."""
    shares, gain = chosen.astype(float), -np.inf
    for step in range(20):
        _, mean, covariance = m_step(X, shares[:, None], full=True)
        covariance += np.diag(scatter) / shares.sum()
        a = shares.sum() / n if step else a
        candidate = log_joint(X, [a], mean, covariance)[:, 0]
        both = np.logaddexp(candidate, np.log(1 - a) + fixed)
        shares = np.exp(candidate - both)
        previous, gain = gain, (both - fixed).sum() + (n - len(X)) * np.log(1 - a)
        if gain - previous < 1e-2 * len(X):
            break
    return gain, a, mean, covariance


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
