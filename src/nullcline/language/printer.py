"""Trees as text that parses back to the same tree."""

import re
import unicodedata
from collections.abc import Iterable
from functools import partial

from nullcline.language import tree
from nullcline.language.tree import Apply, Expression, Name, Number, Statement, apply

PLAIN_NAME = r"[^\W\d]\w*"
QUOTED_NAME = r"`(?:[^`]|``)+`"
LOOSEST = {
    "=": -3,
    "or": -3,
    "and": -2,
    "not": -1,
    **dict.fromkeys(tree.ORDERINGS + tree.EQUALITIES, 0),
}
# Beside one of these, a comparison is put in brackets.
RELATIONS = ("", "=", "<", "+=", "-=")
_PRECEDENCE = {**LOOSEST, "+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "^": 4}


def quote(name: str) -> str:
    """The name as equations spell it: in backticks, unless it is a plain one."""
    is_plain = re.fullmatch(PLAIN_NAME, name) and not any(map(is_superscript, name))
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def is_superscript(letter: str) -> bool:
    """Whether it is raised, as in x²."""
    return unicodedata.decomposition(letter).startswith("<super>")


def unquoted(texts: Iterable[str]) -> tuple[str, ...]:
    """Printed expressions as names for a reader, without their backticks.

    All stay as they are if two would become the same, as a*b and `a*b` would.
    """
    texts = tuple(texts)
    plain = tuple(
        re.sub(QUOTED_NAME, lambda name: name[0][1:-1].replace("``", "`"), text) for text in texts
    )
    return plain if len(set(plain)) == len(set(texts)) else texts


def show_statements(statements: Iterable[Statement]) -> str:
    """The statements, one to a line."""
    return "\n".join("".join(map(_show_phrase, each.phrases)).strip() for each in statements)


def show_fitted(
    statements: Iterable[Statement],
    names: Iterable[str],
    values: Iterable[float],
    digits: int,
    inline: bool,
) -> str:
    """The statements, with each parameter's value in its place, or else on a line of its own."""
    rounded = {Name(n): float(f"{v:.{digits}g}") for n, v in zip(names, values, strict=False)}
    if inline:
        inserted = partial(with_values, values=rounded)
        return show_statements(each.rewritten(inserted) for each in statements)
    stated = (tree.Equation(name, tree.number(value)) for name, value in rounded.items())
    return show_statements([*statements, *stated])


def _show_phrase(phrase: tree.Phrase) -> str:
    word, expression = phrase
    before = "" if word in ("", ",", ":") else " "
    least = _PRECEDENCE["+"] if word in RELATIONS else LOOSEST["or"]
    return before + word + ("" if expression is None else " " + show(expression, least))


def show(expression: Expression, least: int = LOOSEST["or"]) -> str:
    """The expression, in brackets if its precedence is below `least`."""
    leaf = tree.leaves(show_number, _show_name)
    return _bracketed(expression, tree.fold(expression, leaf, show_applied), least)


def _show_name(name: Name) -> str:
    if compared := name.comparison:
        return f'{quote(compared[0])} == "{compared[1]}"'
    return quote(name.name) + "'" * name.primes


def _bracketed(expression: Expression, text: str, least: int) -> str:
    return f"({text})" if _PRECEDENCE.get(expression.operation, least) < least else text


def show_number(value: float) -> str:
    """The shortest text that reads back as this value."""
    plain = repr(float(value)).removesuffix(".0")
    # Past seven digits, an exponent may be easier to read.
    if value < 1e7:
        return plain
    short = next(text for digits in range(17) if float(text := f"{value:.{digits}e}") == value)
    return min(plain, short, key=len)


def show_applied(part: Apply, texts: list[str]) -> str:
    """An operation, given the text of each of its arguments."""
    if part.operation not in _PRECEDENCE:
        head, *listed = texts if part.operation == tree.AT else [part.operation, *texts]
        return f"{head}({', '.join(listed)})"
    own = _PRECEDENCE[part.operation]
    if part.operation == "neg":
        return "-" + _bracketed(part.arguments[0], texts[0], own)
    if part.operation == "not":
        # Without brackets, `not -x` would be a parameter called not, less x.
        return f"not ({texts[0]})"
    # A power groups from the right, a comparison not at all, and all else from the left.
    least = (own + 1, own - 1) if part.operation == "^" else (own + (own == 0), own + 1)
    sign = f" {part.operation} " if own <= _PRECEDENCE["+"] else part.operation
    return sign.join(map(_bracketed, part.arguments, texts, least))


def with_values(expression: Expression, values: dict[Name, float]) -> Expression:
    """Numbers in place of names, with each term's sign moved to its front."""
    by_label = {name.label: value for name, value in values.items()}

    def change(part: Expression) -> Expression:
        if part.label in by_label:
            return tree.number(by_label[part.label])
        if part.operation == "+":
            first, links = tree.chain(part.arguments[1], tree.PRODUCT)
            if first.operation == "neg":
                term = first.arguments[0]
                for link in links:
                    term = _without_one(apply(link.operation, term, link.arguments[1]))
                return apply("-", part.arguments[0], term)
        return _without_one(part)

    return tree.rewrite(expression, change)


def _without_one(part: Expression) -> Expression:
    return part.arguments[1] if part.operation == "*" and part.arguments[0] == Number(1) else part
