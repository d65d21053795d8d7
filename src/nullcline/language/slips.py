"""What people type from habit of other languages, each with its remedy.

They are looked for only in a statement that has failed to parse, so none takes a name away.
"""

import re
from typing import TypeAlias

from nullcline.language.printer import QUOTED_NAME

# Patterns with their remedies. The first that is found is reported, at its group if it has one.
Slips: TypeAlias = tuple[tuple[str, str], ...]

_IF = "write a choice as if(t > 2, a, b), and a step as (t > 2)."
_EVENT = "write it as when v > 30: v = c, u += d."
_TIMES = "list the times and then a colon, as in at 0, 12, 24: A += 100."
_DRAW = "write a population as CL ~ lognormal(CL_pop, omega) by ID, a line for each parameter."
IN_EXPRESSIONS: Slips = (
    (r"&", "write and between two conditions."),
    (r"\|", "write or between two conditions, and abs(x) for a size."),
    (r"!(?!=)", "write not before a condition."),
    (r"[\w)]\s+(AND|OR)\s", "write and, or and not in small letters."),
    (r"[=(,]\s*(and|or)\s*\(", "and and or stand between two conditions, as in t > 1 and t < 2."),
    (r"[-+*/^]\s*(not)(?:\s*\(|\s+\w)", "put the condition in brackets, as in k*(not t > 2)."),
    (r"<>|~=", "write != for not equal."),
    (r"=>|=<", "write >= or <=, with the = last."),
    (r"\?", _IF),
    (r"[\w)]\s+(then|else)\b", _IF),
    (r"(?i)\b(ifelse|where|piecewise|heaviside|step)\s*\(", _IF),
)
IN_ODES: Slips = (
    (r"<->|<=>|[⇌↔⇄]", "write each direction by itself, as in A -> B : kf*A; B -> A : kr*B."),
    (r"^(?!\s*(?:at|when)\b)[^=:<]*(-->|=>|<-).*:", "write it as A + 2*B -> C : k*A*B^2."),
    (r"->[^:]*(->)", "write each reaction by itself, as in A -> B : k1*A; B -> C : k2*B."),
    (r"^\s*\w+\s*(:).*->", "a reaction takes no name; write it as A -> B : k*A."),
    (r"(?:^|\+)\s*([^\W\d]\w*)\s*\*[^:]*->", "the amount of a species is a number, as in 2*A."),
    (r"^\s*when\b[^:]*?[^<>=!+-](=)(?!=)[^:]*:", "when takes a comparison, such as v > 30."),
    (r"^\s*(when\b[^:]*[<>][^:]*$|(?:if|If|IF|When|WHEN)\b[^=]*[<>].*=)", _EVENT),
    (r"^\s*(?:at|when)\b.*:.*\b(and)\s+\w+'*\s*[-+]?=(?!=)", "put commas between the changes."),
    (r"^\s*(every\s+\w|at\s+t\s*=(?!=)|at\s+[\d.]+(?:\s+|\s*:\s*)\d)", _TIMES),
    (r"^[^:=]*\)\s*([-+]=)", "a start is set with =. For a dose at a time, write at 0: A += 100."),
    (r"[*/]=", "a change is +=, -= or =, as in at 12: A = 2*A."),
    (r"[-+]=.*[\w)]\s+(when|if)\s", "put the condition first, as in when v > 30: u += d."),
    (r"[-+]=(?!.*\bat\s).*[\w)]\s+(rate|for)\s", "write A += AMT at rate R, or A += AMT over D."),
    (r"^[^:]*[-+]=[^:]*(,)\s*\w+\s*[-+]=", "write each dose on a line of its own."),
    (r"^\s*correlated(\s*\(\s*(?!start)[^\W\d]|\s+\w+\s+\w)", "write it as correlated CL, V."),
    (r"((?:\bper\s|~.*\)\s*\|)\s*\w+\s*$|~\s*[-\d.].*\sby\s|^[^~=(]*,.*~)", _DRAW),
    (r"^[^=~]*\)\s*(~|by\s)", "give the start a name, as in x(0) = x0, and let x0 differ."),
    (r"^[^=(<>]*(==)", "an equation has one =; == is for comparisons."),
    (r"(?:^[^)]*=|[-+*/(,])\s*(steady)\s*\(", "steady() is a whole start: x(start) = steady()."),
    *IN_EXPRESSIONS,
)
IN_FIELDS: Slips = (
    (
        r"([-+]=|->|^\s*(?:at|when)\s.*:|\w\s+by\s)",
        "doses, events, reactions and by are not for fields.",
    ),
    (r"[^<>=!]=(?![=<>])[^(<>]*([<>])", "put a comparison in brackets, as in u(0, x) = (x < 0)."),
    *IN_EXPRESSIONS,
)
_NOT_CODE = re.compile(rf'{QUOTED_NAME}|"[^"\n]*"|#[^\n]*')


def unfitted_switch(parameter: str) -> str:
    """The remedy for a parameter that only places a switch, where no solver stops at switches."""
    return (
        f"{parameter} cannot be fitted, since it is only compared. Give it a value, or smooth the "
        f"step, as in (1 + tanh((t - {parameter})/0.1))/2."
    )


def slip_near(text: str, at: int, slips: Slips) -> tuple[int, str] | None:
    """The place and the remedy of one that is in the same statement as that place."""
    code = _NOT_CODE.sub(lambda found: (" " if found[0][0] == "#" else "_") * len(found[0]), text)
    begin = max(code.rfind(end, 0, at) for end in ";\n") + 1
    # Slips are made in what is typed by hand, and the patterns are slow on very long lines.
    statement = re.split("[;\n]", code[begin : begin + 500])[0]
    for pattern, remedy in slips:
        if found := re.search(pattern, statement):
            return begin + found.start(found.lastindex or 0), remedy
    return None
