"""The intervals that random paths cross, and a step that resolves them."""

from typing import Any, NamedTuple


class Legs(NamedTuple):
    """The intervals that lead to some rows."""

    begin: Any
    length: Any
    steps: Any
    u_begin: Any
    u_end: Any
