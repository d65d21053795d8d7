"""A first network for a field."""

import numpy as np

from nullcline.backends.jax.field import BATCH
from nullcline.data.dataset import Data, half_range
from nullcline.families.fields.constraints import Residuals, conditions_of, equations_of, uniform
from nullcline.families.fields.guessing import stated_guesses
from nullcline.families.fields.reading import FieldSpecification
from nullcline.models.field import FieldNetwork
from nullcline.shapes import Float

# The size of the first weights. A deep network that starts smoother is all but linear.
_SHARPNESS = 2.0


def new_field(problem: FieldSpecification, data: Data, rng: np.random.Generator) -> FieldNetwork:
    """Random weights, with each field scaled to its data, or else to its conditions."""
    system, count = problem.system, len(problem.system.fields)
    model = FieldNetwork(
        np.zeros(0),
        system.fields,
        data.roles.outputs,
        (),
        middle=(problem.low + problem.high) / 2,
        half=(problem.high - problem.low) / 2,
        centre=np.zeros(count),
        size=np.ones(count),
        system=system,
        measured=problem.measured,
        periodic=problem.periodic,
        layers=(problem.method.width,) * problem.method.depth,
    )
    guesses = stated_guesses(system)
    weights = model.net.draw(rng, _SHARPNESS)
    last = count * model.net.shapes[-1][1]
    flat = model.replace(theta=np.r_[guesses, weights[:-last], np.zeros(last)])
    if len(problem.measured) < count:
        flat = _sized_by_conditions(flat, rng)
    centre, size = flat.centre.copy(), flat.size.copy()
    if problem.measured:
        values, measured = data.measured, list(problem.measured)
        centre[measured] = (np.nanmin(values, axis=0) + np.nanmax(values, axis=0)) / 2
        size[measured] = half_range(values)
    return flat.replace(theta=np.r_[guesses, weights], centre=centre, size=size)


def _sized_by_conditions(flat: FieldNetwork, rng: np.random.Generator) -> FieldNetwork:
    """Each field spans the values that conditions give it, and what any source could add."""
    sites, system = uniform(flat, BATCH, rng), flat.system
    centre, size = np.zeros((2, len(flat.states)))
    constraints = [*conditions_of(flat), equations_of(system)]
    stated: dict[int, list[Residuals]] = {}
    for constraint in constraints[:-1]:
        (_, field, orders), *others = system.derivatives(*constraint.term.expressions).values()
        if not others and not any(orders):
            values, by_theta = constraint.linearize(flat, sites)
            bias = len(flat.theta) - 1 - (len(centre) - 1 - field) * flat.net.shapes[-1][1]
            stated.setdefault(field, []).append(-values / by_theta[:, :, bias])
    for field, each in stated.items():
        low, high = np.nanmin(each), np.nanmax(each)
        centre[field], size[field] = np.nan_to_num([(low + high) / 2, (high - low) / 2])
    still = flat.replace(centre=centre)
    pushed = np.nanmax(
        [
            np.abs(each.residuals(still, sites)).max() / each.sensitivity(still, sites).mean()
            for each in constraints
        ]
    )
    usual = max(size.max(), pushed if np.isfinite(pushed) else 0) or 1.0
    return flat.replace(centre=centre, size=np.where(size > 1e-9 * usual, size, usual))


def rescaled(model: FieldNetwork, fields: Float[np.ndarray, "sites fields"]) -> FieldNetwork:
    """The same fields, with the size of any that has outgrown its own raised to suit."""
    spans = np.ptp(fields, axis=0) / 2
    size = np.where(spans > 3 * model.size, spans, model.size)
    rows, columns = model.net.shapes[-1]
    theta = model.theta.copy()
    theta[-rows * columns :] *= np.repeat(model.size / size, columns)
    return model.replace(theta=theta, size=size)
