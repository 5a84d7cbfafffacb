"""Numbers as people write them: with a decimal point or comma, grouped thousands, and a unit."""

import math
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

# What stands for an empty cell among numbers, in any letter case.
BLANKS = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "unknown", "n.a.", "."}
BLANKS |= {"-", "--", "–", "—"}
BEFORE = r"(?:^[A-Z]{1,2})?[$€£¥]\s*(?=[-−\d.,])"  # $5, R$ 5
AFTER = r"\s*(?:[%$€£¥°]|[^\W\d])[^\d\s]*|\s+[^\W\d]\S*"  # 5 %, 5mm, 5 °C, 5 kg/m2
UNIT = re.compile(rf"{BEFORE}|(?<=\d)(?:{AFTER})$")
PLAIN = re.compile(r"-?\d{1,15}\.(\d\d?|\d{4,})")  # the commonest kind, which only a point can read
SPACES = " \u00a0\u202f'’"  # these group thousands, whichever the decimal mark


class Numeral(NamedTuple):
    """A cell's unit, and its value under each decimal mark that can read it."""

    unit: str
    values: dict[str, float]

    @property
    def is_ambiguous(self) -> bool:
        """As 1,234 is."""
        return len(set(self.values.values())) > 1


def is_blank(cell: Any) -> bool:
    return pd.isna(cell) or str(cell).strip().casefold() in BLANKS


def read_numeral(cell: Any) -> Numeral:
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return Numeral("", {} if math.isnan(cell) else dict.fromkeys(".,", float(cell)))
    text = str(cell).strip()
    if PLAIN.fullmatch(text):
        return Numeral("", {".": float(text)})
    digits, values = UNIT.sub("", text).replace("−", "-"), {}
    for mark, group in (".", "," + SPACES), (",", "." + SPACES):
        whole = rf"\d*|[1-9]\d{{0,2}}([{group}]\d{{3}})+"
        if re.fullmatch(rf"[-+]?(?=[{mark}]?\d)({whole})([{mark}]\d*)?([eE][-+]?\d+)?", digits):
            values[mark] = float(digits.translate(str.maketrans(mark, ".", group)))
    finite = {mark: value for mark, value in values.items() if math.isfinite(value)}
    return Numeral("".join(UNIT.findall(text)).replace(" ", ""), finite)


def decimal_mark(numerals: Iterable[Numeral]) -> str:
    """The mark that reads more of these, or "" if neither does."""
    lead = sum(("." in numeral.values) - ("," in numeral.values) for numeral in numerals)
    return "." if lead > 0 else "," if lead < 0 else ""
