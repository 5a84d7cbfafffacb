"""Reading the user's own table, as people and spreadsheets save it.

The cells are read as text. The header is then found by the names that it must hold, which settles the
delimiter or the sheet, and skips any title. What could be read in two ways is a *fault*. Faults are gathered,
so that one message has them all.
"""

import csv
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixlib.checks import require_memory
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.table.identifiers import MANY_VALUES, identifier_kind

EXCEL = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
DELIMITERS = ",;\t|"
END = "\x1f"  # no text holds this character
HEADER_WITHIN = 100  # rows
SPARE_CELLS = 10  # beyond the widest of the first rows, so that a later row that is too long can be named
BYTES_PER_BYTE = 30  # of memory, for a file held as cells of text
MOST_NAMED = 40  # names in a message, and characters of each
MOST_EXAMPLES = 3  # of one fault
STRAY_WORDS = 0.05  # a larger share of words, in a column of few values, makes it one of categories

MISSING = {"", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
NO_NUMBER = {"none", "missing", "unknown", "n.a.", "-", "--", "–", "—", "."}  # each could name a category
SUMMARY = r"(?i)(grand |sub ?)?totals?:?|sum|mean|average"
DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?|\d\d?:\d\d(:.*)?|\d\d?[- ]\w{3}[- ]\d{2,4}"
UNIT = r"[$€£¥]\s*(?=[-−\d.,])|(?<=\d)\s*(?:[%$€£¥°]|[^\W\d])[^\d\s]*$"  # $5, 5 %, 5mm, 5 °C
SPACES = " \u00a0\u202f'’"  # these group thousands, whichever the decimal mark
EXPONENT = r"([eE][-+]?\d+)?"
NUMBER = {
    mark: rf"[-+−]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}{SPACES}]\d{{3}})+)([{mark}]\d*)?{EXPONENT}"
    for mark, group in (".,", ",.")
}
PLAIN = {mark: str.maketrans(f"−{mark}", "-.", group + SPACES) for mark, group in (".,", ",.")}


class NewRows(NamedTuple):
    """A table to answer. Each part is indexed by line."""

    X: pd.DataFrame  # the model's columns, with NaN in a cell that can't be read
    beside: pd.DataFrame  # the other columns, as written
    unreadable: dict[int, str]  # why a row can't be answered


class Table:
    """A CSV, compressed CSV or Excel file whose header has `names`.

    Attributes
    ----------
    cells : DataFrame
        Its text, indexed by line number as a spreadsheet shows it.
    faults : list of str
        What the methods have found wrong so far. `check` raises them.
    left_out : dict
        Why `measurements` left out each column that it did.
    notes : list of str
        What else the user should know of how it was read.
    """

    def __init__(self, path: str | Path, names: Sequence[str], encoding: str = "utf-8") -> None:
        self.path, self.delimiter = Path(path).expanduser(), ","
        self.is_excel = self.path.suffix.lower() in EXCEL
        self.faults: list[str] = []
        self.notes: list[str] = []
        self.left_out: dict[str, str] = {}
        self.repeating: list[str] = []  # the identifiers that could name subjects
        if not self.path.is_file():
            raise Faults(f"There is no file {self.path.absolute()}.")
        require_memory(BYTES_PER_BYTE * self.path.stat().st_size, f"Reading {self.path.name}")
        try:
            grid = self._sheet(names) if self.is_excel else self._csv(names, encoding)
        except UnicodeError:
            remedy = "Save it as 'CSV UTF-8', or set encoding (cp1252, utf-16)."
            raise Faults(f"{self.path.name}: it is not {encoding} text. {remedy}") from None
        except Exception as error:  # each kind of file and of compression has errors of its own
            raise Faults(f"{self.path.name}: it can't be read. {str(error).strip()}") from error

        grid = grid.fillna("").map(lambda cell: unicodedata.normalize("NFC", cell.strip())).astype(object)
        grid.index = pd.RangeIndex(1, len(grid) + 1, name="line")
        grid = grid[grid.ne("").any(axis=1)]
        start = max(grid.index[:HEADER_WITHIN], key=lambda i: _likeness(grid.loc[i], names), default=0)
        header, rows = list(grid.loc[start]) if start else [], grid.loc[start + 1 :]
        if absent := [name for name in names if name_key(name) not in map(name_key, header)]:
            found = some([name for name in header if name])
            raise Faults(
                f"{self.path.name}: it has no column {some(absent)}. Its header seems to be {found}."
            )
        if rows.empty:
            raise Faults(f"{self.path.name}: it has no rows below its header.")

        # Cells beyond the header are a column with no name if most rows have one. If not, a row has slipped.
        used = grid.loc[start].ne("") | (rows.ne("").mean() > 0.5)
        width = np.flatnonzero(used)[-1] + 1
        self.too_long = rows.iloc[:, width:].ne("").any(axis=1) & (not self.is_excel)
        cells = rows.set_axis([name or f"column {i}" for i, name in enumerate(header, 1)], axis=1)
        cells = cells.iloc[:, :width].loc[:, (used | rows.ne("").any()).to_numpy()[:width]]
        for name in cells.columns[cells.columns.duplicated()].unique():
            self.fault(f"two columns are named {name!r}. Rename one.")
        self.cells = cells.loc[:, ~cells.columns.duplicated()]

    def _sheet(self, names: Sequence[str]) -> pd.DataFrame:
        sheets = pd.read_excel(self.path, None, header=None, dtype=str, na_filter=False, engine="calamine")
        best = max(sheets, key=lambda name: _best_likeness(sheets[name].to_numpy()[:HEADER_WITHIN], names)[0])
        if len(sheets) > 1:
            self.notes.append(f"Of its {len(sheets)} sheets, only {best!r} was read.")
        return sheets[best]

    def _csv(self, names: Sequence[str], encoding: str) -> pd.DataFrame:
        # pandas only unpacks and decodes. Before version 3.1, its parser can overflow as it pads short rows.
        text = pd.read_csv(
            self.path,
            encoding=encoding,
            sep=END,
            names=["line"],
            dtype=str,
            quoting=csv.QUOTE_NONE,
            na_filter=False,
            skip_blank_lines=False,
        )
        lines = list(text["line"] + "\n")
        split = partial(csv.reader, skipinitialspace=True)
        start = {d: list(split(lines[:HEADER_WITHIN], delimiter=d)) for d in DELIMITERS}
        self.delimiter = max(start, key=lambda d: _best_likeness(start[d], names))
        width = max(map(len, start[self.delimiter]), default=0) + SPARE_CELLS
        rows: list[list[str]] = []
        with suppress(csv.Error):  # a cell is enormous
            rows.extend(row[:width] for row in split([*lines, END], delimiter=self.delimiter))
        if rows[-1:] != [[END]]:
            raise ValueError(f"Near line {len(rows)}, a quote is never closed or a cell is too long.")
        return pd.DataFrame(rows[:-1], dtype=object)

    def fault(self, message: str) -> None:
        self.faults.append(f"{self.path.name}: {message}")

    def check(self) -> None:
        """Raise all the faults found so far."""
        if self.faults:
            raise Faults(*self.faults)

    def find(self, name: str, parameter: str = "") -> list[str]:
        """The column of this name, or else the only one that differs just in case or spacing; or a fault."""
        if name in self.cells:
            return [name]
        found = [other for other in self.cells if name_key(other) == name_key(name)]
        if len(found) == 1:
            return found
        named = f", which {parameter} names" if parameter else ""
        self.fault(f"it has no column {name!r}{named}. Its columns are {some(list(self.cells))}.")
        return []

    def labelled(self, label: str) -> pd.DataFrame:
        """The rows that have a label, less any lone row of totals."""
        labels = self.cells[self.find(label)[0]]
        totals = labels.str.fullmatch(SUMMARY) & ~labels.duplicated(keep=False)
        return self.cells[~labels.isin(MISSING) & ~totals & ~self.too_long]

    def labels(self, name: str) -> pd.Series:
        """The labels as written, so that 007 and 7 are two classes. But 1.0 beside 1 is that class."""
        labels = self.labelled(name)[self.find(name)[0]]
        if len(lines := self.cells.index[~self.too_long].difference(labels.index)):
            self.notes.append(f"Left out for want of a class in {name!r}: {_lines(lines)}.")
        whole = labels.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
        labels = whole.where(whole.isin(labels), labels)
        for _, spellings in labels.drop_duplicates().groupby(labels.map(name_key)):
            if len(spellings) > 1:
                self.fault(
                    f"{name!r} has one label in {len(spellings)} spellings: {_examples(spellings)}. "
                    "Use one spelling, or if they are different classes, rename one."
                )
        lone = labels[~labels.duplicated(keep=False)]
        if labels.nunique() < 2 or len(lone) > len(labels) / 2:
            self.fault(
                f"{name!r} has {counted(labels.nunique(), 'value')} in {counted(len(labels), 'row')}. "
                "Set label to a column with two or more classes, and several rows of each."
            )
        elif len(lone):
            self.notes.append(f"Check the spelling of classes that have one row: {_examples(lone)}.")
        return labels.astype(str)

    def subjects(self, label: str, group: str) -> pd.Series | None:
        """The column `group`, for the labelled rows."""
        for name in self.find(group, "group"):
            subjects = self.labelled(label)[name]
            if len(lines := subjects.index[subjects.isin(MISSING)]):
                self.fault(f"the group {name!r} is missing in {_lines(lines)}. Each row needs its subject.")
            return subjects
        return None

    def measurements(
        self, label: str, ignore: Sequence[str] = (), decimal: str = "", keep: Sequence[str] = ()
    ) -> pd.DataFrame:
        """The columns to learn from, as numbers or text, for the labelled rows.

        Identifiers and dates are left out, unless `keep` names them: in a sorted table they leak the label.
        """
        if len(lines := self.cells.index[self.too_long]):
            remedy = f"Put quotes around any cell that holds {self.delimiter!r}."
            self.fault(f"there are more cells than the header has in {_lines(lines)}. {remedy}")
        self.left_out = {found: "ignore names it" for name in ignore for found in self.find(name, "ignore")}
        kept = [found for name in keep for found in self.find(name, "keep")]
        cells = self.labelled(label).drop(columns=[*self.find(label), *self.left_out], errors="ignore")
        X = _as_text(cells)
        numbers, unreadable, ambiguous = self._numbers(cells.loc[:, cells.apply(_holds_numbers)], decimal)
        X[numbers.columns] = numbers
        for name, values in X[~cells.duplicated()].items():
            if name not in kept and (reason := self._unusable(name, values.dropna())):
                self.left_out[name] = reason
        X = X.drop(columns=list(self.left_out), errors="ignore")
        for name in X.columns.difference(numbers.columns, sort=False):
            X[name] = self._one_spelling(X[name])
        for name in numbers.columns.intersection(X.columns):
            if name in ambiguous:
                self.fault(ambiguous[name])
            if len(bad := cells[name][unreadable[name]]):
                self.fault(
                    f"{name!r} holds numbers, but {counted(len(bad), 'cell')} can't be read like the rest: "
                    f"{_examples(bad)}. Correct or empty each, or ignore the column."
                )
        if X.columns.empty and len(X):
            reasons = "".join(f" {name!r} is left out: {why}." for name, why in self.left_out.items())
            self.fault(f"it has no columns to learn from.{reasons}")
        return X

    def _one_spelling(self, column: pd.Series) -> pd.Series:
        """Words that differ only in case or spacing take the commonest spelling. Aa and AA stay apart."""
        words = pd.Series([word for word in column.value_counts().index if len(word) > 2], dtype=object)
        usual = words.groupby(words.map(name_key)).transform("first")
        if (differs := words != usual).any():
            self.notes.append(f"In {column.name!r}, {some(words[differs])} took the usual spelling.")
        return column.replace(dict(zip(words[differs], usual[differs], strict=True)))

    def _unusable(self, name: str, values: pd.Series) -> str:
        """Why a column can't be learned from, or ""."""
        if values.nunique() == 0:
            return "it is empty"
        if values.dtype == object and values.str.fullmatch(DATE).mean() > 0.5:
            return "it holds dates or times"
        if not (kind := identifier_kind(name, values)):
            return ""
        if values.nunique() > 1 and not values.is_unique:
            self.repeating.append(name)
        return f"it looks like an identifier, since {kind}"

    def new_rows(self, names: Sequence[str], numeric: Sequence[str] | None, decimal: str = "") -> NewRows:
        """These columns, of which `numeric` hold numbers. None means: those that seem to."""
        found = [name for wanted in names for name in self.find(wanted)]
        if len(set(found)) < len(found):  # two names that differ only in case have found one column
            self.fault(f"it has no column {some([name for name in names if name not in found])}.")
        self.check()
        cells = self.cells[found].set_axis(names, axis=1)
        chosen = cells.apply(_holds_numbers) if numeric is None else numeric
        numbers, unreadable, ambiguous = self._numbers(cells.loc[:, chosen], decimal)
        for message in ambiguous.values():
            self.fault(message)
        self.check()
        X = _as_text(cells)
        X[numbers.columns] = numbers
        why = pd.Series("", cells.index, object)
        for name, bad in unreadable.items():
            why[bad] += cells[name][bad].map(repr) + f" can't be read as a number for {name!r}. "
        why[X.isna().all(axis=1) & why.eq("")] = "Every column that the model uses is empty."
        why[self.too_long] = "The row has more cells than the header."
        return NewRows(X, self.cells.drop(columns=found), why[why.ne("")].to_dict())

    def _numbers(
        self, cells: pd.DataFrame, decimal: str
    ) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
        """The cells as numbers; which of them can't be read; and the columns that could be read in two ways.

        Without `decimal`, a column's mark is the one that reads more of it, or else that of other columns.
        """
        bare = {name: _without_unit(column[~_is_blank(column)]) for name, column in cells.items()}
        readings = {name: self._best_readings(column, decimal) for name, column in bare.items()}
        settled = {mark for marks in readings.values() if len(marks) == 1 for mark in marks}
        # In a file that is split at commas, a point is decimal unless some column shows otherwise.
        unclear = "," if self.delimiter == "," and not settled else "[.,]"
        numbers, ambiguous = {}, {}
        for name, reading in readings.items():
            marks = [mark for mark in reading if mark in settled] or list(reading)
            readable = bare[name][reading[marks[0]]]
            examples = readable[readable.str.contains(unclear)]
            if len(marks) == 2 and reading["."].equals(reading[","]) and len(examples):
                ambiguous[name] = (
                    f"{name!r} has numbers whose mark could be decimal or thousands: {_examples(examples)}. "
                    "Set decimal to '.' or ','."
                )
            values = readable.str.translate(PLAIN[marks[0]]).astype(float)
            numbers[name] = values[np.isfinite(values)]
        X = pd.DataFrame(numbers, cells.index, cells.columns, float)
        return X, X.isna() & ~cells.apply(_is_blank).astype(bool), ambiguous

    def _best_readings(self, column: pd.Series, decimal: str) -> dict[str, pd.Series]:
        """The decimal mark that reads most of a column, or both if they tie, and which cells each reads."""
        has_only_points = column.str.contains(".", regex=False).any() and not column.str.contains(",").any()
        # Excel's own numbers come with a point, whatever the sheet shows.
        marks = "." if self.is_excel and has_only_points else decimal or ".,"
        readings = {mark: column.str.fullmatch(NUMBER[mark]) for mark in marks}
        most = max(read.sum() for read in readings.values())
        return {mark: read for mark, read in readings.items() if read.sum() == most}


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def some(names: Collection[Any]) -> str:
    """Names for a message, cut short if they are many or long."""
    shown = ", ".join(repr(str(name)[:MOST_NAMED]) for name in list(names)[:MOST_NAMED])
    return shown + ", ..." * (len(names) > MOST_NAMED) or "empty"


def _examples(cells: pd.Series) -> str:
    shown = ", ".join(f"{some([cell])} in line {line}" for line, cell in cells[:MOST_EXAMPLES].items())
    return shown + ", ..." * (len(cells) > MOST_EXAMPLES)


def _lines(lines: pd.Index) -> str:
    shown = ", ".join(map(str, lines[:MOST_EXAMPLES])) + ", ..." * (len(lines) > MOST_EXAMPLES)
    return f"{counted(len(lines), 'row')} (line {shown})"


def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _likeness(row: Any, names: Sequence[str]) -> tuple[int, int]:
    """How like a header a row is: by how many of the names it holds, and then by how many words."""
    words = [cell for cell in row if re.search(r"[^\W\d]", cell)]
    return len(set(map(name_key, names)) & set(map(name_key, row))), len(words)


def _best_likeness(rows: Any, names: Sequence[str]) -> tuple[int, int]:
    return max((_likeness(row, names) for row in rows), default=(0, 0))


def _as_text(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.mask(cells.isin(MISSING))


def _is_blank(column: pd.Series) -> pd.Series:
    """Which cells of a column of numbers are missing."""
    return column.isin(MISSING) | column.str.lower().isin(NO_NUMBER)


def _without_unit(column: pd.Series) -> pd.Series:
    """Without the unit that most cells have. A cell that differs in that is emptied."""
    if not column.str.contains(UNIT).mean() > 0.5:
        return column
    units = column.str.findall(UNIT).str.join("").str.replace(" ", "")
    return column.str.replace(UNIT, "", regex=True).where(units == units.mode()[0], "")


def _holds_numbers(column: pd.Series) -> bool:
    """Whether most cells are numbers. A few values such as 2, 4 and "more" are categories."""
    cells = _without_unit(column[~_is_blank(column)])
    words = 1 - cells.str.fullmatch("|".join(NUMBER.values())).mean()
    return bool(words <= STRAY_WORDS or (words < 0.5 and cells.nunique() >= min(MANY_VALUES, len(cells) / 2)))
