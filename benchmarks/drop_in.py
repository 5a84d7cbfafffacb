"""The installed scikit-learn's own tests of its GaussianMixture, run against mixlib's.

Tests that use a private name are left out, and the wording of messages is ignored.
"""

import ast
import inspect
import os
from collections import defaultdict
from functools import partial

import pytest
from sklearn.mixture.tests import test_gaussian_mixture as theirs
from timing import Suite

import mixlib

MOST_FAILURES = 4


def uses_private_names(test: ast.FunctionDef) -> bool:
    names = (getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(test))
    return any(name.startswith("_") and name.strip("_") for name in names)


def without_wording(check, *arguments, match=None):
    return check(*arguments)


class Substitution:
    """A plugin for pytest, which swaps the class and collects each test's outcomes."""

    def __init__(self) -> None:
        self.outcomes = defaultdict(set)

    def pytest_runtest_setup(self, item: pytest.Function) -> None:
        item.module.GaussianMixture = mixlib.GaussianMixture

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.nodeid.split("::")[1].split("[")[0]].add(report.outcome)


def main() -> None:
    suite, plugin = Suite(__file__), Substitution()
    functions = [
        node for node in ast.parse(inspect.getsource(theirs)).body if isinstance(node, ast.FunctionDef)
    ]
    public = [f.name for f in functions if f.name.startswith("test_") and not uses_private_names(f)]
    pytest.raises, pytest.warns = (partial(without_wording, check) for check in (pytest.raises, pytest.warns))
    options = "-q", "--tb=line", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir", "."
    pytest.main([*options, *(f"{theirs.__file__}::{name}" for name in public)], [plugin])

    run = {name: outcomes for name, outcomes in plugin.outcomes.items() if outcomes != {"skipped"}}
    failed = [name for name, outcomes in run.items() if "failed" in outcomes]
    suite.amount(f"failures among {len(run)} tests", len(failed), "", MOST_FAILURES, ", ".join(failed))
    suite.save()


if __name__ == "__main__":
    main()
