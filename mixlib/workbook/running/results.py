"""Tables, figures and verdicts: shown in a notebook, and written to files under `mixlib reproduce`."""

import io
import json
import os
import platform
import re
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from mixlib.workbook.running.run import STORED, current_run, notebooks, sources, versions, write

Decimals = int | Mapping[Any, int]
_claims: dict[str, tuple[str, str, str]] = {}


def save_table(frame: pd.DataFrame | pd.Series, name: str, decimals: Decimals = 3) -> pd.DataFrame:
    """Write `name`.csv and `name`.md, and return the table as text, to display.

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


def save_figure(figure: Figure, name: str) -> None:
    """Show the figure once, and write `name`.png and `name`.pdf. Neither holds a date or a version."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", metadata={"Software": None})
    if current_run():
        blank = dict.fromkeys(["CreationDate", "Creator", "Producer"])
        figure.savefig(pdf, format="pdf", bbox_inches="tight", dpi=150, metadata=blank)
        write(f"{name}.png", png.getvalue())
        write(f"{name}.pdf", pdf.getvalue())
    plt.close(figure)
    display(Image(png.getvalue(), alt=name.replace("-", " ")))


def stored(
    name: str, compute: Callable[[], pd.DataFrame], full: bool, decimals: Decimals = 3
) -> pd.DataFrame:
    """A costly table: computed and kept with its provenance if `full`, else read and labelled as stored.

    The table comes back unrounded and the same both ways. `decimals` is for its CSV and Markdown.
    """
    if full:
        start, run = time.perf_counter(), current_run()
        table = compute().to_dict(orient="tight")
        provenance = {
            "date": str(date.today()),
            "notebook": run and run.notebook,
            "parameters": run and run.parameters,
            "seconds": round(time.perf_counter() - start),
            "machine": f"{platform.machine()}, {os.cpu_count()} cores",
            "versions": versions(),
        }
        text = json.dumps({"provenance": provenance, "table": table}, default=lambda value: value.tolist())
        write(f"{name}.json", f"{text}\n".encode(), STORED)
    else:
        paths = [path for folder in sources() if (path := folder / STORED / f"{name}.json").exists()]
        if not paths:
            raise FileNotFoundError(
                f"No table {name!r} is stored. Set the parameter full to True to compute it."
            )
        text = paths[0].read_text(encoding="utf-8")
        print(
            "Stored table, not computed in this run: it was made on {date} ({machine}). "
            "Set full = True to recompute it.".format(**json.loads(text)["provenance"])
        )
    frame = pd.DataFrame.from_dict(json.loads(text)["table"], orient="tight")
    save_table(frame, name, decimals)
    return frame


def record_claim(claim: str, verdict: str, evidence: str = "") -> Markdown:
    """Record a one-line verdict on a claim for the index notebook, and return it to display."""
    _claims[claim] = claim, verdict, evidence
    write("verdicts.csv", csv_bytes(pd.DataFrame(_claims.values(), columns=["claim", "verdict", "evidence"])))
    return Markdown(f"> **{claim.rstrip('.')}: {verdict.rstrip('.')}.** {evidence}".strip())


def read_claims() -> pd.DataFrame:
    """Every notebook's verdicts on claims: those of the current run, or else the reference ones."""
    return gather("verdicts.csv", ["notebook", "claim", "verdict", "evidence"], sources())


def gather(file: str, columns: list[str], folders: Sequence[Path]) -> pd.DataFrame:
    """Join the notebooks' copies of a file, as text, each from the first of `folders` where it has run."""
    parts = [pd.DataFrame(columns=columns)]
    for notebook in notebooks():
        paths = [folder / notebook / file for folder in folders if (folder / notebook).is_dir()]
        if paths and paths[0].exists():
            parts.append(pd.read_csv(paths[0], dtype=str, keep_default_na=False).assign(notebook=notebook))
    return pd.concat(parts, ignore_index=True)[columns]
