"""The two simulated problems of Jrad et al. (2009), the paper's rule, and its assessment.

Both problems have three equally likely classes in the plane, with the parameters in
data/toy-problems.toml. Their densities are known, so a rule is assessed by integration, not on a test set.

classes    the known densities
problem    a problem and its grid
rule       the paper's rule
trials     the experiment
"""

from mixlib.workbook.toys.problem import PROBLEMS, PUBLISHED_LIMITS, RISKS, STEP, Limits, Toy, load_toy
from mixlib.workbook.toys.rule import CLASSES, OPTIONS, PaperRule
from mixlib.workbook.toys.trials import (
    DENSITIES,
    ESTIMATORS,
    NAMES,
    Learned,
    learn,
    mean_and_interval,
    study,
    trial,
)

__all__ = [
    "CLASSES",
    "DENSITIES",
    "ESTIMATORS",
    "Learned",
    "Limits",
    "NAMES",
    "OPTIONS",
    "PROBLEMS",
    "PUBLISHED_LIMITS",
    "PaperRule",
    "RISKS",
    "STEP",
    "Toy",
    "learn",
    "load_toy",
    "mean_and_interval",
    "study",
    "trial",
]
