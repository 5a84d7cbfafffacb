"""Teaches nbval the cell tag `tolerance=0.002`: each number in the output may differ by that much.

Numbers within words, and all other text, must still be equal. Only the padding between them may change.
A run ends by listing how far each such cell's numbers moved, which is how the tolerances are measured.
"""

import re

import matplotlib.font_manager  # noqa: F401  builds the font cache now, or a notebook would announce it
from nbval.plugin import IPyNbCell

TOKEN = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+)?)|([^\W\d]\w*|\S)")
moves = {}  # the largest, by cell and tolerance


class Approximate(str):
    """Text that equals any other with the same words, and with numbers that are within `tolerance`."""

    cell: str
    tolerance: float

    def __ne__(self, other):
        ours, theirs = TOKEN.findall(self), TOKEN.findall(other)
        if [word for _, word in ours] != [word for _, word in theirs]:
            return True
        pairs = [(_value(a), _value(b)) for (a, _), (b, _) in zip(ours, theirs, strict=True) if a]
        move, key = max((abs(a - b) for a, b in pairs), default=0), (self.cell, self.tolerance)
        moves[key] = max(move, moves.get(key, 0))
        return move > self.tolerance * (1 + 1e-9)  # 0.052 - 0.05 > 0.002 in floats


def _value(number):
    return float(number.replace(",", ""))


def pytest_itemcollected(item):
    if not isinstance(item, IPyNbCell):
        return
    kind = str
    for tag in item.cell.metadata.get("tags", []):
        if tag.startswith("tolerance="):
            tolerance = float(tag.removeprefix("tolerance="))
            kind = type("Approximate", (Approximate,), {"cell": item.nodeid, "tolerance": tolerance})

    def sanitize(output):
        """nbval compares the results with `!=`. Only some versions of pandas give a table this CSS class."""
        return kind(output.replace(" mathjax_ignore", "")) if isinstance(output, str) else output

    item.sanitize = sanitize


def pytest_terminal_summary(terminalreporter):
    for (cell, tolerance), move in moves.items():
        if move:
            terminalreporter.write_line(f"{cell} moved by {move:.2g}, and may move by {tolerance:g}")
