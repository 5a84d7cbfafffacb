"""The user's own table: each way of saving it gives the same numbers, or a message with the cause."""

import csv
import gzip
import io
import lzma
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from mixlib import ConstrainedClassifier, checks
from mixlib.workbook.running import run
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.table.answers import answer_rows, write_answers
from mixlib.workbook.table.labelled import LabelledTable
from mixlib.workbook.table.new_rows import read_new_rows
from mixlib.workbook.table.reading import Table

CLEAN = "kind,length,mass\n007,1.5,1200\n7,-2.25,3\n007,3,4.125\n7,0.5,1e-3\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(text, ignore=(), decimal="", encoding="utf-8", keep=(), name="t.csv"):
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        table = read.table = LabelledTable(tmp_path / name, "kind", encoding, decimal)
        X, read.schema = table.measurements(ignore, keep)
        table.check()
        return X, table.y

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
        (gzip.compress(EUROPEAN.encode()), {"name": "t.csv.gz"}),
        (lzma.compress(CLEAN.encode()), {"name": "T.CSV.XZ"}),
        (zipped(**{"t.csv": CLEAN, "__MACOSX/._t.csv": "\0", ".DS_Store": "\0"}), {"name": "t.zip"}),
        (CLEAN.replace("\n", ",\n").replace("mass,", "mass"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("length,kind,mass\n1.5,007,1200\n-2.25,7,3\n3,007,4.125\n.5,7,1e-3\nSource: our survey\n", {}),
        (CLEAN + "Total,2.75,1207.126\n", {}),
        (CLEAN + "".join(f"{label},1,2\n" for label in ["", "NA", "NA", "#N/A", "?"]), {}),
        (
            CLEAN.replace("\n007,3", "\n007,$3")
            .replace(",1.5", ",$1.5")
            .replace(",-", ",-$")
            .replace(",0.5", ",$0.5"),
            {},
        ),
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
        (
            "Title\n\n" + CLEAN.replace("-2.25", "2 cm"),
            "'length' holds numbers, but 1 cell .*'2 cm' in line 5",
        ),
        (CLEAN + "7,1\n", r"fewer cells than the header has in 1 row \(line 6\)"),
        (CLEAN + "7,1,5,\n", r"fewer cells than the header has in 1 row \(line 6\)"),
        ("x,kind\n1,0.5,a\n2,1.5,b\n", "in 2 rows .* Give every column a name"),
        ('note,kind\n",a\nok,b\n",b\nok,a\n', "Line 2 has a stray quote.* down to line 4"),
        (CLEAN.replace("-2.25", '"2"5'), "Line 3 has a stray quote"),
        (CLEAN.replace("-2.25", "1e999"), "'1e999' in line 3"),
        (CLEAN + "7,1,2\n7,2,25,3\n", r"fewer cells than the header has in 1 row \(line 7\)"),
        (CLEAN.replace("-2.25", '"2.25'), "can't be read. Line 3 has a stray quote"),
        pytest.param(
            CLEAN + '7,"1,2\n' + "7,1,2\n" * 30_000, "Line 6 has a stray quote", id="long open quote"
        ),
        (CLEAN + 2 * "Rose,1,2\nrose,1,2\n", "'Rose' in line 6, 'rose' in line 7"),
        (CLEAN + 2 * '7",1,2\n', "one label in 2 spellings"),
        (CLEAN.replace("007", "7"), "'kind' has 1 value in 4 rows"),
        ("kind,id\na,1\na,2\nb,3\nb,5\n", "no columns to learn from. 'id' is left out"),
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
    text += 2 * f"b{text[4]}5\n"
    with pytest.raises(ValueError, match="line 2. Set decimal"):
        read(text)
    assert {read(text, decimal=mark)[0].x.iloc[0] for mark in ".,"} == {1.234, 1234}


@pytest.mark.parametrize("row", ["{},{}.5,3", "{},{}.5"], ids=["full rows", "short rows"])
def test_a_clean_file_of_any_length_is_read(tmp_path, row):
    for length in range(1, 101):
        lines = ["kind,length,mass", *(row.format("ab"[i % 2], i) for i in range(length))]
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
        cells = Table(tmp_path / "t.csv", ["kind"]).cells
        assert cells["length"].tolist() == [f"{i}.5" for i in range(length)]


def test_a_quoted_cell_may_span_lines(tmp_path):
    (tmp_path / "t.csv").write_text('kind,note\n"a","two\nlines"\nb,"x, y"')
    assert Table(tmp_path / "t.csv", ["kind"]).cells.to_numpy().tolist() == [
        ["a", "two\nlines"],
        ["b", "x, y"],
    ]


def test_a_quote_that_only_another_delimiter_leaves_open(read):
    X, _ = read('kind,note,x\na,"red, tall;",0.5\n' + "a,a note,0.25\nb,,0.25\n" * 3500, ignore=["note"])
    assert X.x.tolist() == [0.5] + [0.25] * 7000


def test_an_accent_is_one_label_in_either_encoding(read):
    assert read("kind,x\n\u00e9,.5\ne\u0301,.5\nb,1\nb,2\n")[1].tolist() == ["\u00e9", "\u00e9", "b", "b"]


def test_an_excel_file_is_read_from_the_sheet_that_has_the_label(read, tmp_path):
    rows = {
        "kind": ["007", "007", 7, 7],
        "x": [1.234, None, 2, 1e-7],
        "when": pd.date_range("2024", periods=4),
    }
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About this survey": ["Made in May"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame(rows).to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    X, y = read(None, name="t.xlsx", decimal=",")
    np.testing.assert_equal(X.to_numpy(), [[1.234], [np.nan], [2], [1e-7]])
    assert y.to_dict() == {4: "007", 5: "007", 6: "7", 7: "7"}
    assert read.table.left_out == {"when": "it holds dates or times"} and "'Data'" in read.table.notes[0]


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv.gz", "t.zip"])
def test_a_file_that_is_not_what_its_name_says_is_not_blamed_on_the_encoding(read, name):
    with pytest.raises(Faults, match=f"{name}: it can't be read"):
        read(CLEAN, name=name)


def test_a_workbook_is_read_as_it_looks(read, tmp_path):
    rows = pd.DataFrame({"kind": list("aabb"), "x": ["3.750", "18,7", 2.125, 4]})
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        rows[:3].to_excel(book, sheet_name="Old", index=False)
        rows.to_excel(book, sheet_name="Data", index=False)
        book.book["Old"].sheet_state, book.book.active = "hidden", 1
        book.book["Data"].merge_cells("A2:A3")
    X, y = read(None, name="t.xlsx")
    assert list(X.x) == [3750, 18.7, 2.125, 4] and list(y) == list("aabb")


def test_columns_may_be_named_by_numbers_and_the_label_by_a_class(read):
    X, y = read("400,410,kind\n" + 2 * "1e-6,2e-6,kind\n3e-6,4e-6,other\n")
    assert list(X) == ["400", "410"] and list(y) == 2 * ["kind", "other"]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.zip", "t.xlsx"])
def test_a_file_is_as_large_as_what_it_unpacks_to(read, monkeypatch, name):
    monkeypatch.setattr(checks, "MAX_BYTES", 30 << 20)
    text = CLEAN.encode() * 20_000
    with pytest.raises(Faults, match="over the limit of 1 MiB"):
        read({"t.csv": text, "t.csv.gz": gzip.compress(text)}.get(name) or zipped(t=text), name=name)


def test_text_and_missing_cells_are_read_as_they_are(read):
    X, y = read(
        "kind,x,garage,doors\n1,NA,None,2\n1.0,-,Small,2\n" + 4 * "-,1.5,?,more\n-,2,Small,4\n1,,,4\n"
    )
    assert set(y) == {"1", "-"}
    assert X[:4].astype(object).fillna("missing").to_dict("list") == {
        "x": ["missing", "missing", 1.5, 2],
        "garage": ["None", "Small", "missing", "Small"],
        "doors": ["2", "2", "more", "4"],
    }


def test_a_unit_that_a_column_shares_is_dropped_and_another_is_a_fault(read):
    text = "kind,x,sex\na,1.5 mm,male\na,2mm,male\nb,3.5 mm,MALE\nb,4 mm,Aa\nb,5 mm,AA\n"
    assert read(text)[0].to_dict("list") == {"x": [1.5, 2, 3.5, 4, 5], "sex": [*3 * ["male"], "Aa", "AA"]}
    with pytest.raises(Faults, match="'4 cm' in line 5"):
        read(text.replace("4 mm", "4 cm"))


def test_five_faults_come_in_one_message(read):
    text = "kind,x,y,y\n" + "".join(f"{'ab'[i % 2]},{i}.5,1,1\n" for i in range(40))
    with pytest.raises(Faults, match="There are 5 things") as caught:
        read(text + "A,1,1,1\na,oops,1,1\na,2 cm,1,1\na,1,1,1,1\n", ignore=["z"])
    for part in (
        "named 'y'",
        "'A' in line 42",
        "2 cells",
        "'oops' in line 43",
        "(line 45)",
        "'z', which ignore",
    ):
        assert part in str(caught.value)


def columns_of_300_rows():
    """By name: values in a table sorted by class, and whether they give a row's place away."""
    rng, row = np.random.default_rng(0), np.arange(300)
    shuffled = lambda values: np.concatenate([rng.permutation(half) for half in np.split(values, 2)])  # noqa: E731
    return {
        "a gap": (row + (row > 99), True),
        "many gaps": (np.sort(rng.choice(10**5, 300, replace=False)), True),
        "a repeat": (np.where(row == 9, 8, row), True),
        "an empty cell": (np.where(row == 9, np.nan, row), True),
        "falling": (-3 * row, True),
        "restarting": (row % 150, True),
        "shuffled in each class": (shuffled(row + 1000 * (row >= 150) + row // 9), True),
        "seconds": (1.7e9 + rng.exponential(60, 300).cumsum(), True),
        "seconds, a little out of order": (60 * (row + rng.normal(0, 2, 300)), True),
        "seconds, by class": (np.roll(rng.exponential(60, 300).cumsum(), 150), True),
        "subjects in order": (row // 5, True),
        "subjects in runs": (rng.choice(9999, 30, replace=False).repeat(10), True),
        "subjects shuffled": (shuffled(row // 5), False),
        "codes": ([f"P{i}" for i in shuffled(row // 10)], False),
        "notes": (["".join(rng.choice(list("abcdef"), 6)) for _ in row], True),
        "PatientID": (row // 50, True),
        "age": (rng.integers(18, 90, 300), False),
        "income": (rng.lognormal(10, 0.5, 300).round(), False),
        "price": (rng.integers(10**6, 10**7, 300), False),
        "count": (rng.poisson(20 + 30 * (row >= 150)), False),
        "body mass index": (rng.normal(25, 4, 300).round(), False),
        "year": (2007 + row // 100, False),
        "month": (row % 12, False),
        "hour": (row % 24, False),
        "diagnosis": ([f"E{i}" for i in rng.integers(0, 100, 300)], False),
        "length that settles the class": (rng.random(300) + (row >= 150), False),
        "length, sorted in each class": (np.sort(rng.random((2, 150))).ravel(), False),
        "colour": (rng.choice(list("abcdefghijklmnopqrst"), 300), False),
    }


def test_identifiers_are_left_out_and_measurements_are_not(read):
    columns = columns_of_300_rows()
    text = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    text = text.assign(kind=np.repeat(["a", "b"], 150)).to_csv()
    X, _ = read(text)
    assert list(X) == [name for name, (_, is_identifier) in columns.items() if not is_identifier]
    assert set(read.table.left_out) == {"column 1", *columns} - set(X)
    assert {"subjects in order", "subjects shuffled", "codes"} <= set(read.table.repeating)
    assert not {"hour", "diagnosis", "age"} & set(read.table.repeating)
    assert "a gap" not in read.table.repeating and "a gap" in read(text, keep=["A gap"])[0]


@pytest.fixture
def read_new(read, tmp_path):
    def read_new(text):
        (tmp_path / "new.csv").write_text(text)
        return read_new_rows(Table(tmp_path / "new.csv", read.schema.names), read.schema)

    return read_new


def test_a_second_files_columns_are_matched_by_name_and_a_bad_cell_spoils_only_its_row(read, read_new):
    read(CLEAN)
    X, _, remarks = read_new("New rows\nMASS;name;length\n2,5;=A1;1\n3,5;b;1 cm\n;;\n1;d;1;1\n1;d\n\n;e;4\n")
    assert list(X.index) == [3, 9] and list(remarks.index) == [3, 4, 5, 6, 7, 9]
    np.testing.assert_equal(X.to_numpy(), [[1, 2.5], [4, np.nan]])
    assert "'1 cm'" in remarks[4] and "empty" in remarks[5] and "fewer cells" in remarks[6] == remarks[7]
    with pytest.raises(ValueError, match="no column 'length', 'mass'"):
        read_new("age\n1\n")


@pytest.mark.parametrize(
    "trained, new, value",
    [
        ("{}.5 kg", "70 lb", None),
        ("{}.5 kg", "70kg", 70),
        ("{}.5 kg", "70", 70),
        ("{}.5", "70 lb", None),
        ("{}.5%", "0.55", None),
        ("{}.5", "55%", None),
        ("{}.5", "70,25", 70.25),
        ("{}.5", "1,234", None),
        ("{},5", "1,234", 1.234),
        ("{},5", "1.234", None),
    ],
)
def test_one_new_row_is_read_in_the_training_unit_or_not_at_all(read, read_new, trained, new, value):
    read("kind;x\n" + "".join(f"{kind};{trained.format(i)}\n" for i, kind in enumerate("abab")))
    X, _, remarks = read_new(f"name;x\nz;{new}\n")
    assert list(X.x) == ([] if value is None else [value]) and (new in remarks[2]) == (value is None)


def test_columns_that_differ_only_in_case_stay_apart(read, read_new):
    assert list(read("kind,axis,Axis\n" + 2 * "a,1.5,2\nb,1.5,2\n")[0].iloc[0].items()) == [
        ("axis", 1.5),
        ("Axis", 2),
    ]
    with pytest.raises(ValueError, match="no column 'Axis'"):
        read_new("axis\n1\n")


def mutated(text, delimiter, rng):
    """The text with one slip in its structure: two stray quotes, or a mark lost or added."""
    at, slip = rng.integers(len(text)), rng.integers(5)
    if slip == 0:  # two stray quotes, each at the edge of a cell
        edges = [i + side for i, c in enumerate(text) if c in ";\t,\n" for side in (0, 1)]
        a, b = sorted(rng.choice(edges, 2, replace=False))
        return f'{text[:a]}"{text[a:b]}"{text[b:]}'
    if slip == 1:
        at = rng.choice([i for i, c in enumerate(text) if c in ';\t,\n"'])
        return text[:at] + text[at + 1 :]
    return text[:at] + rng.choice(['"', delimiter, "\n", "\r", "\r\n", "\0"]) + text[at:]


def test_a_damaged_file_gives_the_clean_table_or_a_message(read):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(int(os.environ.get("MIXLIB_FUZZ", 100))):
        clean = pd.DataFrame({"length": rng.integers(40, 4000, 30) / 4, "kind": 15 * ["oak", "elm"]})
        clean["mass"] = rng.permutation(30) * 37.0 + 100
        delimiter, quoting = rng.choice(list(",;\t")), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        text = clean.to_csv(index=False, sep=delimiter, quoting=int(quoting), lineterminator="\n")
        content, name = mutated(text, delimiter, rng).encode(), "t.csv"
        if rng.random() < 0.2:
            content, name = bytearray(gzip.compress(text.encode(), mtime=0)), "t.csv.gz"
            content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        try:
            X, y = read(bytes(content), name=name)
        except Faults:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        # A mark inside a name or a label is another name or label. A label with one row is pointed out.
        assert np.array_equal(X, clean[["length", "mass"]]), content
        assert list(y) == list(clean.kind) or "Check the spelling" in str(read.table.notes), content
    assert outcomes == {"read", "refused"}


def test_answers_keep_the_labels_and_nothing_runs_in_a_spreadsheet(tmp_path):
    X, y = pd.DataFrame({"x": np.arange(200) / 2}), np.repeat(["-1", "=1+1, é"], 100)
    model = ConstrainedClassifier(DecisionTreeClassifier(), None, calibration="plug-in").fit(X, y)
    (tmp_path / "new.csv").write_text("@id,x\n007,1\n-2+A1,99\n+A1,\n")
    answers, _ = answer_rows(model, Table(tmp_path / "new.csv", ["x"]))
    path = write_answers(answers, tmp_path / "new.csv")
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert header[:5] == ["row", "'@id", "answer", "may be -1", "may be =1+1, é"]
    assert header[5:] == ["probability of -1", "probability of =1+1, é", "remark"]
    assert rows == [
        ["1", "007", "-1", "1", "0", "1.0", "0.0", ""],
        ["2", "'-2+A1", "'=1+1, é", "0", "1", "0.0", "1.0", ""],
        ["3", "'+A1", "not answered", "", "", "", "", "Every column that the model uses is empty."],
    ]


def test_a_full_disk_leaves_no_part_of_the_answers(tmp_path):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError):
            write_answers(pd.DataFrame({"row": range(1000)}), tmp_path / "new.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


def test_answers_overwrite_nothing_and_stay_out_of_the_reference_results(tmp_path, monkeypatch):
    def write(answer, out):
        current = run.NotebookRun("your-data", {}, "", str(out))
        monkeypatch.setenv(run.VARIABLE, current.environment()[run.VARIABLE])
        path = write_answers(pd.DataFrame({"answer": [answer]}), tmp_path / "new.csv")
        return path.relative_to(tmp_path).as_posix()

    assert write("a", run.REFERENCE) == "new-answers.csv"
    names = [write(answer, tmp_path / "out") for answer in "aba"]
    assert names == [f"out/your-data/new-answers{copy}.csv" for copy in ("", "-2", "")]
