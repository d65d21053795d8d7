"""Expressions of a field's derivatives at many points, with their Jacobians."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.language.evaluation import evaluate
from nullcline.language.field_system import Orders
from nullcline.language.tree import Expression, Name
from nullcline.models.field import FieldNetwork
from nullcline.models.taylor import with_lower_orders
from nullcline.shapes import Array, Float

# Batches of one size share a compiled program, and fit in the processor's cache.
BATCH = 256
Places = Float[np.ndarray, "rows places sides"]
Values = Float[np.ndarray, "rows expressions"]


class Linear(NamedTuple):
    """Values, and their Jacobian."""

    values: Values
    by_theta: Float[np.ndarray, "rows expressions theta"]


@dataclass(frozen=True)
class Term:
    """Expressions to evaluate. In each row they may use the fields at several places."""

    expressions: tuple[Expression, ...]
    # Whether to give the rates u_t at which the expressions would be zero.
    solved: bool = False

    @classmethod
    def of_fields(cls, model: FieldNetwork) -> "Term":
        """The fields themselves."""
        return cls(tuple(map(Name, model.states)))

    def values(self, model: FieldNetwork, points: Places) -> Values:
        """The value of each expression in each row."""
        return self._gathered(_values, model, points)

    def sensitivity(self, model: FieldNetwork, points: Places) -> Values:
        """How far the values move if the fields change smoothly by their own size."""
        return self._gathered(_sensitivity, model, points)

    def linearize(self, model: FieldNetwork, points: Places) -> Linear:
        """The values, with their Jacobian in theta."""
        values = np.empty((len(points), len(self.expressions)))
        by_theta = np.empty((*values.shape, len(model.theta)))
        for rows, (own, slopes) in _batches(_linearize, model, self, points):
            values[rows], by_theta[rows] = (
                np.asarray(each)[: len(values[rows])] for each in (own, slopes)
            )
        return Linear(values, by_theta)

    def _gathered(self, program: Callable, model: FieldNetwork, points: Places) -> Values:
        parts = [each for _, each in _batches(program, model, self, points)]
        return np.concatenate(parts)[: len(points)]


def _batches(
    program: Callable[..., Any], model: FieldNetwork, term: Term, points: np.ndarray
) -> Iterator[tuple[slice, Any]]:
    with jax.enable_x64(True):
        on_device = jax.device_put(model)
    for at in range(0, len(points), BATCH):
        rows = np.minimum(np.arange(at, at + BATCH), len(points) - 1)
        with jax.enable_x64(True):
            found = program(on_device, term, points[rows])
        yield slice(at, at + BATCH), found


def _orders(model: FieldNetwork, term: Term) -> tuple[Orders, ...]:
    used = model.system.derivatives(*term.expressions).values()
    wanted = {orders for *_, orders in used if not (term.solved and orders[0])}
    return with_lower_orders({*wanted, (0,) * len(model.periodic)})


def _evaluate(
    model: FieldNetwork, term: Term, points: Array, coefficients: Array, offsets: list[Array] | None
) -> tuple[Array, list[Array]]:
    """Each row has coefficients of its own, so that one reverse sweep serves all rows."""
    system, orders, (rows, places, sides) = model.system, _orders(model, term), points.shape
    found, seen = model.derivatives(points.reshape(-1, sides), orders, offsets)
    found = found.reshape(len(orders), rows, places, -1)
    used = system.derivatives(*term.expressions)
    needed = set().union(*map(system.uses, term.expressions))

    def expressions(rates: Array) -> Array:
        values = dict(zip(system.coordinates, points[:, 0].T, strict=True))
        values |= dict(zip(system.parameters, coefficients.T, strict=True))
        for label, (place, field, taken) in used.items():
            given = term.solved and taken[0]
            values[label] = rates[field] if given else found[orders.index(taken), :, place, field]
        for label in filter(needed.__contains__, system.definitions):
            values[label] = evaluate(system.definitions[label], values, jnp)
        return jnp.column_stack(
            [evaluate(each, values, jnp) + jnp.zeros(rows) for each in term.expressions]
        )

    still = jnp.zeros(len(model.states))
    if not term.solved:
        return expressions(still), seen
    mass = jax.jacfwd(expressions)(still)
    if len(still) == 1:
        return -expressions(still) / mass[:, 0], seen
    return -jnp.linalg.solve(mass, expressions(still)[:, :, None])[:, :, 0], seen


def _coefficients(model: FieldNetwork, points: Array) -> Array:
    return jnp.tile(model.theta[: len(model.parameter_names)], (len(points), 1))


@partial(jax.jit, static_argnums=1)
def _values(model: FieldNetwork, term: Term, points: Array) -> Array:
    return _evaluate(model, term, points, _coefficients(model, points), None)[0]


def _swept(
    model: FieldNetwork, term: Term, points: Array
) -> tuple[Array, list[Array], list[tuple[Array, list[Array]]]]:
    """The values, each layer's input, and for each expression its slopes in the coefficients and
    in each layer's output."""
    (rows, places, _), count = points.shape, len(_orders(model, term))
    offsets = [jnp.zeros((count, rows * places, width)) for width, _ in model.net.shapes]
    values, pull, seen = jax.vjp(
        partial(_evaluate, model, term, points), _coefficients(model, points), offsets, has_aux=True
    )
    return values, seen, [pull(jnp.tile(unit, (rows, 1))) for unit in np.eye(values.shape[1])]


@partial(jax.jit, static_argnums=1)
def _sensitivity(model: FieldNetwork, term: Term, points: Array) -> Array:
    lasts = (jnp.abs(returned[-1]) for _, returned in _swept(model, term, points)[2])
    return jnp.column_stack(
        [last.reshape(len(last), len(points), -1).sum(axis=(0, 2)) for last in lasts]
    )


@partial(jax.jit, static_argnums=1)
def _linearize(model: FieldNetwork, term: Term, points: Array) -> tuple[Array, Array]:
    """A layer's Jacobian is what came back to its output times what went into it, so the whole
    batch is swept as matrices, and no row is differentiated by itself."""
    values, seen, sweeps = _swept(model, term, points)

    def of_layer(back: Array, into: Array) -> Array:
        ones = jnp.zeros((*into.shape[:2], 1)).at[0].set(1)
        into = jnp.concatenate([into, ones], axis=2)
        outer = sum(b[:, :, None] * i[:, None, :] for b, i in zip(back, into, strict=True))
        return jnp.reshape(outer, (*points.shape[:2], -1)).sum(axis=1)

    jacobians = [jnp.hstack([own, *map(of_layer, returned, seen)]) for own, returned in sweeps]
    return values, jnp.stack(jacobians, axis=1)
