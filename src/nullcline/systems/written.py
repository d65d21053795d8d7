"""Typed equations as a model with no data: every parameter has a given value."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from nullcline.arguments import check_finite
from nullcline.errors import NullclineError, listed, suggest
from nullcline.language.events import Event
from nullcline.language.ode_parser import parse
from nullcline.language.parser import mistake
from nullcline.language.reactions import as_rates
from nullcline.language.resolver import rebuild
from nullcline.language.tree import Equation, Name, Statement, names, only
from nullcline.models.base import Model
from nullcline.models.equations import Equations

Kind = TypeVar("Kind", bound=Model)


def from_text(text: str, values: Mapping[str, float], inputs: Sequence[str] = ()) -> Equations:
    """The model, whose columns are the states and the named expressions that nothing uses."""
    statements = as_rates(text, parse(text))
    _refuse_columns(text, statements)
    used = {name.name for each in statements for name in names(*each.values)}
    observed: dict[str, Name] = {}
    for equation in only(Equation, statements):
        name, primes = equation.target.name, equation.target.primes
        observed |= {name + "'" * k: Name(name, k) for k in range(primes)}
        if not primes and name not in used and names(equation.value):
            observed[name] = Name(name)
    defined = {each.target.name for each in only(Equation, statements)}
    system = rebuild(text, observed, tuple(name for name in inputs if name in used - defined))
    if system.nets:
        raise NullclineError("A net(...) has no value until it is fitted. Write the term out.")
    model = with_parameters(Equations.of(system, np.zeros(len(system.parameters))), values)
    if missing := [name for name in system.parameters if name not in values]:
        raise NullclineError(
            f"The parameters {listed(missing)} have no value. Add a line such as "
            f"{missing[0]} = 1 to the equations."
        )
    return model


def _refuse_columns(text: str, statements: Sequence[Statement]) -> None:
    for event in (each for each in only(Event, statements) if each.is_dose):
        target = event.changes[0].target
        remedy = f"State the times, as in at 0, 12: {target.label} += 100."
        raise mistake(text, target.at, f"there is no table here whose rows give doses. {remedy}")
    for name in names(*(value for each in statements for value in each.values)):
        if name.comparison:
            message = "there is no table here with a column of text. Use a parameter of 0 or 1."
            raise mistake(text, name.at, message)


def with_parameters(model: Kind, values: Mapping[str, float]) -> Kind:
    """The model with these of its named parameters changed."""
    theta, known = np.array(model.theta, dtype=float), model.parameter_names
    for name, value in values.items():
        if name not in known:
            raise NullclineError(
                f"{name!r} is not a parameter; the parameters are "
                f"{listed(known) or 'none'}.{suggest(str(name), known)}"
            )
        check_finite(name, value)
        theta[known.index(name)] = value
    return model.replace(theta=theta)
