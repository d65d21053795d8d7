"""The terms that a plant may lack, and how much each would gain if the errors were linear in it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from nullcline.families.driven.fitting import Linearized
from nullcline.families.driven.plant import SHAPE, Plant, Term
from nullcline.families.driven.simulation import Simulation
from nullcline.language.evaluation import evaluate
from nullcline.language.printer import show_number
from nullcline.shapes import PerRow

# Of a variable's range: where a kink is tried.
_KINKS = np.array([0.06, 0.14, 0.25, 0.37, 0.5, 0.63, 0.75, 0.86, 0.94, 0.99])
# Of the rows: a kink with fewer on one side would fit a few of them by chance.
_LEAST_SIDE = 0.01
# Of a variable's largest size: the widths over which a sign is smoothed.
_WIDTHS = 0.02, 0.25
# The shares of the rows below a rim that is tried; and of what is above it, that spills in a row.
_RIMS, _SPILLING = (0.85, 0.95), 0.5
# With more variables, only linear terms and functions of one are offered.
_MOST_FOR_PRODUCTS = 6
# A term of which the others leave less than this share adds nothing new.
_LEAST_NEW = 1e-5
# The part of a variable within a limit of either sign, and the part beyond it.
_WITHIN, _BEYOND = "min(max({0}, -a), a)", "max({0} - a, 0) + min({0} + a, 0)"


class Offer(NamedTuple):
    """A term, with a first value of its shape; and the sign that its coefficient must have."""

    term: Term
    shape: float = 0.0
    sign: int = 0


def promising(fit: Simulation, most: int) -> list[Simulation]:
    """The plant with each of the terms that gain most for their cost, at a coefficient of 0."""
    local, plant = Linearized(fit), fit.plant
    if not np.isfinite(local.jacobian).all():
        return []
    sizes = np.linalg.norm(local.jacobian, axis=0) + 1e-300
    basis = np.linalg.qr(local.jacobian / sizes)[0]
    errors = local.errors - basis @ (local.errors @ basis)
    raw, shaped = plant.scopes(fit.states.T, fit.inputs.T)
    gains: dict[Term, tuple[float, Offer]] = {}
    for place in (*plant.states, *plant.inputs, *plant.outputs):
        scope = raw if place in plant.inputs else shaped
        offers = [
            each
            for each in _offers(fit, place, scope)
            if each.term.has_shape or each.term not in plant.terms
        ]
        if not offers:
            continue
        values = np.empty((len(fit.rows), len(offers)))
        for at, (term, shape, _) in enumerate(offers):
            values[:, at] = evaluate(term.expression, scope | {SHAPE: np.float64(shape)})
        effects = local.effects(place, values)
        whole = np.einsum("ij,ij->j", effects, effects)
        new, slopes = whole - np.sum((basis.T @ effects) ** 2, axis=0), errors @ effects
        for offer, slope, own, size in zip(offers, slopes, new, whole, strict=True):
            if own > _LEAST_NEW**2 * size and offer.sign * slope <= 0:
                gain = slope**2 / own / plant.cost(offer.term)
                gains[offer.term] = max(gains.get(offer.term, (-1.0, offer)), (gain, offer))
    best = sorted(gains.values(), reverse=True)[:most]
    return [
        replace(fit, plant=plant.with_entries([*plant.entries, (term, 0.0, shape)]))
        for _, (term, shape, _) in best
    ]


def freed(fit: Simulation) -> Iterator[Simulation]:
    """The plant with each dead time that it lacks, and with a limit for each direction in place of
    each that serves both."""
    plant = fit.plant
    for added in np.diag(fit.rows.least_delays)[fit.rows.signals.may_lag & (plant.dead_times == 0)]:
        yield replace(fit, plant=plant.with_dead_times(plant.dead_times + added))
    for at, (term, coefficient, limit) in enumerate(plant.entries):
        if term.text == _BEYOND.format(name := term.place):
            entries = plant.entries
            entries[at : at + 1] = [
                (Term(name, f"{side}({name} - a, 0)"), coefficient, sign * limit)
                for side, sign in (("max", 1), ("min", -1))
            ]
            yield replace(fit, plant=plant.with_entries(entries))


def overflowing(fit: Simulation) -> Iterator[Simulation]:
    """The plant with a limit on a lag, beyond which what it would store is passed on at once. The
    two kinks of that gain little apart, and nothing while they are gentle."""
    plant, rate = fit.plant, _SPILLING / fit.rows.data.spacing
    for lag, speed, _ in plant.entries:
        name, kink = lag.place, f"max({lag.place} - a, 0)"
        if not lag.is_lag or speed <= 0 or Term(name, kink) in plant.terms:
            continue
        fed = [(term.place, each) for term, each, _ in plant.entries if term.text == name]
        for limit in np.quantile(fit.states[:, plant.states.index(name)], _RIMS):
            added = [(Term(place, kink), rate * each / speed, limit) for place, each in fed]
            added.append((Term(name, kink), -rate, limit))
            yield replace(fit, plant=plant.with_entries([*plant.entries, *added]))


def _offers(fit: Simulation, place: str, scope: dict[str, PerRow]) -> Iterator[Offer]:
    plant = fit.plant
    varying = [name for name, values in scope.items() if np.ptp(values) > 0]
    states = [name for name in plant.states if name in varying]
    if place in plant.outputs:
        # The sensor's own curve; and what an input does to it at once.
        own = f"x{place[1:]}"
        yield from _curves(plant, place, own, scope[own]) if own in varying else ()
        yield from (Offer(Term(place, name)) for name in plant.inputs if name in varying)
    elif place in plant.inputs:
        if place in varying:
            yield from _curves(plant, place, place, scope[place])
            yield from _limits(place, scope[place])
        # A force that acts where the input does. With one such place, that is a term of its rate.
        if sum(place in each.variables for each in plant.terms if each.place != place) > 1:
            for name in states:
                yield from _frictions(place, name, scope[name])
    else:
        is_linked = place in plant.links
        if not is_linked:
            yield Offer(Term(place, "1"))
        yield from (
            Offer(Term(place, name)) for name in varying if not is_linked or name in plant.inputs
        )
        for name in states:
            yield from _curves(plant, place, name, scope[name])
            if plant.links.get(place) != name:
                yield from _frictions(place, name, scope[name])
        if len(varying) <= _MOST_FOR_PRODUCTS:
            centred = [_centred(name, scope[name]) for name in varying]
            yield from (Offer(Term(place, f"{a}*{b}")) for a, b in combinations(centred, 2))
            yield from (Offer(Term(place, f"{a}^2*{b}")) for a, b in permutations(centred, 2))


def _curves(plant: Plant, place: str, name: str, values: PerRow) -> Iterator[Offer]:
    """Powers, a root, a sine and kinks of one variable."""
    low, high, centred = values.min(), values.max(), _centred(name, values)
    yield from (Offer(Term(place, f"{centred}^{power}")) for power in (2, 3))
    if -0.02 * high < low < 0.7 * high:
        # At zero its slope would be infinite.
        yield Offer(Term(place, f"sqrt(max({name}, {_rounded(1e-4 * high, 1)}))"))
    is_measured = name in plant.states[: len(plant.outputs)]
    # An angle in radians.
    if is_measured and place in plant.states and 1 < high - low < 30:
        yield from (Offer(Term(place, f"{wave}({name})")) for wave in ("sin", "cos"))
    # What a limit takes from one rate may go to another.
    known = [
        shape
        for term, _, shape in plant.entries
        if term.variables == (name,) and term.has_shape and not term.is_odd
    ]
    for kink in (*(low + (high - low) * _KINKS), *known):
        above = np.mean(values > kink)
        if not _LEAST_SIDE < above < 1 - _LEAST_SIDE:
            continue
        if place == name:
            # An input's gain is that of its steepest part, so that no coefficient runs away.
            yield from (
                Offer(Term(place, f"{side}({name} - a, 0)"), kink, -1) for side in ("min", "max")
            )
        else:
            yield Offer(Term(place, f"{'max' if above < 0.5 else 'min'}({name} - a, 0)"), kink)


def _limits(name: str, values: PerRow) -> Iterator[Offer]:
    """A dead zone and a saturation that are alike in both directions."""
    if values.min() < 0 < values.max():
        for limit in np.abs(values).max() * np.r_[0.02, _KINKS]:
            if _LEAST_SIDE < np.mean(np.abs(values) > limit) < 1 - _LEAST_SIDE:
                yield from (
                    Offer(Term(name, each.format(name)), limit, -1) for each in (_WITHIN, _BEYOND)
                )


def _frictions(place: str, name: str, values: PerRow) -> Iterator[Offer]:
    """Of a state that changes sign: dry and quadratic friction, and a slope for each direction."""
    if _LEAST_SIDE < np.mean(values > 0) < 1 - _LEAST_SIDE:
        yield Offer(Term(place, f"abs({name})"))
        yield Offer(Term(place, f"{name}*abs({name})"))
        for width in _WIDTHS:
            yield Offer(Term(place, f"tanh({name}/a)"), width * np.abs(values).max())


def _centred(name: str, values: PerRow) -> str:
    """Less a round number in its range, if that lies far from zero."""
    middle, width = (values.max() + values.min()) / 2, np.ptp(values)
    if abs(middle) < 1.5 * width:
        return name
    digits = 2 + int(np.log10(abs(middle) / width))
    return f"({name} {'-' if middle > 0 else '+'} {_rounded(abs(middle), digits)})"


def _rounded(value: float, digits: int) -> str:
    return show_number(float(f"{value:.{digits}g}"))
