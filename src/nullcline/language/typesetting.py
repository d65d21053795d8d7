"""Statements as mathematics, in LaTeX or in MathML. A name is always escaped."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from nullcline.language.printer import show
from nullcline.language.tree import AT, Apply, Equation, Expression, Name, Number, Relation, Start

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
    **{letter: f"$\\{name}$" for name, letter in _LETTERS.items()},
}
_BINDING = {"+": 1, "-": 1, "neg": 2, "*": 2, "/": 3, "^": 4}


@dataclass(frozen=True)
class Notation:
    """Templates, and how a letter and a user's text are written."""

    number: str
    sign: str
    minus: str
    product: str
    times: str
    fraction: str
    power: str
    subscript: str
    prime: str
    root: str
    brackets: str
    function: str
    letter: Callable[[str], str]
    text: Callable[[str], str]

    def pieces(self, statement: Equation | Start | Relation) -> list[str]:
        """Cut before each term and each side, where a line may break."""
        sign = "="
        if isinstance(statement, Relation):
            sides, sign = statement.sides, statement.sign
        elif isinstance(statement, Start):
            when = Name("start") if statement.time is None else Name(f"{statement.time:g}")
            sides = Apply(AT, (statement.target, when)), statement.value
        else:
            sides = statement.target, statement.value
        found = []
        for index, side in enumerate(sides):
            first, *rest = self._terms(side)
            found += [
                self.sign.format(html.escape(sign) if "<mo>" in self.sign else sign) * bool(index)
                + first,
                *rest,
            ]
        return found

    def _terms(self, expression: Expression) -> list[str]:
        if not (isinstance(expression, Apply) and expression.operation in "+-"):
            return [self.write(expression)]
        left, right = expression.arguments
        sign = self.minus if expression.operation == "-" else "+"
        return [*self._terms(left), self.sign.format(sign) + self._later(right)]

    def _later(self, expression: Expression) -> str:
        """A term or factor that follows another, where a leading minus needs brackets."""
        return self.write(expression, 3 if show(expression).startswith("-") else 2)

    def write(self, expression: Expression, least: int = 0) -> str:
        if isinstance(expression, Name):
            return self._name(expression.name) + self.prime * expression.primes
        if isinstance(expression, Number):
            digits, _, exponent = show(expression).partition("e")
            if not exponent:
                return self.number.format(digits)
            power = self.sign.format(self.minus) * (int(exponent) < 0) + self.number.format(
                abs(int(exponent))
            )
            text = (
                self.number.format(digits)
                + self.times
                + self.power.format(self.number.format(10), power)
            )
            return self.brackets.format(text) if least > 2 else text
        text = self._applied(expression)
        return self.brackets.format(text) if _BINDING.get(expression.operation, 5) < least else text

    def _applied(self, expression: Apply) -> str:
        operation, arguments = expression.operation, expression.arguments
        first, last = arguments[0], arguments[-1]
        if operation in "+-":
            return "".join(self._terms(expression))
        if operation == "neg":
            return self.sign.format(self.minus) + self._later(first)
        if operation == "*":
            joint = self.times if show(last)[0] in "0123456789." else self.product
            return self.write(first, 2) + joint + self._later(last)
        if operation == "/":
            return self.fraction.format(self.write(first), self.write(last))
        if operation == "^":
            return self.power.format(self.write(first, 5), self.write(last))
        if operation == "sqrt":
            return self.root.format(self.write(first))
        head = self.write(first) if operation == AT else self.function.format(operation)
        listed = self.sign.format(",").join(map(self.write, arguments[operation == AT :]))
        return head + self.brackets.format(listed)

    def _name(self, name: str) -> str:
        if name == "dW":
            return self.function.format("d") + self.letter("W")
        found = re.fullmatch(r"([A-Za-z]+)(?:_([A-Za-z0-9]+)|([0-9]+))?", name)
        if not found or not (len(found[1]) == 1 or found[1] in _LETTERS):
            return self.text(name)
        index = found[2] or found[3]
        return (
            self.subscript.format(self.letter(found[1]), self.text(index))
            if index
            else self.letter(found[1])
        )


LATEX = Notation(
    number="{}",
    sign=" {} ",
    minus="-",
    product=r"\, ",
    times=r" \times ",
    fraction=r"\frac{{{}}}{{{}}}",
    power="{{{}}}^{{{}}}",
    subscript="{}_{{{}}}",
    prime="'",
    root=r"\sqrt{{{}}}",
    brackets=r"\left({}\right)",
    function=r"\mathrm{{{}}}",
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
    minus="−",
    product='<mspace width="0.17em"></mspace>',
    times="<mo>×</mo>",
    fraction="<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>",
    power="<msup><mrow>{}</mrow><mrow>{}</mrow></msup>",
    subscript="<msub>{}{}</msub>",
    prime='<mo lspace="0" rspace="0">′</mo>',
    root="<msqrt>{}</msqrt>",
    brackets="<mrow><mo>(</mo>{}<mo>)</mo></mrow>",
    function="<mtext>{}</mtext>",
    letter=lambda name: f'<mtext class="letter">{_LETTERS.get(name, name)}</mtext>',
    text=lambda name: f"<mtext>{html.escape(name)}</mtext>",
)
