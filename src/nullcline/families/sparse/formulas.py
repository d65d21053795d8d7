"""A selection of library terms as equations in the user's names."""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np

from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.learned.shelf import Shelf
from nullcline.language.printer import show, show_statements, unquoted, with_values
from nullcline.language.system import rebuild
from nullcline.language.tree import Equation, Expression, Name, Number, apply, rewrite
from nullcline.models.equations import Equations
from nullcline.models.library import Term, saturation_index


def as_equations(
    shelf: Shelf, estimate: Estimate, slots: tuple[int, ...], driven: Collection[int] = ()
) -> tuple[Estimate, list[int]]:
    """The same fit, with a parameter for each term that is named after it; and the place that
    each of its states had before. The `driven` states keep an equation of their own."""
    roles, chosen = estimate.data.roles, [shelf.slots[index] for index in slots]
    coefficients = shelf.coefficients(estimate, slots) * shelf.units[list(slots)]
    names = _state_names(shelf, {*driven, *(state for state, _ in chosen)})
    variables: list[Expression] = [*names, *map(Name, roles.inputs)]
    rates: dict[int, list[Expression]] = {state: [] for state in range(len(names))}
    for state, term in shelf.slots[: shelf.fixed]:
        rates[state].append(variables[term.factors[0][0]])
    values: dict[str, float] = {}
    for (state, term), coefficient in zip(chosen, coefficients, strict=True):
        constant = Name("K")
        if term.saturation:
            index, power = term.saturation
            constant = Name(f"K: {show(variables[index])}" + "^2" * (power == 2))
            log = estimate.model.theta[saturation_index(term.saturation, len(variables))]
            values[constant.name] = np.exp(power * log)
        name = f"{show(names[state])}': {term_text(term, variables)}"
        values[name] = coefficient
        rates[state].append(term.expression(Name(name), variables, constant))
    statements = [
        Equation(rate, total(rates[state]))
        for state, name in enumerate(names)
        if (rate := Name(name.name, name.primes + 1)) not in names
    ]
    observed = dict(zip(roles.outputs, names, strict=False))
    model = with_named_terms(statements, values, observed, roles.inputs)
    order = [names.index(name) for name in model.system.state_names]
    return estimate.with_model(model).but(
        nodes=estimate.nodes[:, order], scales=estimate.scales[order], slack=estimate.slack[order]
    ), order


def with_named_terms(
    equations: list[Equation],
    values: dict[str, float],
    observed: dict[str, Name],
    inputs: Sequence[str],
) -> Equations:
    """The model with these parameters, whose names lose the backticks of the states in them."""
    plain = dict(zip(map(Name, values), map(Name, unquoted(values)), strict=True))

    def renamed(part: Expression) -> Expression:
        return plain.get(part, part) if isinstance(part, Name) else part

    text = show_statements(Equation(e.target, rewrite(e.value, renamed)) for e in equations)
    system = rebuild(text, observed, inputs)
    known = {plain[Name(name)].name: value for name, value in values.items()}
    return Equations.of(system, np.array([known[name] for name in system.parameters]), inline=True)


def term_text(term: Term, variables: list[Expression]) -> str:
    one = Name("one ")
    return show(with_values(term.expression(one, variables, Name("K")), {one: 1.0}))


def total(terms: list[Expression]) -> Expression:
    return reduce(lambda left, right: apply("+", left, right), terms) if terms else Number(0.0)


def _state_names(shelf: Shelf, with_terms: set[int]) -> list[Name]:
    """A hidden state that is exactly the rate of another is written with a prime."""
    model = shelf.start.model
    names = [Name(name) for name in model.states]
    for parent, term in shelf.slots[: shelf.fixed]:
        if parent not in with_terms:
            names[term.factors[0][0]] = Name(names[parent].name, names[parent].primes + 1)
    return names
