"""Keeping text as text in a CSV file that a spreadsheet may open."""

import re

# Apostrophes before the sign count too, so that text which already has one comes back with it.
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def escaped(cell: object) -> object:
    """The cell, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    """The cell as it was before `escaped`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
