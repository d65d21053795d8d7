"""Where `dW`, the noise that drives a state, may stand."""

from collections.abc import Iterable

from nullcline.language.parser import mistake
from nullcline.language.tree import Apply, Expression, Name, Start, fold, names

# The increment of a Wiener process.
DW = Name("dW")


def driven_definitions(
    text: str,
    definitions: dict[str, Expression],
    observed: Iterable[Name],
    starts: Iterable[Start],
) -> tuple[str, ...]:
    """The definitions that hold a dW. Each has its own, and all must be linear in them."""
    powers = {DW.label: 1}
    for label, expression in definitions.items():
        powers[label] = _power(expression, powers)
        if powers[label] > 1:
            culprit = next(name for name in names(expression) if powers.get(name.label))
            raise mistake(text, culprit.at, "dW may only be a factor of a term, as in s*x*dW.")
    for name in observed:
        if powers.get(name.label):
            message = "dW belongs in a rate. A column's own noise is estimated without it."
            raise mistake(text, name.at, message)
    for start in starts:
        if _power(start.value, powers):
            raise mistake(text, start.target.at, "dW belongs in a rate, not in a start.")
    return tuple(label for label, each in definitions.items() if DW in names(each))


def _power(expression: Expression, powers: dict[str, int]) -> int:
    """The highest power of the noise; 2 stands for anything that is not linear."""

    def combine(part: Apply, found: list[int]) -> int:
        if part.operation in ("+", "-", "neg"):
            return max(found)
        if part.operation == "*" or (part.operation == "/" and not found[1]):
            return sum(found)
        return 2 if any(found) else 0

    return fold(expression, lambda leaf: powers.get(leaf.label, 0), combine)
