"""The user's Equinox module, as a function of one flat vector of weights."""

import copy
import math
from functools import lru_cache
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.jax.translation import evaluate_jaxpr
from nullcline.errors import NullclineError, counted, listed
from nullcline.models.arrays import namespace
from nullcline.models.held import Held, Shapes
from nullcline.shapes import AnyTheta, Inputs, Scalar, State


class ModuleForm:
    """A `Form`. `theta` holds the weights that are fitted, as the module came with them."""

    held: Held | None = None

    def __init__(self, module: Any) -> None:
        if not (isinstance(module, eqx.Module) and callable(module)):
            raise NullclineError(
                "A custom field must be an Equinox module that is called as f(t, x, u), not "
                f"{type(module).__name__}."
            )
        weights, self._fixed = eqx.partition(eqx.nn.inference_mode(module), eqx.is_inexact_array)
        arrays, self._tree = jax.tree.flatten_with_path(weights)
        self.name = type(module).__name__
        if not arrays or any(np.iscomplexobj(each) for _, each in arrays):
            raise NullclineError(
                f"{self.name} must have real weights to fit. Make each a JAX array, as in "
                "jnp.array(1.0); a Python number is held fixed."
            )
        self.leaves = tuple((jax.tree_util.keystr(at)[1:], each.shape) for at, each in arrays)
        self.theta = np.concatenate([np.asarray(each, float).ravel() for _, each in arrays])

    @property
    def shapes(self) -> Shapes:
        """Of each array, as a matrix."""
        return [(math.prod(shape[:1]), math.prod(shape[1:])) for _, shape in self.leaves]

    def holding(self, held: Held) -> Self:
        """With only the other weights in theta."""
        form = copy.copy(self)
        form.held, form.theta = held, held.values[held.fitted]
        return form

    def filled(self, theta: AnyTheta) -> Any:
        """The module with these weights."""
        theta, ends = jnp.asarray(theta), np.cumsum(np.prod(self.shapes, axis=1))
        parts = self.held.matrices(theta) if self.held else jnp.split(theta, ends[:-1])
        pairs = zip(parts, self.leaves, strict=True)
        arrays = [jnp.asarray(part, theta.dtype).reshape(shape) for part, (_, shape) in pairs]
        return eqx.combine(jax.tree.unflatten(self._tree, arrays), self._fixed)

    def __call__(self, theta: AnyTheta, t: Scalar, x: State, u: Inputs) -> State:
        """The rates, in the library of these arrays."""
        xp = namespace(theta, t, x, u)
        with jax.enable_x64(True):
            if xp is jnp:
                return self._rates(theta, t, x, u)
            if xp is np:
                return np.asarray(_compiled(self, theta, float(t), x, u))
            return evaluate_jaxpr(_jaxpr(self, len(x), len(u)), theta, t, x, u)[0]

    def _rates(self, theta: AnyTheta, t: Scalar, x: State, u: Inputs) -> State:
        return self.filled(theta)(*(jnp.asarray(each, theta.dtype) for each in (t, x, u)))

    def check(self, states: tuple[str, ...], inputs: tuple[str, ...]) -> None:
        """Refuse, unless it gives a rate for each of these states."""
        given = (
            f"x of shape ({len(states)},), for {listed(states)}, and u of shape ({len(inputs)},)"
        )
        try:
            found = _jaxpr(self, len(states), len(inputs)).out_avals
        except Exception as error:
            raise NullclineError(
                f"{self.name} fails when it is called as f(t, x, u), with {given}: "
                f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.300}"
            ) from error
        if [each.shape for each in found] != [(len(states),)]:
            shapes = " and ".join(str(each.shape) for each in found) or "nothing"
            raise NullclineError(
                f"{self.name} must return one array of {counted(len(states), 'rate')} when it is "
                f"given {given}, but the shape of what it returns is {shapes}."
            )

    def uses_time(self, states: int, inputs: int) -> bool:
        """Whether its code does anything with t."""
        jaxpr = _jaxpr(self, states, inputs).jaxpr
        needed = set(map(id, jaxpr.outvars))
        for equation in reversed(jaxpr.eqns):
            if not needed.isdisjoint(map(id, equation.outvars)):
                needed.update(map(id, equation.invars))
        return id(jaxpr.invars[1]) in needed


_compiled = jax.jit(ModuleForm._rates, static_argnums=0)


@lru_cache(maxsize=16)
def _jaxpr(form: ModuleForm, states: int, inputs: int) -> Any:
    with jax.enable_x64(True):
        return jax.make_jaxpr(form._rates)(
            form.theta, np.zeros(()), np.zeros(states), np.zeros(inputs)
        )
