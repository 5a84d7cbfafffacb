"""The user's file as named columns of cells. What the cells mean is left to the schema.

What could be read in two ways is a *fault*. Faults are gathered, so that one message has them all.
"""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixlib.prepare.column import name_key
from mixlib.prepare.numerals import decimal_mark, read_numeral
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.table.files import WORKBOOKS, Records, find_header, read_csv, read_workbook
from mixlib.workbook.table.wording import some

# Missing among text too, where the schema's other blanks, such as "none", could each name a category.
MISSING = ["?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
GLANCE = 1000  # distinct cells of each column, from which the file's decimal mark is told


class Table:
    """A CSV, compressed CSV or Excel file whose header has `names`.

    Attributes
    ----------
    cells : DataFrame of objects
        Text, a workbook's numbers, and NaN where empty. The index is the line, as a spreadsheet shows it.
    ragged : Series of bool
        Which rows have more or fewer cells than the header, so that their cells may have slipped.
    decimal : str
        The mark of a column whose own cells don't show one, or "" if nothing settles that.
    faults : list of str
        What has been found wrong so far. `check` raises them.
    notes : list of str
        What else the user should know of how it was read.
    """

    def __init__(
        self, path: str | Path, names: Sequence[Any], encoding: str = "utf-8", decimal: str = ""
    ) -> None:
        self.path, self.delimiter = Path(path).expanduser(), ""
        self.faults: list[str] = []
        self.notes: list[str] = []
        self._name_columns(self._records(names, encoding), names)
        self.decimal = decimal or self._decimal_mark()

    def _records(self, names: Sequence[Any], encoding: str) -> Records:
        if not self.path.is_file():
            raise Faults(f"There is no file {self.path.absolute()}.")
        try:
            if self.path.suffix.lower() in WORKBOOKS:
                records, self.notes = read_workbook(self.path, names)
            else:
                records, self.delimiter = read_csv(self.path, names, encoding)
        except UnicodeError:
            remedy = "Save it as 'CSV UTF-8', or set encoding (cp1252, utf-16)."
            raise Faults(f"{self.path.name}: it is not {encoding} text. {remedy}") from None
        except Exception as error:  # each kind of file and of compression has errors of its own
            raise Faults(f"{self.path.name}: it can't be read. {str(error).strip()}") from error
        return records

    def _name_columns(self, records: Records, names: Sequence[Any]) -> None:
        start = -find_header(records, names)[-1]
        header = [str(_tidy(cell)) for cell in records[start]] if records else []
        if absent := [name for name in names if name_key(name) not in map(name_key, header)]:
            seems = f"Its header seems to be {some([name for name in header if name])}."
            raise Faults(f"{self.path.name}: it has no column {some(absent)}. {seems}")
        # A blank line is no record, unless an empty cell is all that a record would have.
        below = enumerate(records[start + 1 :], start + 2)
        rows = {line: [*map(_tidy, record)] for line, record in below if record or len(header) == 1}
        if not rows:
            raise Faults(f"{self.path.name}: it has no rows below its header.")
        lines = pd.Index(list(rows), name="line")
        padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
        cells = pd.DataFrame(
            padded, lines, [name or f"column {i}" for i, name in enumerate(header, 1)], object
        )
        self.ragged = pd.Series(_ragged(header, list(rows.values())), lines)
        cells = cells.loc[:, cells.ne("").any().to_numpy() | [name != "" for name in header]]
        for name in cells.columns[cells.columns.duplicated()].unique():
            self.fault(f"two columns are named {name!r}. Rename one.")
        self.cells = cells.mask(cells.eq("")).loc[:, ~cells.columns.duplicated()]

    def _decimal_mark(self) -> str:
        """The one mark that the columns of numbers show. If none does, a file split at commas has points."""
        marks, has_commas = set(), False
        for _, cells in self.cells[~self.ragged].items():
            numerals = {cell: read_numeral(cell) for cell in cells.dropna().unique()[:GLANCE]}
            if sum(bool(numeral.values) for numeral in numerals.values()) > len(numerals) / 2:
                marks |= {decimal_mark(numerals.values())} - {""}
                has_commas |= any("," in str(cell) and n.is_ambiguous for cell, n in numerals.items())
        if not marks and self.delimiter == "," and not has_commas:
            return "."
        return marks.pop() if len(marks) == 1 else ""

    def fault(self, message: str) -> None:
        self.faults.append(f"{self.path.name}: {message}")

    def check(self) -> None:
        """Raise all the faults found so far."""
        if self.faults:
            raise Faults(*self.faults)

    def require(self, names: Sequence[Any]) -> list[str]:
        """These columns as the header spells them. It raises any faults."""
        found = [name for wanted in names for name in self.find(str(wanted))]
        if len(set(found)) < len(found):  # two names that differ only in case have found one column
            self.fault(f"it has no column {some([name for name in names if name not in found])}.")
        self.check()
        return found

    def find(self, name: str, parameter: str = "") -> list[str]:
        """The column of this name, or else the only one that differs just in case or spacing; or a fault."""
        found = [name] if name in self.cells else [x for x in self.cells if name_key(x) == name_key(name)]
        if len(found) == 1:
            return found
        named = f", which {parameter} names" if parameter else ""
        self.fault(f"it has no column {name!r}{named}. Its columns are {some(list(self.cells))}.")
        return []


def _tidy(cell: Any) -> Any:
    return unicodedata.normalize("NFC", cell.strip()) if isinstance(cell, str) else cell


def _ragged(header: list[str], rows: Records) -> list[bool]:
    """Which rows are not as long as the header. Every row may end in the same number of spare delimiters."""
    n_named = len(np.trim_zeros([bool(name) for name in header], "b"))
    filled = [row for row in rows if any(cell != "" for cell in row)]
    lengths, width = {len(row) for row in filled}, len(header)
    if len(lengths) == 1 and not any(cell != "" for row in filled for cell in row[width:]):
        width = max(*lengths, n_named)
    return [len(row) != width and any(cell != "" for cell in row) for row in rows]
