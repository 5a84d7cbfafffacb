"""A file's records: by Python's csv module in its strict mode, or by calamine for a workbook.

A cell is text, or a number where a workbook holds one. The names that the header must hold settle the
delimiter or the sheet.
"""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from mixlib import checks
from mixlib.prepare.column import name_key

WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # records
BYTES_PER_BYTE = 30  # of memory, for a file held as cells of text

Records = list[list[Any]]


def find_header(records: Records, names: Sequence[Any]) -> tuple[int, int, int]:
    """How many of the names the likeliest header holds, how many cells it fills, and minus its position.

    A title may hold a name too, but it fills fewer cells. The first cell doesn't count, since a column of
    row names often has no name.
    """
    keys = set(map(name_key, names))
    likeness = [
        (len(keys & set(map(name_key, record))), sum(cell != "" for cell in record[1:]), -i)
        for i, record in enumerate(records[:HEADER_WITHIN])
    ]
    return max(likeness, default=(0, 0, 0))


def read_csv(path: Path, names: Sequence[Any], encoding: str) -> tuple[Records, str]:
    """The records and their delimiter."""
    text = _unpacked(path).decode(encoding).removeprefix("\ufeff")
    lines = io.StringIO(text, newline="").readlines()
    starts = {d: [*csv.reader(lines[:HEADER_WITHIN], delimiter=d, skipinitialspace=True)] for d in DELIMITERS}
    delimiter = max(starts, key=lambda d: find_header(starts[d], names))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    records: Records = []
    first = 0
    try:
        for record in reader:
            # Two stray quotes make one well-formed cell of all the rows between them.
            ends = lines[first], lines[reader.line_num - 1]
            if reader.line_num > first + 1 and all(end.count(delimiter) >= len(record) - 1 for end in ends):
                raise csv.Error(f"it joins whole rows into one cell, down to line {reader.line_num}")
            records.append(record)
            first = reader.line_num
    except csv.Error as error:
        raise ValueError(f"Line {first + 1} has a stray quote, or too long a cell: {error}.") from None
    return records, delimiter


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # a Mac adds hidden files
        members = [m for m in archive.infolist() if not m.is_dir() and Path(m.filename).name[0] != "."]
        if len(members) != 1:
            raise ValueError(f"It must hold one file, not {len(members)}.")
        return archive.open(members[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _unpacked(path: Path) -> bytes:
    with OPENERS.get(path.suffix.lower(), io.FileIO)(path) as raw, io.BufferedReader(raw) as file:
        content = file.read(checks.MAX_BYTES // BYTES_PER_BYTE + 1)
    _require_room(len(content))
    return content


def _require_room(n_bytes: int) -> None:
    if n_bytes > (most := checks.MAX_BYTES // BYTES_PER_BYTE):
        raise ValueError(f"Unpacked, it is over the limit of {most >> 20} MiB. Use a sample, or the library.")


def read_workbook(path: Path, names: Sequence[Any]) -> tuple[Records, list[str]]:
    """The records of the first visible sheet that has the most of the names, and a note on that choice."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _require_room(sum(member.file_size for member in archive.infolist()))
    book = CalamineWorkbook.from_filelike(io.BytesIO(_unpacked(path)))
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = {name: _as_shown(book.get_sheet_by_name(name)) for name in visible}
    best = max(sheets, key=lambda name: find_header(sheets[name], names)[0])
    note = f"Of its {len(book.sheet_names)} sheets, only {best!r} was read."
    return sheets[best], [note] if len(book.sheet_names) > 1 else []


def _as_shown(sheet: Any) -> Records:
    """A merged cell belongs to each of the rows that it spans."""
    records = [list(map(_plain, record)) for record in sheet.to_python(skip_empty_area=False)]
    merged = []
    with suppress(Exception):  # calamine can't tell them in every format
        merged = list(sheet.merged_cell_ranges)
    for (top, left), (bottom, _) in merged:
        for record in records[top + 1 : bottom + 1]:
            record[left : left + 1] = records[top][left : left + 1]
    return records


def _plain(cell: Any) -> Any:
    """A workbook's number, whole if it can be. Dates and booleans become text, as in a CSV file."""
    if type(cell) not in (int, float):
        return str(cell)
    return int(cell) if float(cell).is_integer() else cell
