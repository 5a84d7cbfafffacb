"""Reading the user's own table, as people and spreadsheets save it.

The header is found by the names that it must hold, which settles the delimiter and skips any title.
Whatever could be read in two ways is refused, with the line and the remedy.
"""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import check_choice, require_memory

DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # rows
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
SPACES = " \u00a0\u202f'’"  # these group thousands, whichever the decimal mark
NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}{SPACES}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
PLAIN = {mark: str.maketrans(f"−{mark}", "-.", group + SPACES) for mark, group in (".,", ",.")}


class Table:
    """A CSV file that has the columns in `names`. `cells` holds its text, indexed by line number."""

    def __init__(self, path: str | Path, names: Sequence[str], encoding: str = "utf-8") -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_file():
            raise FileNotFoundError(f"There is no file {self.path.absolute()}.")
        require_memory(30 * self.path.stat().st_size, f"Reading {self.path.name}")
        try:
            text = self.path.read_text(encoding=encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise self.error(
                f"it is not {encoding} text. Save it as 'CSV UTF-8', or set encoding (cp1252, utf-16)."
            ) from None

        wanted = set(map(_key, names))
        self.delimiter, start, header = max(
            ((d, *row) for d in DELIMITERS for row in itertools.islice(self._rows(text, d), HEADER_WITHIN)),
            key=lambda found: (len(wanted & set(map(_key, found[2]))), _count_words(found[2])),
            default=(",", 0, list[str]()),
        )
        rows = {line: row for line, row in self._rows(text, self.delimiter, strict=True) if line > start}
        if absent := [name for name in names if _key(name) not in map(_key, header)]:
            raise self.error(f"it has no column {absent[0]!r}. Its header seems to be {_some(header)}.")
        if not rows:
            raise self.error("it has no rows below its header.")
        for line, row in rows.items():
            if any(row[len(header) :]):
                raise self.error(
                    f"line {line} has {len(row)} cells, but the header has {len(header)}. "
                    f"Put quotes around any cell that holds {self.delimiter!r}."
                )

        header = [name or f"column {i}" for i, name in enumerate(header, 1)]
        padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
        cells = pd.DataFrame(padded, index=pd.Index(rows, name="line"), columns=header, dtype=object)
        self.cells = cells.loc[:, ~cells.columns.str.fullmatch(r"column \d+") | cells.ne("").any().to_numpy()]
        if twice := list(self.cells.columns[self.cells.columns.duplicated()]):
            raise self.error(f"two columns are named {twice[0]!r}. Rename one.")

    def _rows(self, text: str, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row that isn't empty, with the line that it starts on."""
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for row in reader:
                if any(row := [cell.strip() for cell in row]):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:  # otherwise this may only be the wrong delimiter
                raise self.error(f"line {line} can't be read ({error}). Is a quote left open?") from None

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.path.name}: {message}")

    def column(self, name: str) -> pd.Series:
        """The column of this name, or else the only one that differs from it just in case or spacing."""
        found = [name] if name in self.cells else [other for other in self.cells if _key(other) == _key(name)]
        if len(found) != 1:
            raise self.error(f"it has no column {name!r}. Its columns are {_some(list(self.cells))}.")
        return self.cells[found[0]]

    def others(self, names: Sequence[str]) -> pd.DataFrame:
        return self.cells.drop(columns=[self.column(name).name for name in names])

    def labels(self, name: str) -> pd.Series:
        """The column's text as written: 007 and 7 are two classes."""
        labels = self.column(name)
        if labels.eq("").any():
            raise self.error(f"line {labels.eq('').idxmax()} has no {name!r}. Fill it in, or delete the row.")
        labels = labels.groupby(labels.str.normalize("NFC")).transform("first")  # é has two encodings
        spellings = labels.drop_duplicates()
        first = spellings.groupby(spellings.map(_key)).transform("first")
        if (differs := spellings != first).any():
            line = differs.idxmax()
            raise self.error(
                f"line {line} has {labels[line]!r} for {name!r}, and an earlier one has {first[line]!r}. "
                "Use one spelling, or if they are two classes, rename one."
            )
        counts = labels.value_counts()
        if counts.min() < 2:
            raise self.error(
                f"line {labels.eq(counts.idxmin()).idxmax()} is the only row whose {name!r} is "
                f"{counts.idxmin()!r}. A class needs more: correct the label, or delete the row."
            )
        return labels.astype(str)

    def measurements(self, label: str, ignore: Sequence[str] = (), decimal: str = "") -> pd.DataFrame:
        """All other columns as numbers. Identifiers are refused: in a sorted table they leak the label."""
        others = self.others([label, *ignore])
        if others.columns.empty:
            raise self.error("it has no columns to learn from.")
        if unusable := [name for name, cells in others.items() if _is_text_or_identifier(name, cells)]:
            raise self.error(
                f"these columns hold text or identifiers, not measurements: {_some(unusable)}. "
                f"Leave them out with ignore = {[*ignore, *unusable]}, or recode them as numbers."
            )
        return self.numbers(list(others), decimal)

    def numbers(self, names: Sequence[str], decimal: str = "") -> pd.DataFrame:
        """These columns as numbers. Without `decimal`, the mark is the one that the values bear out."""
        check_choice(decimal, "decimal", ["", *NUMBER])
        columns = {name: self.column(name) for name in names}
        if len({cells.name for cells in columns.values()}) < len(columns):
            raise self.error(f"it has no column {next(n for n in names if n not in self.cells)!r}.")
        marks = {name: self._marks(cells, decimal or ".,") for name, cells in columns.items()}
        proven = {possible[0] for possible in marks.values() if len(possible) == 1}
        numbers = {}
        for name, cells in columns.items():
            possible = list(proven) if len(marks[name]) == 2 and len(proven) == 1 else marks[name]
            doubtful = cells.str.contains("," if self.delimiter == "," and not proven else "[.,]")
            if len(possible) == 2 and doubtful.any():
                raise self.error(
                    f"line {doubtful.idxmax()} has {cells[doubtful.idxmax()]!r} for {name!r}, which could be "
                    "a decimal or thousands. Set decimal to '.' or ','."
                )
            numbers[name] = [float(cell.translate(PLAIN[possible[0]])) for cell in cells]
        return pd.DataFrame(numbers, index=self.cells.index)

    def _marks(self, cells: pd.Series, marks: str) -> list[str]:
        """The decimal marks under which every cell is a number."""
        wrong = {m: next((line for line, c in cells.items() if not NUMBER[m].fullmatch(c)), 0) for m in marks}
        if possible := [mark for mark in marks if not wrong[mark]]:
            return possible
        line = max(wrong.values())
        where = f"line {line} has {cells[line]!r} for {cells.name!r}"
        if cells[line].lower() in MISSING:
            raise self.error(f"{where}: a missing value. Fill it in, delete the row, or ignore the column.")
        if any(pattern.fullmatch(cells[line]) for pattern in NUMBER.values()):
            raise self.error(f"{where}, whose decimal mark is not that of the rest. Use one mark throughout.")
        raise self.error(f"{where}, which is not a plain number. Correct it, or ignore the column.")


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _some(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:40]) + (", ..." if len(names) > 40 else "") or "empty"


def _count_words(cells: Sequence[str]) -> int:
    return sum(bool(cell) and not any(n.fullmatch(cell) for n in NUMBER.values()) for cell in cells)


def _is_text_or_identifier(name: Any, cells: pd.Series) -> bool:
    if _count_words(list(cells[:20])) == len(cells[:20]):
        return True
    if not (cells.is_unique and cells.str.fullmatch(r"\d{1,18}").all()):
        return False
    counts_rows = np.ptp(cells.astype(np.int64)) == len(cells) - 1
    return counts_rows or bool(re.search(r"(?i:(^|[\W_])(id|index|key))$|[a-z]I[Dd]$|^column \d+$", name))
