"""The JAX back end. Importing it makes every model a pytree, which can be an argument of `jit`."""

from dataclasses import fields
from functools import cache
from typing import Any

import jax

from nullcline.models import arrays
from nullcline.models.base import Model, for_each_class


@cache
def _names(kind: Any) -> tuple[list[str], list[str]]:
    """The fields that are leaves, and those that are structure. The domain is neither, or each
    fit of one model would compile anew."""
    static = [each.name for each in fields(kind) if each.metadata.get("static")]
    return [each.name for each in fields(kind) if each.name not in (*static, "domain")], static


def _register(kind: Any) -> None:
    def flatten(model: Model) -> tuple[list[Any], tuple[Any, ...]]:
        leaves, static = ([getattr(model, name) for name in names] for names in _names(kind))
        return leaves, tuple(static)

    def unflatten(static: tuple[Any, ...], leaves: Any) -> Model:
        # JAX also rebuilds trees around placeholders, so no check of a constructor may run.
        model, (leaf_names, static_names) = object.__new__(kind), _names(kind)
        vars(model).update(zip(leaf_names + static_names, (*leaves, *static), strict=True))
        return model

    jax.tree_util.register_pytree_node(kind, flatten, unflatten)


for_each_class(_register)

# A slope that reuses the value trains a wide network a third faster than JAX's own.
_elu = jax.custom_jvp(arrays.elu.dispatch(object))
_elu.defjvps(lambda change, value, _: change * (jax.numpy.minimum(value, 0) + 1))

for _type in (jax.Array, jax.core.Tracer):
    arrays.jvp.register(_type, lambda at, along, function: jax.jvp(function, [at], [along]))
    arrays.sigmoid.register(_type, jax.nn.sigmoid)
    arrays.elu.register(_type, _elu)
