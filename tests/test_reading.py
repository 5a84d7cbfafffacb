"""The user's own table: each way of saving it gives the same numbers, or a message with the cause."""

import csv
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mixlib.workbook.answers import answer_table, write_answers
from mixlib.workbook.reading import Table
from mixlib.workbook.running import run

CLEAN = "kind,length,mass\n007,1.5,1200\n7,-2.25,3\n007,3,4.125\n7,0.5,1e-3\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, ignore=(), decimal="", encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        table = Table(tmp_path / "t.csv", ["kind"], encoding)
        return table.measurements("kind", ignore, decimal), table.labels("kind")

    return read


@pytest.mark.parametrize(
    "text, options",
    [
        (CLEAN, {}),
        (EUROPEAN, {}),
        (EUROPEAN.replace("1200", "1.200").replace("-2", "−2"), {}),
        (EUROPEAN.replace("1200", "1\u202f200,0"), {}),
        (CLEAN.replace("1200", '"1,200"'), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , ").replace("kind", "Kind"), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", ",,\n\n,,,,\n"), {}),
        ("My survey, 2024\nLabel column;kind\nkind;;\n\n" + EUROPEAN, {}),
        ("sep=;\n" + EUROPEAN, {}),
        (CLEAN.replace("\n", ",note\n"), {"ignore": ["Note"]}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_each_way_of_saving_gives_the_same_table(read, text, options):
    X, y = read(text, **options)
    assert X.to_dict("list") == {"length": [1.5, -2.25, 3, 0.5], "mass": [1200, 3, 4.125, 0.001]}
    assert list(y) == ["007", "7", "007", "7"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "no column 'kind'"),
        (CLEAN.replace("kind", "class"), "no column 'kind'.*'class', 'length', 'mass'"),
        ("kind,x\n", "no rows"),
        (CLEAN.replace("mass", "length"), "two columns are named 'length'"),
        (CLEAN.replace("-2.25", ""), "line 3 has '' for 'length': a missing value"),
        ("Title\n\n" + CLEAN.replace("-2.25", "NA"), "line 5 has 'NA' for 'length': a missing value"),
        (CLEAN.replace("-2.25", "2 cm"), "line 3 has '2 cm' for 'length', which is not a plain number"),
        (CLEAN.replace("-2.25", '"2,25"'), "line 3 .* decimal mark"),
        (CLEAN.replace("-2.25", "2,25"), "line 3 has 4 cells"),
        (CLEAN.replace("-2.25", '"2.25'), "line 3 .* quote"),
        (CLEAN + 2 * "Rose,1,2\nrose,1,2\n", "line 7 has 'rose' for 'kind', and an earlier one has 'Rose'"),
        (CLEAN + ",1,2\n", "line 6 has no 'kind'"),
        (CLEAN + "Total,1,2\n", "line 6 is the only row whose 'kind' is 'Total'"),
        (CLEAN.replace("\n", ",note\n"), r"ignore = \['note'\]"),
        (",kind,x\n1,a,.5\n2,a,.5\n3,b,.5\n4,b,.5\n", r"ignore = \['column 1'\]"),
        ("PatientID,kind,x\n71,a,.5\n12,a,.5\n33,b,.5\n4,b,.5\n", r"ignore = \['PatientID'\]"),
        (CLEAN.replace("7", "é").encode("cp1252"), "not utf-8 text"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(ValueError, match=f"t.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    "text", ["kind;x\na;1.234\na;12\n", "kind;x\na;1,234\na;12\n", 'kind,x\na,"1,234"\na,1\n']
)
def test_a_number_with_two_readings_is_never_guessed(read, text):
    with pytest.raises(ValueError, match="line 2 .* Set decimal"):
        read(text)
    assert {read(text, decimal=mark)[0].x.iloc[0] for mark in ".,"} == {1.234, 1234}


def test_a_quote_that_only_another_delimiter_leaves_open(read):
    X, _ = read('kind,note,x\na,"red, tall;",0.5\n' + "a,a plain note,0.25\n" * 7000, ignore=["note"])
    assert X.x.tolist() == [0.5] + [0.25] * 7000


def test_an_accent_is_one_label_in_either_encoding(read):
    assert read("kind,x\n\u00e9,.5\ne\u0301,.5\n")[1].tolist() == ["\u00e9"] * 2


def test_a_second_files_columns_are_matched_by_name(tmp_path):
    (tmp_path / "new.csv").write_text("New rows\nMASS;name;length\n2,5;=A1;1\n")
    table = Table(tmp_path / "new.csv", ["length", "mass"])
    assert table.numbers(["length", "mass"]).to_numpy().tolist() == [[1, 2.5]]
    assert table.others(["length", "mass"]).to_dict("list") == {"name": ["=A1"]}
    with pytest.raises(ValueError, match="no column 'age'"):
        Table(tmp_path / "new.csv", ["length", "age"])


def test_columns_that_differ_only_in_case_stay_apart(read, tmp_path):
    assert read("kind,axis,Axis\na,1.5,2\na,1.5,2\n")[0].iloc[0].to_dict() == {"axis": 1.5, "Axis": 2}
    (tmp_path / "new.csv").write_text("axis\n1\n")
    with pytest.raises(ValueError, match="no column 'Axis'"):
        Table(tmp_path / "new.csv", ["axis", "Axis"]).numbers(["axis", "Axis"])


def test_answers_keep_the_labels_and_nothing_runs_in_a_spreadsheet(tmp_path):
    sets = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1], [1, 1, 1]], bool)
    model = SimpleNamespace(classes_=np.array(["-1", "=1+1", "é, b"]), predict_set=lambda X: sets)
    beside = pd.DataFrame({"@id": ["007", "-2+A1", "+A1", ""]}, index=[5, 6, 7, 9])
    path = write_answers(answer_table(model, beside, beside), tmp_path / "new.csv")
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines())) == [
        ["row", "'@id", "answer", "may be -1", "may be =1+1", "may be é, b"],
        ["1", "007", "-1", "1", "0", "0"],
        ["2", "'-2+A1", "'=1+1", "0", "1", "0"],
        ["3", "'+A1", "'=1+1 or é, b", "0", "1", "1"],
        ["4", "", "no decision", "1", "1", "1"],
    ]


def test_answers_overwrite_nothing_and_stay_out_of_the_reference_results(tmp_path, monkeypatch):
    def write(answer, out):
        current = run.NotebookRun("your-data", {}, "", str(out))
        monkeypatch.setenv(run.VARIABLE, current.environment()[run.VARIABLE])
        path = write_answers(pd.DataFrame({"answer": [answer]}), tmp_path / "new.csv")
        return path.relative_to(tmp_path).as_posix()

    assert write("a", run.REFERENCE) == "new-answers.csv"
    names = [write(answer, tmp_path / "out") for answer in "aba"]
    assert names == [f"out/your-data/new-answers{copy}.csv" for copy in ("", "-2", "")]
