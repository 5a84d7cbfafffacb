"""AutoClass's model: its priors, its most probable parameters, and the score that ranks its tries.

These are the formulas of the model `single_normal_cn` in NASA's AutoClass C 3.3.6 (Cheeseman and Stutz 1996).
There are N rows and J diagonal components. Each column has an error of measurement e, and lets a deviation
lie between sigma_min = 5 e and sigma_max = s0, half of its range. Means have the prior N(m0, s0^2), where m0
is the column's mean. From a component's weight sum w, weighted mean xbar and clipped variance s2, the most
probable parameters are

    pi = (w + 1/J) / (N + 1)      m = (1 - rho) xbar + rho m0      v = s2 w / (w + 1)
    rho = s2 / ((w + 1) s0^2).

The score is the Cheeseman-Stutz approximation of the evidence. With z the rows' weighted assignment, it is
log p(X, z | J) + log p(X | parameters) - log p(X, z | parameters), or

    score = Dir + ln J! + sum M + LL - LLc
    LL  = sum_rows ln sum_components pi prod_columns e N(x; m, v)
    LLc = sum w ln pi + sum w [ln e - ln(2 PI v) / 2 - (s2 + (xbar - m)^2) / (2 v)]
    M   = lnG((w - 1) / 2) - (w / 2) ln(PI w) - ((w - 1) / 2) ln s2 + w ln e
          - ((xbar - m0) / s0)^2 / 2 - ln s0 - 1.5 ln 2 - ln ln(sigma_max / sigma_min)
    Dir = lnG(J - 1) - lnG(N + J - 1) - J lnG(1 - 1/J) + sum lnG(w + 1 - 1/J),  or 0 for J = 1.

M is summed over components and columns, PI is 3.14159..., and lnG is the log of the gamma function.
So that M stays finite, w is at least LEAST_WEIGHT there, and s0 at least LEAST_INTERVAL times sigma_min.
"""

import numpy as np
from scipy.special import gammaln

from mixlib.density.fast.rows import PackedRows
from mixlib.density.mixture import TINY, Parts, factorise
from mixlib.jit import Array

ERRORS_IN_SIGMA_MIN = 5
LEAST_INTERVAL = 1.1  # sigma_max over sigma_min, since a prior on sigma needs an interval
LEAST_WEIGHT = 1.001  # M has a pole at w = 1


class AutoClassModel:
    """The model of one table. Its rows are centred on their mean, so m0 = 0."""

    def __init__(self, rows: PackedRows, error: Array, half_range: Array) -> None:
        self.rows, self.error = rows, error
        self.sigma_min = ERRORS_IN_SIGMA_MIN * error
        self.s0 = self.sigma_max = np.maximum(half_range, LEAST_INTERVAL * self.sigma_min)

    def expect(self, pi: Array, m: Array, v: Array) -> tuple[float, Parts]:
        """Weigh the rows among the components. Returns LL, and w (J, 1), xbar and s2 (J, d)."""
        offsets, factors = factorise(pi, v, np.zeros_like(self.error))
        log_likelihood, moments = self.rows.sweep(offsets, m, factors)
        w = np.maximum(moments[:, 0, :1], TINY)
        shift = moments[:, 1] / w
        s2 = np.clip(moments[:, 2] / w - shift**2, self.sigma_min**2, self.sigma_max**2)
        return log_likelihood + self.rows.weight * np.log(self.error).sum(), (w, m + shift, s2)

    def maximise(self, w: Array, xbar: Array, s2: Array) -> Parts:
        """The most probable pi (J,), m (J, d) and v (J, 1, d)."""
        rho = s2 / ((w + 1) * self.s0**2)
        pi = (w[:, 0] + 1 / len(w)) / (w.sum() + 1)
        return pi, (1 - rho) * xbar, (s2 * w / (w + 1))[:, None]

    def score(self, pi: Array, m: Array, v: Array) -> float:
        """The Cheeseman-Stutz score. The terms w ln e of M and LLc cancel, and are left out."""
        LL, (w, xbar, s2) = self.expect(pi, m, v)
        N, J, v = self.rows.weight, len(w), v[:, 0]
        w = np.maximum(w, LEAST_WEIGHT if J > 1 else 2)
        LLc = w[:, 0] @ np.log(pi) - (w * (np.log(2 * np.pi * v) + (s2 + (xbar - m) ** 2) / v)).sum() / 2
        M = (
            gammaln((w - 1) / 2)
            - w / 2 * np.log(np.pi * w)
            - (w - 1) / 2 * np.log(s2)
            - (xbar / self.s0) ** 2 / 2
            - np.log(self.s0)
            - 1.5 * np.log(2)
            - np.log(np.log(self.sigma_max / self.sigma_min))
        )
        Dir = 0.0
        if J > 1:
            Dir = gammaln(J - 1) - gammaln(N + J - 1) - J * gammaln(1 - 1 / J) + gammaln(w + 1 - 1 / J).sum()
        return float(Dir + gammaln(J + 1) + M.sum() + LL - LLc)
