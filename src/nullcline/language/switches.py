"""The comparisons at which a rate may jump, or a `when` may happen.

Each compares a level with zero. While the level keeps its side, which is −1, 0 or 1, the rates are
smooth. So a solver holds the sides fixed, and stops wherever a level changes its sign.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nullcline.language import tree
from nullcline.language.evaluation import labels_used
from nullcline.language.tree import Apply, Expression, Name, Number, apply, rewrite

_ZERO = Number(0.0)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def side_name(index: int) -> Name:
    """What stands for the side of one level."""
    return Name(f"switch side {index + 1}")


@dataclass(frozen=True)
class Switches:
    """A system's expressions, with sides in place of comparisons."""

    # Each after those whose sides it uses.
    levels: tuple[Expression, ...]
    definitions: dict[str, Expression]
    # Of each `when`.
    conditions: tuple[Expression, ...]

    @classmethod
    def of(
        cls,
        definitions: dict[str, Expression],
        rates: Sequence[Name],
        conditions: Sequence[Expression],
        moving: Collection[str],
    ) -> "Switches":
        """A comparison of nothing that is `moving` stays as it is."""
        used = {n for each in (*rates, *conditions) for n in labels_used(each, definitions)}
        finder = _Finder(dict(definitions), {*moving})
        for label in filter(used.__contains__, definitions):
            finder.definitions[label] = rewrite(definitions[label], finder.with_side)
        frozen = tuple(rewrite(each, finder.with_side) for each in conditions)
        return cls(tuple(finder.levels), finder.definitions, frozen)

    def uses(self, *expressions: Expression) -> set[str]:
        """The labels, sides among them, on which they depend while the sides are fixed."""
        return {label for each in expressions for label in labels_used(each, self.definitions)}

    @property
    def direct_levels(self) -> list[Expression]:
        """Those that name no side, and so have a value under the system's own definitions."""
        sides = [side_name(index) for index in range(len(self.levels))]
        return [each for each in self.levels if not any(n in sides for n in tree.names(each))]

    @property
    def depth(self) -> int:
        """The longest chain of levels, of which each uses the side of the one before."""
        depths: dict[str, int] = {}
        for index, level in enumerate(self.levels):
            below = [depths[label] for label in self.uses(level) if label in depths]
            depths[side_name(index).label] = 1 + max(below, default=0)
        return max(depths.values(), default=0)


class _Finder:
    def __init__(self, definitions: dict[str, Expression], moving: set[str]) -> None:
        self.definitions, self._moving = definitions, moving
        self.levels: list[Expression] = []
        self._places: dict[tuple, int] = {}

    def with_side(self, part: Expression) -> Expression:
        """If the part is a comparison or a sign of something that moves: the same of its side."""
        if part.operation in tree.ORDERINGS and (found := self._side(*part.arguments)):
            sign = _MIRRORED[part.operation] if found[1] else part.operation
            return apply(sign, found[0], _ZERO)
        factor, inner = _as_sign(part)
        if inner is None or (found := self._side(inner, _ZERO)) is None:
            return part
        side = apply("neg", found[0]) if found[1] else found[0]
        return side if factor is None else apply("*", factor, side)

    def _side(self, left: Expression, right: Expression) -> tuple[Name, bool] | None:
        """That of left − right, and whether it is mirrored. One level serves however it is
        written, so that a state can slide along it."""
        if right == _ZERO and left.operation == "-":
            left, right = left.arguments
        level = left if right == _ZERO else apply("-", left, right)
        if self._moving.isdisjoint(labels_used(level, self.definitions)):
            return None
        # Two nets with the same arguments compare equal.
        nets = frozenset(call.at for call in tree.calls(tree.NET, level))
        if (right, left, nets) in self._places:
            return side_name(self._places[right, left, nets]), True
        if self._places.setdefault((left, right, nets), len(self.levels)) == len(self.levels):
            self.levels.append(level)
        return side_name(self._places[left, right, nets]), False


def _as_sign(part: Expression) -> tuple[Expression | None, Expression | None]:
    """If it is sign(a), a/abs(a) or abs(a)/a, perhaps after a factor: that factor, and a."""
    if part.operation == "sign":
        return None, part.arguments[0]
    if part.operation == "/":
        above, below = part.arguments
        factor, last = above.arguments if above.operation == "*" else (None, above)
        for inner, size in ((last, below), (below, last)):
            if isinstance(size, Apply) and size == apply("abs", inner):
                return factor, inner
    return None, None
