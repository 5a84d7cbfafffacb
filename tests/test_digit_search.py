"""That DigitClassifier's defaults are what its search supports."""

from sklearn.datasets import load_digits

from mixlib import DigitClassifier
from mixlib.workbook import stored
from mixlib.workbook.digits import search as digit_search


def test_the_defaults_are_the_searchs_start_and_no_trial_is_clearly_better():
    start, default = digit_search.classifier(digit_search.START, None), DigitClassifier()
    assert (start.recipe, start.get_params()) == (default.recipe, default.get_params())
    table = stored("digit-search", None, full=False)
    assert set(digit_search.CHANGES) < set(table.index)
    assert (table["over the start"] >= -2 * table["standard error"]).all()


def test_a_trial_applies_its_changes():
    digits = load_digits()
    quick, data = (
        {"n_distortions": 0, "frames": (digit_search.BOX,)},
        (digits.images[:800], digits.target[:800]),
    )
    (wrong, brier), (more_wrong, _) = (digit_search.trial(quick | {"columns": n}, 0, *data) for n in (30, 2))
    assert len(wrong) == 600 and wrong.sum() < more_wrong.sum() / 2
    assert brier[wrong].min() >= 0.5  # the least that a mistake can score
