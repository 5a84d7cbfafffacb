"""Reading the user's own table, and writing the answers for it."""

import re


def spreadsheet_text(cell: str) -> str:
    """A cell that a spreadsheet would run as a formula gets the leading apostrophe that marks text."""
    formula = re.match(r"\s*[-+=@]|[\t\r]", cell) and not re.fullmatch(
        r"[-+]?[\d.]+(e[-+]?\d+)?%?( [±[(][-\d., ]+[])]?)?", cell
    )
    return f"'{cell}" if formula else cell
