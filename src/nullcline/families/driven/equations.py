"""A fitted plant as equations in the user's names."""

from collections.abc import Iterator
from itertools import count

from nullcline.data.column_roles import Roles
from nullcline.families.driven.plant import SHAPE, Plant, Term
from nullcline.families.driven.simulation import Simulation
from nullcline.families.sparse.formulas import total, with_named_terms
from nullcline.inference.estimate import EXACT, Estimate
from nullcline.language.printer import show
from nullcline.language.tree import Equation, Expression, Name, apply, chain, rewrite
from nullcline.models.dead_times import with_dead_times
from nullcline.models.equations import Equations

# Of a state's scale: a sign that is smoothed over less than this is taken for dry friction.
_DRY = 0.01


def as_estimate(fit: Simulation, noise: str, dry: bool = False) -> Estimate:
    """With the free runs as its nodes. If `dry`, narrow smoothed signs become signs that stick."""
    data, plant = fit.rows.data, fit.plant
    model, order = _as_equations(plant, data.roles, dry_frictions(fit) if dry else [])
    scales = fit.scales.copy()
    for state, scale in zip(plant.measured_states, data.scales, strict=True):
        if state is not None:
            scales[state] = scale
    late = with_dead_times(model, plant.dead_times)
    estimate = Estimate.begin(data, late, fit.states[:, order], scales[order], noise)
    estimate = estimate.with_process(level=EXACT).but(converged=True)
    return estimate.with_solver(counts=fit.step_counts, most_steps=256)


def dry_frictions(fit: Simulation) -> list[int]:
    """The places of the terms that are signs but for a narrow smoothing."""
    return [
        at
        for at, (term, _, width) in enumerate(fit.plant.entries)
        if term.is_friction and width < _DRY * fit.scales[fit.plant.states.index(term.variables[0])]
    ]


def _as_equations(plant: Plant, roles: Roles, dry: list[int]) -> tuple[Equations, list[int]]:
    """Without the dead times; and the place that each of its states has in the plant."""
    places = {each.place for each in plant.terms}
    raw = _state_names(plant, roles) | dict(zip(plant.inputs, map(Name, roles.inputs), strict=True))
    shaped = raw | {
        own: _unused(f"{name}_effective", roles)
        for own, name in zip(plant.inputs, roles.inputs, strict=True)
        if own in places
    }
    targets = {own: shaped[own] for own in plant.inputs}
    targets |= {own: Name(raw[own].name, raw[own].primes + 1) for own in plant.states}
    targets |= dict(zip(plant.outputs, map(Name, roles.outputs), strict=True))
    sums: dict[str, list[Expression]] = {own: [raw[own]] for own in plant.inputs}
    sums |= {own: [] for own in plant.states}
    sums |= {own: [raw[state]] for own, state in zip(plant.outputs, plant.states, strict=False)}
    values: dict[str, float] = {}
    for at, (term, coefficient, shape) in enumerate(plant.entries):
        names = raw if term.place in plant.inputs else shaped
        if term.is_link:
            sums[term.place].append(names[term.text])
            continue
        if at in dry:
            term = Term(term.place, f"sign({term.variables[0]})")
        label = f"{show(targets[term.place])}: {show(_renamed(term.expression, names))}"
        # Two kinks of one variable differ in their places alone.
        label = next(each for each in _numbered(label) if each not in values)
        values[label] = coefficient
        if term.has_shape:
            if shape > 0 or term.is_odd:
                values[f"{label}: {SHAPE}"] = shape
            else:
                term, values[f"{label}: {SHAPE}"] = (
                    Term(term.place, term.text.replace("- a", "+ a")),
                    -shape,
                )
        own = _renamed(term.expression, names | {SHAPE: Name(f"{label}: {SHAPE}")})
        sums[term.place].append(Name(label) if term.text == "1" else _times(Name(label), own))
    statements = [
        Equation(target, total(sums[own]))
        for own, target in targets.items()
        if own in places and target not in raw.values()
    ]
    observed = {column: Name(column) for column in roles.outputs}
    model = with_named_terms(statements, values, observed, roles.inputs)
    states = [raw[own] for own in plant.states]
    return model, [states.index(name) for name in model.system.state_names]


def _state_names(plant: Plant, roles: Roles) -> dict[str, Name]:
    """A state that is exactly the rate of another is written with a prime."""
    places, found = [each.place for each in plant.terms], dict[str, Name]()
    for state, own, column in zip(plant.states, plant.outputs, roles.outputs, strict=False):
        found[state] = _unused(f"{column}_state", roles) if own in places else Name(column)
    hidden = (_unused(f"h{number}", roles) for number in count(1))
    for state in plant.states:
        if state not in found:
            found[state] = next(hidden)
        if state in plant.links and places.count(state) == 1:
            found[plant.links[state]] = Name(found[state].name, found[state].primes + 1)
    return found


def _unused(name: str, roles: Roles) -> Name:
    while name in (*roles.outputs, *roles.inputs, roles.time, roles.run):
        name += "_"
    return Name(name)


def _numbered(label: str) -> Iterator[str]:
    yield label
    yield from (f"{label} ({number})" for number in count(2))


def _renamed(expression: Expression, names: dict[str, Name]) -> Expression:
    return rewrite(expression, lambda part: names.get(part.label, part))


def _times(factor: Expression, expression: Expression) -> Expression:
    """Grouped from the left, so that a product prints without brackets."""
    first, links = chain(expression, ("*",))
    found = apply("*", factor, first)
    for link in links:
        found = apply("*", found, link.arguments[1])
    return found
