"""Teaches nbval the cell tag `tolerance=0.002`: each number in the output may differ by that much.

Numbers within words, and all other text, must still be equal. Only the padding between them may change.
"""

import re

import matplotlib.font_manager  # noqa: F401  builds the font cache now, or a notebook would announce it
from nbval.plugin import IPyNbCell

TOKEN = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+)?)|([^\W\d]\w*|\S)")


class Approximate(str):
    """Text that equals any other with the same words, and with numbers that are within `tolerance`."""

    tolerance: float

    def __ne__(self, other):
        ours, theirs = TOKEN.findall(self), TOKEN.findall(other)
        return len(ours) != len(theirs) or any(
            word != other_word or (number and abs(_value(number) - _value(other_number)) > self.tolerance)
            for (number, word), (other_number, other_word) in zip(ours, theirs, strict=True)
        )


def _value(number):
    return float(number.replace(",", ""))


def pytest_itemcollected(item):
    tags = item.cell.metadata.get("tags", []) if isinstance(item, IPyNbCell) else []
    for tag in tags:
        if tag.startswith("tolerance="):
            tolerance = float(tag.removeprefix("tolerance=")) * (1 + 1e-9)  # 0.052 - 0.05 > 0.002 in floats
            kind = type("Approximate", (Approximate,), {"tolerance": tolerance})
            # nbval passes each output through `sanitize`, and compares the results with `!=`.
            item.sanitize = lambda output, kind=kind: kind(output) if isinstance(output, str) else output
