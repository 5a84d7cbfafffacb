"""Tables and figures: shown in a notebook, and written to files under `mixlib reproduce`."""

import io
import json
import os
import platform
import re
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from mixlib.workbook.running.run import STORED, current_run, notebooks, sources, versions, write

Decimals = int | Mapping[Any, int]
Study = Callable[[], pd.DataFrame]
ROUNDING = 1e-9  # what the order of a sum may change
SHORT_TRAINING = 1e-3  # of a number: far more than a small study's few steps make of that rounding


def save_table(
    frame: pd.DataFrame | pd.Series, name: str, decimals: Decimals = 3, caption: str = ""
) -> pd.DataFrame:
    """Write `name`.csv and `name`.md, show the caption, and return the table as text, to display under it.

    `decimals` is one number, or one for each column named; other columns then get 3.
    """
    frame = pd.DataFrame(frame)
    table = frame.astype(object)
    for i, column in enumerate(frame):
        places = decimals if isinstance(decimals, int) else decimals.get(column, 3)
        table.iloc[:, i] = [_as_text(value, places) for value in table.iloc[:, i]]

    plain_index = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    corner = [] if plain_index else ["" if level is None else level for level in table.index.names]
    header = [*corner, *(" ".join(_levels(column)).strip() for column in table)]
    rows = [[*([] if plain_index else _levels(label)), *row] for label, *row in table.itertuples(name=None)]
    flat = pd.DataFrame([header, *rows]).astype(str)
    write(f"{name}.csv", csv_bytes(flat.map(spreadsheet_text), header=False))
    head, *body = flat.replace({r"[\\|`*<\[$&]": r"\\\g<0>", r"\s+": " "}, regex=True).to_numpy()
    lines = [f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body)]
    if caption:
        lines.insert(0, f"{caption}\n\n")
        display(Markdown(caption))
    write(f"{name}.md", "".join(lines).encode())
    return table


def _as_text(value: Any, places: int) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:z.{places}f}"
    return "" if value is None or value is pd.NA else str(value)


def _levels(label: Any) -> list[str]:
    return [str(level) for level in (label if isinstance(label, tuple) else [label])]


def spreadsheet_text(cell: str) -> str:
    """A cell that a spreadsheet would run as a formula gets the leading apostrophe that marks text."""
    number = re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?%?( [±[(][-\d., ]+[])]?)?", cell)  # with its spread, too
    return f"'{cell}" if re.match(r"\s*[-+=@]|[\t\r]", cell) and not number else cell


def csv_bytes(frame: pd.DataFrame, header: bool = True) -> bytes:
    return frame.to_csv(index=False, header=header, lineterminator="\n").encode()


def save_figure(figure: Figure, name: str, caption: str = "") -> None:
    """Show the figure over its caption, and write `name`.png and `name`.pdf, without a date or a version."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", metadata={"Software": None})
    if current_run():
        blank = dict.fromkeys(["CreationDate", "Creator", "Producer"])
        figure.savefig(pdf, format="pdf", bbox_inches="tight", dpi=150, metadata=blank)
        write(f"{name}.png", png.getvalue())
        write(f"{name}.pdf", pdf.getvalue())
    plt.close(figure)
    display(Image(png.getvalue(), alt=name.replace("-", " ")))
    if caption:
        display(Markdown(caption))


def stored(
    name: str,
    compute: Study,
    full: bool,
    decimals: Decimals = 3,
    *,
    part: Study | None = None,
    tolerance: float = ROUNDING,
    small: Study | None = None,
) -> pd.DataFrame:
    """A costly table: computed and kept with its provenance if `full`, else read, labelled and checked.

    Parameters
    ----------
    name : str
    compute : callable
        Returns the whole table.
    full : bool
        Whether to call `compute`, in place of `part`.
    decimals : int or mapping, default 3
        For the table's CSV and Markdown.
    part : callable, optional
        Recomputes a few of the table's rows and columns, under the same labels. The freshest stored table
        that they match is read. If there is none, the output says that the table is stale, which fails nbval.
    tolerance : float
        How far a recomputed number may be from the stored one.
    small : callable, optional
        Runs every arm of the study on so few rows that it is quick, and hardly magnifies rounding. Its
        numbers are stored with the table, which is stale too if they no longer come out the same.

    Returns
    -------
    DataFrame
        Unrounded, and the same whether it was computed or read.
    """
    frame = _compute(name, compute, small) if full else _read(name, part, tolerance, small)
    save_table(frame, name, decimals)
    return frame


def _compute(name: str, compute: Study, small: Study | None) -> pd.DataFrame:
    start, run = time.perf_counter(), current_run()
    tables = {"table": compute(), "small": small() if small else pd.DataFrame()}
    provenance = {
        "date": str(date.today()),
        "notebook": run and run.notebook,
        "parameters": run and run.parameters,
        "seconds": round(time.perf_counter() - start),
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "versions": versions(),
    }
    file = {"provenance": provenance} | {key: table.to_dict("tight") for key, table in tables.items()}
    text = json.dumps(file, default=lambda value: value.tolist())
    write(f"{name}.json", f"{text}\n".encode(), STORED)
    return _table(json.loads(text), "table")


def _read(name: str, part: Study | None, tolerance: float, small: Study | None) -> pd.DataFrame:
    paths = [path for folder in sources() if (path := folder / STORED / f"{name}.json").exists()]
    if not paths:
        raise FileNotFoundError(f"No table {name!r} is stored. Set the parameter full to True to compute it.")
    cells, arms = (None if study is None else pd.DataFrame(study()) for study in (part, small))
    for path in paths:  # if all are stale this ends on the reference, which has the layout of today's code
        file = json.loads(path.read_bytes())
        frame = _table(file, "table")
        mismatch = _mismatch(frame, cells, atol=tolerance)
        mismatch = mismatch or _mismatch(_table(file, "small"), arms, SHORT_TRAINING, ROUNDING)
        if not mismatch:
            break
    print(
        "Stored table, not computed in this run: it was made on {date} ({machine}). "
        "To recompute it, set full = True in the notebook {notebook}.".format(**file["provenance"])
    )
    if mismatch:
        print(f"It is STALE: it was made by other code or with other parameters. {mismatch}")
        return frame
    if cells is not None:
        print(f"This run recomputed {cells.size} of its {frame.size} cells, and they match.")
    if arms is not None:
        print(f"This run repeated its {len(arms)} arms on a small scale, and they match.")
    return frame


def _table(file: dict[str, Any], key: str) -> pd.DataFrame:
    return pd.DataFrame.from_dict(file[key], orient="tight") if key in file else pd.DataFrame()


def _mismatch(table: pd.DataFrame, part: pd.DataFrame | None, rtol: float = 0, atol: float = 0) -> str:
    """A sentence on the first cell of `part` that differs in `table`, or "" if none does."""
    if part is None:
        return ""
    if part.empty:
        raise ValueError("The recomputed part of a stored table is empty, so it checks nothing.")
    for row, column in product(part.index, part.columns):
        if row not in list(table.index) or column not in list(table.columns):
            return f"It has no {column} for {row}."
        old, new = table.at[row, column], part.at[row, column]
        numbers = isinstance(old, Real) and isinstance(new, Real)
        if not (np.isclose(old, new, rtol, atol, equal_nan=True) if numbers else old == new):
            return f"Its {column} for {row} is {old!s:.40}, but this run gives {new!s:.40}."
    return ""


def gather(file: str, columns: list[str], folders: Sequence[Path]) -> pd.DataFrame:
    """Join the notebooks' copies of a file, as text, each from the first of `folders` where it has run."""
    parts = [pd.DataFrame(columns=columns)]
    for notebook in notebooks():
        paths = [folder / notebook / file for folder in folders if (folder / notebook).is_dir()]
        if paths and paths[0].exists():
            parts.append(pd.read_csv(paths[0], dtype=str, keep_default_na=False).assign(notebook=notebook))
    return pd.concat(parts, ignore_index=True)[columns].fillna("")  # 0.1.0 wrote fewer columns
