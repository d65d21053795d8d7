"""A transfer function's gain, dead times, zeros and poles, as text."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from nullcline.analysis.linear import Linearization


def about(found: "Linearization") -> str:
    """A sentence that says where it holds."""
    if found.is_linear:
        return "The model is linear, so this holds at any state."
    return f"This holds for small changes about {found.place}."


def transfer_rows(table: "pd.DataFrame") -> list[list[str]]:
    """A heading, and a row for each of `transfer_function`'s. A conjugate pair is written once."""
    rows = [["quantity", "from", "to", "value", "95% low", "high"]]
    for row in table[table.imaginary >= 0].itertuples():
        parts: list[tuple[Any, Any]] = [
            (row.value, row.imaginary),
            (row.low, row.imaginary_low),
            (row.high, row.imaginary_high),
        ]
        numbers = [f"{a:.5g} ± {max(b, 0):.5g}i" if row.imaginary else f"{a:.5g}" for a, b in parts]
        rows.append([str(row.quantity), str(row.input), str(row.output), *numbers])
    # A model that was not fitted has no intervals.
    return rows if (table.low != table.high).any() else [row[:4] for row in rows]
