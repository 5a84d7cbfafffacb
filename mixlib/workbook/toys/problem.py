"""A toy problem, with the grid on which a rule is assessed.

Integrals are sums over a grid. A square lattice in (u, v) is turned by an irrational slope, so that no
boundary between answers runs along a line of points. Each coordinate is then stretched to
mean + sd * CORE * sinh(u / CORE): cells are `step` standard deviations wide at the middle of the data,
and grow towards the tails, where little mass lies.
"""

import tomllib
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mixlib.checks import check_amount, check_choice, check_count, require_memory
from mixlib.datasets import read_data
from mixlib.jit import Array
from mixlib.workbook.toys.classes import Gammas, Gaussians
from mixlib.workbook.toys.rule import CLASSES, PaperRule, risks_of

PROBLEMS = "trimodal", "gamma"
RISKS = ["error", "indistinct", "loss", "lagrangian"]
STEP = 0.02
CORE = 0.5  # standard deviations, within which the grid is nearly even
REACH = 7.0  # standard deviations, at which it ends

Limits = tuple[float | None, float | None]  # on the error and the indistinctness; None is the paper's
PUBLISHED_LIMITS: Limits = None, None


class Toy:
    """A problem with its grid: `points` (n, 2), their `areas`, and `mass` (n, 3), the true P(cell, class)."""

    def __init__(self, name: str, step: float = STEP, limits: Limits = PUBLISHED_LIMITS) -> None:
        check_choice(name, "problem", PROBLEMS)
        if not 0 < check_amount(step, "step") <= 0.25:
            raise ValueError(f"step must be above 0 and at most 0.25 standard deviations, not {step}.")
        spec = tomllib.loads(read_data("toy-problems.toml").decode())[name]
        self.name, self.step = name, step
        self.max_error = spec["max_error"] if limits[0] is None else limits[0]
        self.max_indistinct = spec["max_indistinct"] if limits[1] is None else limits[1]
        self._classes = [(Gammas if name == "gamma" else Gaussians)(**part) for part in spec["classes"]]
        self.extent = (0.0, 18.0, 0.0, 18.0) if name == "gamma" else (-6.0, 6.0, -6.0, 6.0)  # for pictures
        self.centre = (2.0, 10.0, 2.0, 10.0) if name == "gamma" else (-2.0, 2.0, -2.0, 2.0)  # enlarged

        mean = np.mean([part.mean for part in self._classes], axis=0)
        deviation = np.sqrt(np.mean([part.square for part in self._classes], axis=0) - mean**2)
        half = 1.5 * CORE * float(np.arcsinh(REACH / CORE)) / step  # wide enough once it is turned
        require_memory(400 * half * half, f"A grid of step {step}")
        ticks = step * np.arange(-int(half), int(half) + 1)
        lattice = np.add.outer(ticks, 1j * ticks).ravel() * np.exp(1j * np.arctan((np.sqrt(5) - 1) / 2))
        u = np.c_[lattice.real, lattice.imag] / CORE
        u = u[np.hypot(*np.sinh(u).T) * CORE < REACH]
        self.points = mean + deviation * CORE * np.sinh(u)
        self.areas = np.prod(step * deviation * np.cosh(u), axis=1)
        self.mass = np.exp(self.class_log_density(self.points)) * self.areas[:, None] / 3

    def class_log_density(self, X: Array) -> Array:
        """The true log p(x | class), (rows, 3)."""
        return np.column_stack([part.log_density(X) for part in self._classes])

    def sample(self, n_per_class: int, seed: Any) -> tuple[Array, Array]:
        """A learning set, labelled 1, 2 and 3. `seed` is a number or a list of numbers."""
        require_memory(200 * check_count(n_per_class, "n_per_class"), f"{n_per_class:,} rows a class")
        rng = np.random.default_rng(seed)
        X = np.vstack([part.sample(n_per_class, rng) for part in self._classes])
        return X, CLASSES.repeat(n_per_class)

    @cached_property
    def theory(self) -> PaperRule:
        """The best rule there is: the paper's, on the true densities."""
        return PaperRule(self, self.class_log_density)

    def assess(self, sets: Array) -> dict[str, float]:
        """The true risks of the answers given at `points`. The Lagrangian has the theoretical multipliers."""
        if np.shape(sets) != self.mass.shape:
            raise ValueError(
                f"Give a set for each of the grid's points: {self.mass.shape}, not {np.shape(sets)}."
            )
        risks = risks_of(sets, self.mass)
        excess = risks["error"] - self.max_error, risks["indistinct"] - self.max_indistinct
        return risks | {"lagrangian": risks["loss"] + float(self.theory.rule.multipliers @ excess)}


_cached_toy = lru_cache(maxsize=8)(Toy)


def load_toy(name: str, step: float = STEP, limits: Limits = PUBLISHED_LIMITS) -> Toy:
    """The problem "trimodal" or "gamma". Its grid and its theoretical rule are computed once in a process."""
    return _cached_toy(name, step, limits)
