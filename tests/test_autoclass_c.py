"""mixlib against what NASA's AutoClass C 3.3.6 reported. benchmarks/autoclass_c.py writes the fixture."""

import json
from pathlib import Path

import numpy as np
import pytest

from mixlib import AutoClass
from mixlib.density.autoclass import AutoClassModel
from mixlib.density.fast.rows import PackedRows

CASES = [json.loads(line) for line in Path(__file__).with_name("autoclass_c.jsonl").read_text().splitlines()]
# In nats, of scores near -5,000. AutoClass C works in float32, and its lesser tries stop while still moving.
TIGHT, LOOSE = 0.002, 0.03
pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def table(recipe):
    means, deviations = (np.repeat(recipe[key], recipe["counts"], 0) for key in ("means", "deviations"))
    return np.random.RandomState(recipe["seed"]).normal(means, deviations), np.array(recipe["error"])


def test_its_parameters_get_its_score(case):
    X, error = table(case["recipe"])
    centre = X.mean(axis=0)
    model = AutoClassModel(PackedRows(X, np.ones(len(X)), centre), error, np.ptp(X, axis=0) / 2)
    for found in case["found"]:
        weights, means, variances = (np.array(found[key]) for key in ("weights", "means", "variances"))
        score = model.score(weights, means - centre, variances[:, None].copy())
        assert score == pytest.approx(found["score"], abs=TIGHT if found is case["found"][0] else LOOSE)


def test_the_search_finds_its_best(case):
    X, error = table(case["recipe"])
    best, fit = case["found"][0], AutoClass(error=error, tol=1e-5, random_state=0).fit(X)
    assert fit.score_ == pytest.approx(best["score"], abs=TIGHT)
    assert np.sort(fit.weights_) == pytest.approx(np.sort(best["weights"]), abs=1e-3)
