"""Statements as mathematics, in LaTeX or in MathML. A name is always escaped."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from nullcline.language import tree
from nullcline.language.printer import LOOSEST, RELATIONS, show, show_number
from nullcline.language.reactions import NOTHING
from nullcline.language.tree import IF, Apply, Expression, Name, Statement

_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LETTERS = dict(zip(_NAMES.split(), "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ", strict=True))
_LATEX_ESCAPES = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{letter: f"$\\{name}$" for name, letter in _LETTERS.items()},
}
# A fraction's bar and a raised exponent group by themselves, so this differs from the printer's.
_PRECEDENCE = {IF: -4, **LOOSEST, "+": 1, "-": 1, "neg": 2, "*": 2, "/": 3, "^": 4}
_MAIN_SIGNS = ("=", "~", "<", "->", ":", "+=", "-=", "by")
# Fractions stacked higher are unreadable, and TeX and browsers fail at a few hundred.
_MOST_STACKED = 6


@dataclass(frozen=True)
class Notation:
    """Templates, and how a letter and a user's text are written."""

    number: str
    sign: str
    # The signs that are not written as they are typed.
    signs: dict[str, str]
    word: str
    product: str
    times: str
    fraction: str
    power: str
    subscript: str
    prime: str
    sqrt: str
    brackets: str
    function: str
    quotation: str
    nothing: str
    # What opens the cases of an `if`; each with its condition; and the last, which closes them.
    cases: tuple[str, str, str]
    letter: Callable[[str], str]
    text: Callable[[str], str]

    def pieces(self, statement: Statement) -> list[str]:
        """The typeset statement, cut before each term and each side, where a line may break."""
        found: list[str] = []
        for sign, side in statement.phrases:
            if side is None or side is NOTHING:
                found.append(self._sign(sign) + ("" if side is None else self.nothing))
                continue
            first, links = tree.chain(side, tree.SUM)
            opening = self.write(first)
            if links or (sign in RELATIONS and first.operation != IF):
                opening = self._bracketed(first, opening, 1)
            found.append(self._sign(sign) + opening)
            for link in links:
                term = link.arguments[1]
                found.append(self._sign(link.operation) + self._following(term, self.write(term)))
        return found

    def halves(self, statement: Statement) -> tuple[str, str]:
        """The typeset statement, cut before its main sign; or before all, if it has none."""
        pieces, signs = self.pieces(statement), tuple(map(self._sign, _MAIN_SIGNS))
        at = next((at for at, piece in enumerate(pieces) if piece.startswith(signs)), 0)
        return "".join(pieces[:at]), "".join(pieces[at:])

    def write(self, expression: Expression) -> str:
        """The typeset expression."""
        return tree.fold(expression, tree.leaves(self._number, self._primed), self._applied)

    def _sign(self, sign: str) -> str:
        if not sign or sign[0].isalpha():
            return sign and self.word.format(sign)
        return self.sign.format(self.signs.get(sign, sign))

    def _bracketed(self, part: Expression, text: str, least: int) -> str:
        is_scientific = part.constant is not None and "e" in show(part)
        own = _PRECEDENCE.get("*" if is_scientific else part.operation, least)
        return self.brackets.format(text) if own < least else text

    def _following(self, part: Expression, text: str) -> str:
        """A term or factor that follows another, where a leading minus needs brackets."""
        return self._bracketed(part, text, 3 if show(part).startswith("-") else 2)

    def _primed(self, name: Name) -> str:
        if compared := name.comparison:
            quoted = self.quotation.format(self.text(compared[1]))
            return self._name(compared[0]) + self._sign("==") + quoted
        return self._name(name.name) + self.prime * name.primes

    def _number(self, value: float) -> str:
        digits, _, exponent = show_number(value).partition("e")
        if not exponent:
            return self.number.format(digits)
        power = self.power.format(self.number.format(10), self.write(tree.number(int(exponent))))
        return self.number.format(digits) + self.times + power

    def _applied(self, part: Apply, texts: list[str]) -> str:
        operation, first, last = part.operation, part.arguments[0], part.arguments[-1]
        if operation in tree.SUM:
            left = self._bracketed(first, texts[0], 1)
            return left + self._sign(operation) + self._following(last, texts[1])
        if operation in LOOSEST:
            least = _PRECEDENCE[operation] + (operation not in ("and", "or"))
            *before, after = map(self._bracketed, part.arguments, texts, (least, least))
            return "".join([*before, self._sign(operation), after])
        if operation == IF:
            opening, case, closing = self.cases
            rest = texts[2].removeprefix(opening) if last.operation == IF else closing % texts[2]
            return opening + case % (texts[1], texts[0]) + rest
        if operation == "neg":
            return self._sign("-") + self._following(first, texts[0])
        if operation == "*":
            joint = self.times if show(last)[0].isdigit() else self.product
            return self._bracketed(first, texts[0], 2) + joint + self._following(last, texts[1])
        if operation == "/":
            links = tree.chain(first, tree.PRODUCT)[1]
            if sum(link.operation == "/" for link in links) < _MOST_STACKED:
                return self.fraction.format(*texts)
            return texts[0] + self.times + self.fraction.format(self.number.format(1), texts[1])
        if operation == "^":
            return self.power.format(self._bracketed(first, texts[0], 5), texts[1])
        if operation == "sqrt":
            return self.sqrt.format(texts[0])
        head, *listed = texts if operation == tree.AT else [self.function.format(operation), *texts]
        return head + self.brackets.format(self._sign(",").join(listed))

    def _name(self, name: str) -> str:
        if name == "dW":
            return self.function.format("d") + self.letter("W")
        found = re.fullmatch(r"([A-Za-z]+)(?:_([A-Za-z0-9]+)|([0-9]+))?", name)
        if not found or not (len(found[1]) == 1 or found[1] in _LETTERS):
            return self.text(name)
        letter, index = self.letter(found[1]), found[2] or found[3]
        return self.subscript.format(letter, self.text(index)) if index else letter


LATEX = Notation(
    number="{}",
    sign=" {} ",
    signs={
        "~": r"\sim",
        "<=": r"\le",
        ">=": r"\ge",
        "==": "=",
        "!=": r"\ne",
        "->": r"\to",
        "+=": r"\mathrel{+}=",
        "-=": r"\mathrel{-}=",
    },
    word=r" \text{{ {} }} ",
    product=r"\, ",
    times=r" \times ",
    fraction=r"\frac{{{}}}{{{}}}",
    power="{{{}}}^{{{}}}",
    subscript="{}_{{{}}}",
    prime="'",
    sqrt=r"\sqrt{{{}}}",
    brackets=r"\left({}\right)",
    function=r"\mathrm{{{}}}",
    quotation=r"\text{{``}}{}\text{{''}}",
    nothing=r"\emptyset",
    cases=(r"\begin{cases} ", r"%s & \text{if } %s \\ ", r"%s & \text{otherwise} \end{cases}"),
    letter=lambda name: f"{{\\{name}}}" if name in _LETTERS else name,
    text=lambda name: (
        "\\text{"
        + "".join(_LATEX_ESCAPES.get(c, c if c.isprintable() else " ") for c in name)
        + "}"
    ),
)
MATHML = Notation(
    number="<mn>{}</mn>",
    sign="<mo>{}</mo>",
    signs={
        "-": "−",
        "<": "&lt;",
        ">": "&gt;",
        "~": "∼",
        "<=": "≤",
        ">=": "≥",
        "==": "=",
        "!=": "≠",
        "->": "→",
        "-=": "−=",
    },
    word="<mtext>&#160;{}&#160;</mtext>",
    product='<mspace width="0.17em"></mspace>',
    times="<mo>×</mo>",
    fraction="<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>",
    power="<msup><mrow>{}</mrow><mrow>{}</mrow></msup>",
    subscript="<msub>{}{}</msub>",
    prime='<mo lspace="0" rspace="0">′</mo>',
    sqrt="<msqrt>{}</msqrt>",
    brackets="<mrow><mo>(</mo>{}<mo>)</mo></mrow>",
    function="<mtext>{}</mtext>",
    quotation="<mtext>“</mtext>{}<mtext>”</mtext>",
    nothing="<mtext>∅</mtext>",
    cases=(
        "<mrow><mo>{</mo><mtable>",
        "<mtr><mtd>%s</mtd><mtd><mtext>if&#160;</mtext>%s</mtd></mtr>",
        "<mtr><mtd>%s</mtd><mtd><mtext>otherwise</mtext></mtd></mtr></mtable></mrow>",
    ),
    letter=lambda name: f'<mtext class="letter">{_LETTERS.get(name, name)}</mtext>',
    text=lambda name: f"<mtext>{html.escape(name)}</mtext>",
)
