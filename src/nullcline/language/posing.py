"""Whether a field's equations, conditions and data can determine it."""

from collections.abc import Collection

import numpy as np

from nullcline.errors import NullclineError, listed
from nullcline.language.evaluation import value_of
from nullcline.language.field_system import Condition, FieldSystem
from nullcline.language.tree import Expression
from nullcline.shapes import Corner, Float


def periodic_sides(system: FieldSystem, low: Corner, high: Corner) -> tuple[bool, ...]:
    """Where every field is set equal at both ends, and nothing else is said of those ends."""
    found = []
    for side in range(len(low)):
        on_side = [each for each in system.conditions if each.places[0][side] is not None]
        joined = [_joined(system, each, side, (low[side], high[side])) for each in on_side]
        spatial = side > 0 or not system.timed
        found.append(spatial and set(joined) == set(range(len(system.fields))))
    return tuple(found)


def _joined(system: FieldSystem, condition: Condition, side: int, ends: tuple[float, float]) -> int:
    """The field whose value or slope it sets equal at both ends; -1 for any other condition."""
    plain = all(each.label for each in condition.residual.arguments)
    kinds = {each[1:] for each in system.derivatives(condition.residual).values()}
    at = sorted(value for place in condition.places for value in place if value is not None)
    return kinds.pop()[0] if plain and len(kinds) == 1 and (*at,) == ends else -1


def check_posed(
    system: FieldSystem,
    periodic: tuple[bool, ...],
    measured: Collection[str],
    points: Float[np.ndarray, "rows coordinates"],
) -> None:
    """Refuse too few equations, or fewer conditions than their orders ask and data replace."""
    if len(system.equations) < len(system.fields) - len(measured):
        raise NullclineError(
            f"There are {len(system.equations)} equations for the fields {listed(system.fields)}. "
            "Add an equation, or measure a field."
        )
    if system.parameters and not measured:
        raise NullclineError(
            f"Finding {listed(system.parameters)} needs data. Give a table, or give each a value "
            f"with a line such as {system.parameters[0]} = 1."
        )
    for side, name in enumerate(system.coordinates):
        # Data at one time, or at one place, stand in for conditions there and no others.
        if periodic[side] or (measured and np.ptp(points, axis=0).all()):
            continue
        given = sum(each.places[0][side] is not None for each in system.conditions)
        if len(np.unique(points[:, side])) <= 1:
            given += len(measured)
        if given < (needed := _order(system, side)):
            place = ", ".join("0" if each == name else each for each in system.coordinates)
            kind = "initial" if name == "t" else "boundary"
            noun = "conditions" if needed > 1 else "condition"
            raise NullclineError(
                f"The equations need {needed} {kind} {noun} in {name}, and "
                f"have {given}. Add lines such as {system.fields[0]}({place}) = 0, or give data "
                f"from all over the domain."
            )


def _order(system: FieldSystem, side: int) -> int:
    """The order of the whole system along one coordinate."""
    from scipy.optimize import linear_sum_assignment

    orders = np.zeros((len(system.equations), len(system.fields)), dtype=int)
    for row, equation in enumerate(system.equations):
        for _, field, taken in system.derivatives(equation).values():
            orders[row, field] = max(orders[row, field], taken[side])
    return int(orders[linear_sum_assignment(orders, maximize=True)].sum())


def check_scale(system: FieldSystem) -> None:
    """Refuse an equation that holds for any field once all its coefficients are zero."""
    for equation in system.equations:
        zeros = dict.fromkeys(system.parameters, 0.0)
        if np.all(_probed(system, equation, zeros) == 0):
            raise NullclineError(
                "Every term of an equation has an unknown coefficient, so zero for all would fit "
                "any data. Give one of them a value."
            )


def check_explicit(system: FieldSystem) -> None:
    """Refuse equations that do not give each field's rate, which a Runge-Kutta step needs."""
    rate = (1, *[0] * (len(system.coordinates) - 1))
    used = system.derivatives(*system.equations)
    timed = {label: each for label, each in used.items() if system.timed and each[2][0]}
    wanted = {(field, rate) for field in range(len(system.fields))}
    explicit = {each[1:] for each in timed.values()} == wanted
    explicit &= len(system.equations) == len(system.fields)
    for equation in system.equations:
        at = [_probed(system, equation, dict.fromkeys(timed, size)) for size in (0.0, 1.0, 2.0)]
        # The second difference of a linear function is rounding alone.
        explicit &= not np.any(np.abs(at[0] + at[2] - 2 * at[1]) > 1e-9 * np.abs(at).sum(axis=0))
    if not explicit:
        name = system.fields[0]
        raise NullclineError(
            f"The discrete method needs one equation for each field, linear in its rate {name}_t, "
            f"with no other time derivative. Write {name}_tt as two fields, or use the method "
            "continuous."
        )


def _probed(
    system: FieldSystem, expression: Expression, fixed: dict[str, float]
) -> Float[np.ndarray, " 4"]:
    """Its value at a few arbitrary values of all that is not fixed."""
    rng, used = np.random.default_rng(0), system.uses(expression)
    values = {label: rng.uniform(0.2, 1, 4) for label in sorted(used)}
    values |= {label: np.full(4, value) for label, value in fixed.items()}
    with np.errstate(all="ignore"):
        return np.broadcast_to(value_of(expression, system.definitions, values), 4)
