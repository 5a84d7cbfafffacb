"""What the notebooks need beyond the estimators. Importing it sets the one plotting style."""

from mixlib.workbook import style
from mixlib.workbook.results import read_claims, record_claim, save_figure, save_table, stored
from mixlib.workbook.scoreboard import compare, compared, read_scoreboard

__all__ = [
    "compare",
    "compared",
    "read_claims",
    "read_scoreboard",
    "record_claim",
    "save_figure",
    "save_table",
    "stored",
]

style.apply()
