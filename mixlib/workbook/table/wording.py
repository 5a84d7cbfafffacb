"""Counts, names and line numbers, as the messages give them."""

from collections.abc import Collection
from typing import Any

import pandas as pd

MOST_NAMED = 40  # names in a message, and characters of each
MOST_EXAMPLES = 3  # of one fault


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(names: Collection[Any]) -> str:
    """Names for a message, cut short if they are many or long."""
    shown = ", ".join(repr(str(name)[:MOST_NAMED]) for name in list(names)[:MOST_NAMED])
    return shown + ", ..." * (len(names) > MOST_NAMED) or "empty"


def examples(cells: pd.Series) -> str:
    shown = ", ".join(f"{some([cell])} in line {line}" for line, cell in cells[:MOST_EXAMPLES].items())
    return shown + ", ..." * (len(cells) > MOST_EXAMPLES)


def in_lines(lines: pd.Index) -> str:
    shown = ", ".join(map(str, lines[:MOST_EXAMPLES])) + ", ..." * (len(lines) > MOST_EXAMPLES)
    return f"{counted(len(lines), 'row')} (line {shown})"
