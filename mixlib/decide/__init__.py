"""From posteriors to answers that respect limits. An answer is a set of classes."""

from mixlib.decide.problem import Constraint, DecisionProblem, Problem
from mixlib.decide.selective import class_selective
from mixlib.decide.solver import InfeasibleError, Rule, solve

__all__ = [
    "Constraint",
    "DecisionProblem",
    "InfeasibleError",
    "Problem",
    "Rule",
    "class_selective",
    "solve",
]
