"""From a user's table to a report, a saved model and next week's answers."""

import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest

import mixlib
from mixlib.datasets import ROOT
from mixlib.workbook import cli
from mixlib.workbook.running.execute import defaults, parse_value
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.running.run import notebooks
from mixlib.workbook.table.answers import answer_rows
from mixlib.workbook.table.boosting import Boosting
from mixlib.workbook.table.drift import movement
from mixlib.workbook.table.fitting import fit_on_all_rows, mixtures_or_boosting, other_limits
from mixlib.workbook.table.reading import Table
from mixlib.workbook.table.report import alerts, keep_results, report_page
from mixlib.workbook.table.task import read_task

DEFAULTS = defaults(nbformat.read(notebooks()["your-data"], 4))
ILL = "<b>ill</b> & $(x)"


def patients(n, seed):
    """Sorted by class, with a rare class that overlaps the other, and a row number that has a gap."""
    rng, ill = np.random.default_rng(seed), np.arange(n) < 0.08 * n
    columns = {
        "ref": np.arange(n) + (np.arange(n) > 9),
        "weight": np.where(rng.random(n) < 0.02, np.nan, rng.normal(70 + 22 * ill, 10).round(1)),
        "<i>ward</i>": rng.choice(["north", "south"], n),
        "unit": 1,
        "state": np.where(ill, ILL, "well"),
    }
    return pd.DataFrame(columns)


def task_for(table, folder, **changes):
    table.to_csv(folder / "t.csv", index=False)
    return read_task(DEFAULTS | {"csv_path": folder / "t.csv", "label": "state"} | changes)


def study(table, folder, **changes):
    task = task_for(table, folder, **changes)
    model, methods = mixtures_or_boosting(task)
    held_out, final = model.report(*task.test), fit_on_all_rows(model, task)
    frontier = other_limits(model, task.test)
    keep_results(task, final, report_page(task, methods, held_out, frontier, final))
    return SimpleNamespace(**locals(), saved=folder / "your-data" / "model.mixlib")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    return study(patients(800, 0), tmp_path_factory.mktemp("patients"), max_error=0.08)


@pytest.fixture
def predict(tmp_path, capsys, monkeypatch):
    def predict(model, table):
        table.to_excel(tmp_path / "new.xlsx", index=False)
        cli.main(["predict", str(model), str(tmp_path / "new.xlsx"), "--out", str(tmp_path / "a.csv")])
        return pd.read_csv(tmp_path / "a.csv", keep_default_na=False), capsys.readouterr().out

    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    return predict


def test_the_saved_model_saw_all_rows_and_keeps_its_limit_on_new_ones(done, predict):
    saved, new = mixlib.load(done.saved), patients(2000, 1).sample(frac=1, random_state=0)
    assert len(saved.design_rows_.labels) == 800 and saved.column_names_ == ["weight", "<i>ward</i>", "unit"]
    answers, summary = predict(done.saved, new.iloc[:, ::-1])
    sets = answers[[f"may be {name}" for name in saved.classes_]].to_numpy(bool)
    np.testing.assert_equal(sets, done.final.predict_set(new))
    np.testing.assert_allclose(answers["probability of well"], done.final.predict_proba(new)[:, 1], atol=1e-4)
    assert 1 - np.where(new.state == ILL, sets[:, 0], sets[:, 1]).mean() < 0.08
    assert f"{answers.answer.eq('well').sum():,}  only well" in summary and "moved" not in summary


def test_a_refit_gives_the_saved_answers(done):
    new, refit = patients(200, 1), fit_on_all_rows(done.model, done.task)
    np.testing.assert_equal(refit.predict_proba(new), mixlib.load(done.saved).predict_proba(new))


def test_the_page_stands_alone_and_the_users_text_stays_text(done):
    page = done.saved.with_name("report.html").read_text("utf-8")
    assert not re.search(r"<b>|<i>|<script|<link|href=|src=\"(?!data:)", page)
    assert "&lt;b&gt;ill" in page and "&lt;i&gt;ward" in page and "multiplier" not in page
    assert re.search(r"<td>ref</td>.*left out: it looks like an identifier", page)
    assert "nothing to learn from unit," in page
    assert page.index("max_class_error") < page.index("Were your limits kept?")


def test_a_class_that_is_often_missed_is_named_with_a_parameter_that_protects_it(done):
    (alert,) = alerts(done.task, done.held_out, done.final)
    _, name, text = shlex.split(alert.split("run again with ")[1])
    limit = parse_value(name, text, DEFAULTS[name])
    assert list(limit) == [ILL]
    protected, new = done.model.with_limits(**{name: limit}), patients(5000, 2)
    errors = [
        model.report(new, new.state).value[f"error in class {ILL}"] for model in (protected, done.model)
    ]
    assert errors[0] <= limit[ILL] < errors[1] / 2


def test_a_model_that_keeps_its_limit_by_seldom_deciding_says_so(done):
    timid = done.model.with_limits(reject_cost=0.002)
    share = timid.predict_set(done.task.test.X).all(axis=1).mean()
    found = alerts(done.task, timid.report(*done.task.test), done.final)
    assert share > 0.5 and f"{share:.0%} of the held-out rows get no decision." in " ".join(found)


def test_other_limits_pass_over_those_that_cannot_be_kept(done):
    assert 0.002 not in done.frontier.index and 0.02 in done.frontier.index
    assert 0.02 not in other_limits(done.model.with_limits(max_rejected=0.1), done.task.test).index


def test_a_bad_cell_and_other_units_are_named(done, predict):
    new = patients(60, 3).assign(weight=lambda table: (1000 * table.weight).astype(object))
    new.loc[0, "weight"], new.loc[1, "<i>ward</i>"], new.loc[2, "<i>ward</i>"] = "heavy", "east", "NORTH"
    answers, summary = predict(done.saved, new)
    assert answers.answer.eq("not answered").to_list() == [True] + 59 * [False]
    assert "'heavy'" in answers.remark[0] and "'east' was never seen" in answers.remark[1]
    assert "NORTH" not in answers.remark[2] and "1  not answered" in summary
    assert (
        "the column 'weight': its median" in summary
        and "rows are 'no decision', where" in summary
        and "ward" not in summary
    )


def test_chance_is_not_taken_for_movement_and_a_shift_is():
    rng = np.random.default_rng(0)
    then = rng.normal(size=500)
    assert not any(movement(rng.normal(size=n), then, 500) for n in 10 * [3, 30, 3000])
    assert all(movement(np.array(x), then, 500) for x in (rng.normal(1, 1, 100), [50.0], 30 * [np.nan]))


def test_boosting_is_used_where_it_is_better_and_a_far_row_still_gets_no_decision(tmp_path, predict):
    table = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["x", "y"])
    table["state"] = np.where((table.x * 12 // 1) % 2, "odd", "even")  # more stripes than a small mixture has
    done = study(table.assign(text=250 * ["a", None]), tmp_path, max_error=0.2)
    assert done.methods.used.to_dict() == {"mixtures": False, "boosting": True}
    assert list(done.final.feature_names_in_) == ["x", "y", "text"]
    assert done.methods.loss["boosting"] < done.methods.loss["mixtures"]
    answers, _ = predict(done.saved, pd.DataFrame({"x": [0.12, 0.21, 500], "y": 0.5, "text": "a"}))
    assert list(answers.answer) == ["odd", "even", "no decision"]
    assert ["far from every class" in remark for remark in answers.remark] == [False, False, True]


def test_boosting_learns_from_a_column_of_200_levels():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 200, 3000)
    X = pd.DataFrame({"product": pd.Categorical(level.astype(str)), "age": rng.normal(size=3000)})
    y = (level % 2) ^ (rng.random(3000) < 0.05)
    model = Boosting(mixlib.MixtureClassifier(criterion="likelihood"), 0).fit(X[:2000], y[:2000])
    assert np.mean(model.predict_proba(X[2000:]).argmax(axis=1) != y[2000:]) < 0.12


def test_a_model_saved_from_python_answers_too(tmp_path, predict):
    table = patients(200, 0).drop(columns="ref")
    model = mixlib.ConstrainedClassifier(max_error=0.2, random_state=0)
    mixlib.save(model.fit(table.drop(columns="state"), table.state == "well"), tmp_path / "m.mixlib")
    answers, summary = predict(tmp_path / "m.mixlib", table)
    np.testing.assert_equal(answers[["may be False", "may be True"]].to_numpy(bool), model.predict_set(table))
    assert "moved" not in summary and "moved" in predict(tmp_path / "m.mixlib", table.assign(weight=7e4))[1]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_any_type_of_column_is_read_as_the_model_saw_it(tmp_path, suffix):
    rng = np.random.default_rng(0)
    signs = rng.random((5, 300)) < 0.5
    columns = {
        "smokes": signs[0],
        "code": np.where(signs[1], "01", "02"),
        "band": pd.cut(signs[2] + 0.5, [0, 1, 2]),
        "country": np.where(signs[3], "NA", "ZA"),
        "dose": [f"{x:.3f} mg" for x in rng.normal(5 + signs[4], 0.2)],
        "ticket": rng.integers(10**6, 10**7, 300),
    }
    X, path = pd.DataFrame(columns), tmp_path / f"new{suffix}"
    model = mixlib.ConstrainedClassifier(max_error=None, random_state=0).fit(X, signs.sum(axis=0) > 2)
    (X.to_csv if suffix == ".csv" else X.to_excel)(path, index=False)
    answers, _ = answer_rows(model, Table(path, list(X)))
    np.testing.assert_allclose(answers["probability of True"], model.predict_proba(X)[:, 1], atol=1e-4)
    assert list(answers.ticket) == list(X.ticket.astype(str)) and "code" not in answers
    X.assign(code="other").to_csv(tmp_path / "new.csv", index=False)
    answers, _ = answer_rows(model, Table(tmp_path / "new.csv", list(X)))
    assert set(answers.answer) == {"not answered"} and answers.remark.str.contains("such as '01'").all()


def test_held_out_subjects_may_have_levels_of_their_own(tmp_path):
    table = patients(240, 0).assign(ref=np.arange(240) % 8, clinic=30 * list("abcdefgh"))
    task = task_for(table, tmp_path, group="ref", max_error=None)
    model, _ = mixtures_or_boosting(task)
    assert set(task.test.X.clinic).isdisjoint(task.train.X.clinic)
    assert model.report(*task.test).value["error"] < 0.2


def test_subjects_and_copies_stay_on_one_side(tmp_path):
    table = patients(600, 0).assign(ref=np.arange(600) // 4)
    assert task_for(table, tmp_path).table.repeating == ["ref"]
    task = task_for(table, tmp_path, group="ref")
    assert set(table.ref[task.test.y.index - 2]).isdisjoint(table.ref[task.train.y.index - 2])
    assert task.test.y.value_counts().to_dict() == {"well": 136, ILL: 12} and "ref" not in task.rows.X
    task = task_for(pd.concat(2 * [patients(200, 0).drop(columns="ref")]), tmp_path)
    assert task.test.X.join(task.test.y).merge(task.train.X.join(task.train.y)).empty


def test_mistakes_in_the_parameters_and_both_files_come_in_one_message(tmp_path):
    mistakes = {"max_error": 5, "error_cost": {"sick": 2}, "group": "ward", "unlabelled_path": "absent.csv"}
    with pytest.raises(Faults, match="There are 4 things") as caught:
        task_for(patients(100, 0), tmp_path, **mistakes)
    for part in "max_error must be a share", "error_cost names 'sick'", "which group names", "absent.csv":
        assert part in str(caught.value)
    with pytest.raises(Faults, match="Too few subjects: error in class .* They support a limit of"):
        task_for(patients(100, 0), tmp_path, max_class_error=0.02)


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a git checkout")
def test_a_checkout_that_turns_line_ends_leaves_the_data_whole(tmp_path):
    files = [path.relative_to(ROOT).as_posix() for path in (ROOT / "data").glob("*.*")] + ["data/SHA256SUMS"]
    checkout = ["git", "-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path}/", *files]
    subprocess.run(checkout, cwd=ROOT, check=True)
    assert all((tmp_path / file).read_bytes() == (ROOT / file).read_bytes() for file in files)
