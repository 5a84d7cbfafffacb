"""What the notebooks need beyond the estimators, with a place for each job.

running/                         runs notebooks, and keeps their tables, figures and verdicts
table/                           reads a user's table, fits it, reports on it, and answers new rows
plots/                           every picture, and the style that notebooks ask for
chen/, toys/, digits/, triage    the experiments: Chen et al., Jrad et al., digits, and dependent rows
cli                              the `mixlib` command

Importing any of them changes nothing global.
"""

from mixlib.workbook.plots.style import use_style
from mixlib.workbook.running.parameters import check_parameters
from mixlib.workbook.running.results import save_figure, save_table, stored
from mixlib.workbook.running.scoreboard import (
    compare,
    compared,
    evidence,
    forget_results,
    read_claims,
    read_scoreboard,
    record_claim,
    verdict,
)

__all__ = [
    "check_parameters",
    "compare",
    "compared",
    "evidence",
    "forget_results",
    "read_claims",
    "read_scoreboard",
    "record_claim",
    "save_figure",
    "save_table",
    "stored",
    "use_style",
    "verdict",
]
