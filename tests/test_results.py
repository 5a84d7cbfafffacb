"""The verdict rule, and the calls by which notebooks keep their results."""

import json

import numpy as np
import pandas as pd
import pytest

from mixlib.datasets import ROOT
from mixlib.workbook import (
    compare,
    compared,
    read_claims,
    read_scoreboard,
    record_claim,
    save_table,
    stored,
)
from mixlib.workbook.running import results, run, scoreboard


@pytest.fixture(autouse=True)
def staging(tmp_path, monkeypatch):
    """As within `mixlib reproduce chen`, with reference results of its own."""
    monkeypatch.setattr(scoreboard, "_scores", {})
    monkeypatch.setattr(results, "_claims", {})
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
        ("jrad", "table-1", "gmm/50/error", [0.038, 0.130], [0.037, 0.131, np.nan]),  # 0.084 ± 2 x 0.023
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
    assert list(compared().verdict) == ["agrees", "differs", "by construction"]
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
    assert list(table.loc["Loss", "Parzen 100"]) == ["0.212 ± 0.028", "0.200 ± 0.010", "agrees"]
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
    assert read_scoreboard().to_numpy().tolist() == [["chen", "table-3", "0", 4, 4, "agrees"]]


def test_nothing_is_written_outside_a_run(tmp_path, monkeypatch):
    monkeypatch.delenv(run.VARIABLE)
    monkeypatch.chdir(tmp_path)
    compare("chen", "table-3", {0: 4})
    stored("study", lambda: pd.DataFrame({"a": [1]}), True)
    assert not list(tmp_path.rglob("*.*"))
