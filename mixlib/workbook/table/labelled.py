"""The table to learn from: its labels, its subjects, and the schema of the columns that can be used."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mixlib.prepare.column import NUMBERS, Column, name_key
from mixlib.prepare.numerals import decimal_mark, read_numeral
from mixlib.prepare.schema import Schema
from mixlib.workbook.table.identifiers import gives_place_away, may_name_subjects
from mixlib.workbook.table.reading import MISSING, Table
from mixlib.workbook.table.wording import counted, examples, in_lines, some

SUMMARY = r"(?i)(grand |sub ?)?totals?:?|sum|mean|average"
DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?|\d\d?:\d\d(:.*)?|\d\d?[- ]\w{3}[- ]\d{2,4}"


class LabelledTable(Table):
    """A table with a column of classes.

    Attributes
    ----------
    rows : DataFrame
        The cells of the rows that have a label, less any lone row of totals.
    y : Series of str
        Their labels as written, so that 007 and 7 are two classes. But 1.0 beside 1 is that class.
    left_out : dict
        Why `measurements` left out each column that it did.
    repeating : list of str
        The columns that could name subjects.
    """

    def __init__(self, path: str | Path, label: str, encoding: str = "utf-8", decimal: str = "") -> None:
        super().__init__(path, [label], encoding, decimal)
        if not (found := self.find(label, "label")):
            self.check()
        self.left_out: dict[str, str] = {}
        self.repeating: list[str] = []
        cells = self.cells.mask(self.cells.isin(MISSING))[self.cells.notna().any(axis=1)]
        labels = cells[found[0]].dropna().astype(str)
        is_sentence = (cells.count(axis=1) == 1) & cells.iloc[:, 0].map(str).str.contains(" ")
        is_footnote = is_sentence & (cells.index > labels.index.max())
        if len(slipped := cells.index[self.ragged[cells.index] & ~is_footnote]):
            self.fault(
                f"there are more or fewer cells than the header has in {in_lines(slipped)}. Give every "
                f"column a name, and put quotes around any cell that holds {self.delimiter!r}."
            )
        is_total = labels.str.fullmatch(SUMMARY) & ~labels.duplicated(keep=False)
        self.rows = cells.loc[labels.index[~is_total].difference(slipped)]
        if self.rows.empty:
            self.check()
        if len(lines := cells.index.difference(self.rows.index).difference(slipped)):
            hint = "" if self.delimiter else " If their labels are merged cells, fill in each row."
            self.notes.append(f"Left out for want of a class in {labels.name!r}: {in_lines(lines)}.{hint}")
        self.y = self._classes(labels[self.rows.index])

    def _classes(self, labels: pd.Series) -> pd.Series:
        whole = labels.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
        labels = whole.where(whole.isin(labels), labels)
        for _, spellings in labels.drop_duplicates().groupby(labels.str.strip('"').map(name_key)):
            if len(spellings) > 1:
                self.fault(
                    f"{labels.name!r} has one label in {len(spellings)} spellings: {examples(spellings)}. "
                    "Use one spelling, or if they are different classes, rename one."
                )
        lone = labels[~labels.duplicated(keep=False)]
        if labels.nunique() < 2 or len(lone) > len(labels) / 2:
            self.fault(
                f"{labels.name!r} has {counted(labels.nunique(), 'value')} in {counted(len(labels), 'row')}. "
                "Set label to a column with two or more classes, and several rows of each."
            )
        elif len(lone):
            self.notes.append(f"Check the spelling of classes that have one row: {examples(lone)}.")
        return labels

    def subjects(self, group: str) -> pd.Series | None:
        for name in self.find(group, "group") if group else ():
            if len(lines := self.rows.index[self.rows[name].isna()]):
                self.fault(f"the group {name!r} is missing in {in_lines(lines)}. Each row needs its subject.")
            return self.rows[name].astype(str)
        return None

    def measurements(
        self, ignore: Sequence[str] = (), keep: Sequence[str] = (), subjects: pd.Series | None = None
    ) -> tuple[pd.DataFrame, Schema]:
        """The columns to learn from, as floats and categories, and the schema by which they were read."""
        self.left_out = {found: "ignore names it" for name in ignore for found in self.find(name, "ignore")}
        kept = [found for name in keep for found in self.find(name, "keep")]
        others = [self.y.name, *self.left_out, *([] if subjects is None else [subjects.name])]
        cells = self.rows.drop(columns=others)
        for name in cells:
            cells[name] = self._one_spelling(cells[name])
        schema, X, columns = Schema((), 0), {}, []
        if not cells.empty:
            named = None if subjects is None else subjects.to_numpy()
            schema = Schema.learn(cells, subjects=named, decimal=self.decimal)
        original = ~self.rows.duplicated()
        for column in map(_as_typed, schema.columns):
            values, faults = self._read(column, cells[column.name])
            if column.name not in kept and (reason := self._unusable(values[original].dropna())):
                self.left_out[column.name] = reason
                continue
            X[column.name] = values
            columns.append(column)
            self.faults += [f"{self.path.name}: {column.name!r} {fault}" for fault in faults]
        if not X and len(cells):
            reasons = "".join(f" {name!r} is left out: {why}." for name, why in self.left_out.items())
            self.fault(f"it has no columns to learn from.{reasons}")
        return pd.DataFrame(X), replace(schema, columns=tuple(columns))

    def _one_spelling(self, cells: pd.Series) -> pd.Series:
        """Words that differ only in case or spacing take the commonest spelling. Aa and AA stay apart."""
        words = pd.Series([x for x in cells.value_counts().index if _is_word(x)], dtype=object)
        usual = words.groupby(words.map(name_key)).transform("first")
        if (differs := words != usual).any():
            self.notes.append(f"In {cells.name!r}, {some(words[differs])} took the usual spelling.")
            return cells.mask(cells.isin(words), cells.map(dict(zip(words, usual, strict=True))))
        return cells

    def _read(self, column: Column, cells: pd.Series) -> tuple[pd.Series, list[str]]:
        """A column's values, and its faults, which matter only if it is used."""
        if column.kind != NUMBERS:
            return column.conform(cells).rename(cells.name), []
        (values, misfits), faults = column.read(cells, self.decimal or column.decimal), []
        if misfits.any():
            faults.append(
                f"holds numbers, but {counted(misfits.sum(), 'cell')} can't be read like the rest: "
                f"{examples(cells[misfits])}. Correct or empty each, or ignore the column."
            )
        numerals = {} if self.decimal else {cell: read_numeral(cell) for cell in cells.dropna().unique()}
        unclear = cells[cells.isin([cell for cell, numeral in numerals.items() if numeral.is_ambiguous])]
        if len(unclear) and not decimal_mark(numerals.values()):
            faults.append(
                f"has numbers whose mark could be decimal or thousands: {examples(unclear)}. "
                "Set decimal to '.' or ','."
            )
        return pd.Series(values, cells.index, name=cells.name), faults

    def _unusable(self, values: pd.Series) -> str:
        """Why a column can't be learned from, or ""."""
        if values.empty:
            return "it is empty"
        if values.dtype == "category" and values.astype(str).str.fullmatch(DATE).mean() > 0.5:
            return "it holds dates or times"
        evidence = gives_place_away(values, self.y[values.index])
        if may_name_subjects(values, self.y[values.index], bool(evidence)):
            self.repeating.append(str(values.name))
        return evidence and f"it looks like an identifier, since {evidence}"


def _as_typed(column: Column) -> Column:
    """As `fit` will get it. A category keeps its levels in any part of the rows, so no fold lacks one."""
    if column.kind == NUMBERS:
        return replace(column, dtype="float64", levels=())
    return replace(column, dtype="category")


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) > 2 and cell[0].isalpha()
