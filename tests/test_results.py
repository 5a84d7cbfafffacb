"""The verdict rule, and the calls by which notebooks keep their results."""

import json

import numpy as np
import pandas as pd
import pytest

from mixlib.datasets import ROOT
from mixlib.workbook import (
    check_parameters,
    compare,
    compared,
    forget_results,
    read_claims,
    read_scoreboard,
    record_claim,
    save_table,
    stored,
    verdict,
)
from mixlib.workbook.running import results, run
from mixlib.workbook.running.parameters import FLAG, list_of, number, one_of, whole


@pytest.fixture(autouse=True)
def staging(tmp_path, monkeypatch):
    """As within `mixlib reproduce chen`, with reference results of its own."""
    forget_results()
    monkeypatch.setattr(run, "REFERENCE", tmp_path / "reference")
    monkeypatch.setattr(results, "notebooks", lambda: ["chen", "jrad"])
    (tmp_path / "staging").mkdir()
    current = run.NotebookRun("chen", {"seed": 3}, str(tmp_path / "staging"), str(tmp_path / "out"))
    monkeypatch.setenv(run.VARIABLE, current.environment()[run.VARIABLE])
    return tmp_path / "staging"


@pytest.mark.parametrize(
    "paper, item, cell, agreeing, differing",
    [
        ("chen", "table-3", 1, [8], [7, 9]),
        ("chen", "table-4", "mmp/test", [0.53, 0.85], [0.52, 0.86]),  # 0.69 ± 2 x 0.0828
        ("chen", "table-5", "em/train", [0.75, 0.89], [0.74, 0.90]),  # 0.82 ± 2 x 0.0368
        ("jrad", "table-1", "gmm/50/error", [0.074, 0.094], [0.073, 0.095, np.nan]),  # ± 2 x 0.00514
    ],
)
def test_a_verdict_turns_at_the_edge_of_its_rule(paper, item, cell, agreeing, differing):
    for value in agreeing + differing:
        compare(paper, item, {cell: value})
        assert list(compared().verdict) == ["agrees" if value in agreeing else "differs"]


def test_a_reduction_is_judged_by_our_interval_and_theory_is_by_construction():
    values = {"autoclass": 0.0, "mmp-vs-em": 19.2}
    compare("chen", "introduction", values, intervals={"autoclass": (-8, 8), "mmp-vs-em": (19.3, 30)})
    compare("jrad", "table-2", {"theory/loss": 0.229})
    assert list(compared().verdict) == ["inconclusive", "differs", "by construction"]
    compare("chen", "introduction", {"autoclass": 11.4}, intervals={"autoclass": (3.56, 19.24)})
    assert compared().loc[0, ["verdict", "standard_errors"]].tolist() == ["agrees", 1.0]
    with pytest.raises(ValueError, match="bootstrap interval"):
        compare("chen", "introduction", values)


def test_a_mistyped_cell_or_item_is_refused():
    with pytest.raises(ValueError, match="no cell 'mmp/rt'"):
        compare("chen", "table-4", {"mmp/rt": 1})
    with pytest.raises(ValueError, match="no chen table-6"):
        compare("chen", "table-6", {})


def test_the_published_numbers_keep_the_papers_own_identities():
    published = pd.read_csv(ROOT / "data" / "published.csv").set_index(["item", "cell"]).published
    assert published.index.is_unique and len(published) == 10 + 8 + 9 + 3 + 2 * 28
    four, five = published["table-4"], published["table-5"]
    for method in "em", "mce", "mmp":
        gain = 100 * (1 - four[f"{method}/test"] / five[f"{method}/test"])
        assert gain == pytest.approx(five[f"{method}/rt_ac"], abs=0.01)
    for method in "em", "mce":
        gains = [100 * (1 - table["mmp/test"] / table[f"{method}/test"]) for table in (four, five)]
        assert gains[0] == pytest.approx(four[f"{method}/rt"], abs=0.01)
        assert np.mean(gains) == pytest.approx(published["introduction", f"mmp-vs-{method}"], abs=0.01)


def test_a_table_has_the_papers_layout(staging):
    table = compare("jrad", "table-1", {"parzen/100/loss": 0.2}, spreads={"parzen/100/loss": 0.01})
    assert table.shape == (12, 7)
    assert list(table.loc["Loss", "Parzen 100"]) == ["0.212 ± 0.028", "0.200 ± 0.010", "agrees (-1.8 SE)"]
    assert "| Loss | ours |  |  |  |  | 0.200 ± 0.010 |  |  |" in (staging / "chen/table-1.md").read_text(
        "utf-8"
    )


def test_text_in_a_saved_table_stays_text(staging):
    frame = pd.DataFrame({"label": ["=1+1", "<b>|"], "n": [1, 2], "x": [-0.26, np.nan]})
    assert "&lt;b&gt;" in save_table(frame, "t", {"x": 1})._repr_html_()
    assert (staging / "chen/t.csv").read_text() == "label,n,x\n'=1+1,1,-0.3\n<b>|,2,\n"
    assert (staging / "chen/t.md").read_text().endswith("| \\<b>\\| | 2 |  |\n")


def test_a_stored_table_comes_back_exactly_and_labelled(staging, capsys):
    frame = pd.DataFrame({"a": ["4", "9"], "b": [1, 2], "c": [1 / 3, np.nan]}).set_index(["a", "b"])
    with pytest.raises(FileNotFoundError, match="full"):
        stored("study", None, False)
    pd.testing.assert_frame_equal(stored("study", lambda: frame, True), frame, check_exact=True)
    assert capsys.readouterr().out == ""
    pd.testing.assert_frame_equal(stored("study", None, False), frame, check_exact=True)
    assert capsys.readouterr().out.startswith("Stored table")
    assert json.loads((staging / "stored/study.json").read_text())["provenance"]["parameters"] == {"seed": 3}


def test_the_index_reads_this_run_and_else_the_reference(tmp_path):
    for name in "chen", "jrad":
        (tmp_path / "reference" / name).mkdir(parents=True)
        (tmp_path / "reference" / name / "verdicts.csv").write_text("claim,verdict,evidence\nA,old,\n")
    record_claim("A", "new")
    compare("chen", "table-3", {0: 4})
    assert read_claims().to_numpy().tolist() == [["chen", "A", "new", ""], ["jrad", "A", "old", ""]]
    assert read_scoreboard().iloc[:, :6].to_numpy().tolist() == [["chen", "table-3", "0", 4, 4, "agrees"]]


def test_nothing_is_written_outside_a_run(tmp_path, monkeypatch):
    monkeypatch.delenv(run.VARIABLE)
    monkeypatch.chdir(tmp_path)
    compare("chen", "table-3", {0: 4})
    stored("study", lambda: pd.DataFrame({"a": [1]}), True)
    assert not list(tmp_path.rglob("*.*"))


def test_swapping_the_gmm_and_parzen_columns_shows():
    cells = pd.read_csv(ROOT / "data" / "published.csv").query("rule == 'toy cell'")
    swapped = cells["cell"].str.replace("gmm", "#").str.replace("parzen", "gmm").str.replace("#", "parzen")
    for names in cells["cell"], swapped:
        for item, rows in cells.set_axis(names).groupby("item"):
            compare("jrad", item, rows["published"], spreads=rows["sd"])
        assert (compared().verdict == "agrees").all() == (names is not swapped)
    # The paper's two estimators differ little in indistinctness, but in every error and loss.
    assert set(compared().query("cell.str.contains('error|loss')").verdict) == {"differs"}
    assert (compared().verdict == "agrees").sum() <= 12


def test_a_size_that_some_seeds_reach_is_inconclusive():
    compare("chen", "table-3", {0: 6, 1: 6}, intervals={0: (4, 7), 1: (4, 7)}, spreads={0: 1.0})
    assert list(compared().verdict) == ["inconclusive", "differs"]
    assert compared().standard_errors[0] == 2


def test_a_claim_needs_its_whole_interval():
    gaps = [{"low": low, "high": low + 1} for low in (-1.1, -1, 0, 0.1)]
    assert list(map(verdict, gaps)) == ["holds", "inconclusive", "inconclusive", "the opposite holds"]


def test_nothing_is_judged_off_the_papers_settings():
    compare("chen", "table-4", {"em/test": 0.85})
    table = compare("chen", "table-4", {"em/test": 0.85, "em/rt": 3}, as_published=False)
    assert set(table.index.get_level_values(1)) == {"ours"}
    assert compared().empty and read_scoreboard().empty


def test_a_rerun_has_only_its_own_results():
    compare("jrad", "table-1", {"gmm/50/error": 0.08})
    record_claim("A", "holds")
    forget_results()
    compare("jrad", "table-2", {"gmm/50/error": 0.11})
    record_claim("B", "holds")
    assert list(compared()["item"]) == ["table-2"] and list(read_claims().claim) == ["B"]


def test_a_caption_is_shown_and_written(staging, monkeypatch):
    shown = []
    monkeypatch.setattr(results, "display", shown.append)
    compare("chen", "table-3", {0: 4}, caption="**Table 3.** Sizes.")
    assert [output.data for output in shown] == ["**Table 3.** Sizes."]
    assert (staging / "chen/table-3.md").read_text().startswith("**Table 3.** Sizes.\n\n| ")


@pytest.mark.parametrize(
    "part, stale",
    [
        ({"error": {"b": 0.205}, "missed": {"b": "3 4"}}, False),
        ({"error": {"b": 0.22}}, True),
        ({"error": {"b": np.nan}}, True),
        ({"missed": {"b": "3 5"}}, True),
        ({"error": {"c": 0.2}}, True),
        ({"loss": {"b": 0.2}}, True),
    ],
)
def test_a_stale_table_says_so(part, stale, capsys):
    stored("study", lambda: pd.DataFrame({"error": [0.1, 0.2], "missed": ["1", "3 4"]}, ["a", "b"]), True)
    stored("study", None, False, part=lambda: pd.DataFrame(part), tolerance=0.01)
    output = capsys.readouterr().out
    assert ("STALE" in output, "they match" in output) == (stale, not stale)


@pytest.mark.parametrize(("loss", "stale"), [(2.0001, False), (2.01, True), (np.nan, True)])
def test_a_table_is_stale_if_an_arm_changes_on_a_small_scale(loss, stale, capsys):
    def small(loss):
        return lambda: pd.DataFrame({"loss": [1.0, loss]}, ["a", "b"])

    stored("study", lambda: pd.DataFrame({"error": [0.1, 0.2]}), True, small=small(2.0))
    stored("study", None, False, small=small(loss))
    output = capsys.readouterr().out
    assert ("STALE" in output, "its 2 arms" in output) == (stale, not stale)


def test_an_outdated_table_in_the_folder_gives_way_to_the_reference(staging, tmp_path):
    new = pd.DataFrame({"error": [0.1, 0.2]})
    stored("study", lambda: new, True)
    staging.rename(tmp_path / "reference")
    staging.mkdir()
    stored("study", lambda: pd.DataFrame({"mistakes": [3]}), True)
    pd.testing.assert_frame_equal(stored("study", None, False, part=lambda: new[:1]), new)


@pytest.mark.parametrize(
    "kind, good, bad",
    [
        (whole(1, 9), [1, np.int64(9)], [0, 10, 2.0, True, "3", None, [1]]),
        (number(0), [0, 0.5], [-1, np.nan, np.inf, "0.1", False]),
        (number(0, 1) | one_of(None), [None, 1], [2, "None"]),
        (FLAG, [True, False], [1, "False"]),
        (list_of(whole(), distinct=True), [[1, 2], (3,)], [[], [1, 1], [1.5], 3, "12", [[1]]]),
        (list_of(whole(), length=2), [[1, 1]], [[1], [1, 2, 3]]),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(kind, good, bad):
    for value in good:
        check_parameters({"size": value}, size=kind)
    for value in bad:
        with pytest.raises(ValueError, match="The parameter size must be"):
            check_parameters({"size": value}, size=kind)
