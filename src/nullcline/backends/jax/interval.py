"""Crossing one interval, which is always from 0 to 1, with any of the solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.gauss import gauss_legendre
from nullcline.backends.jax.steps import DORMAND_PRINCE, EULER, RK4, Tableau, product

# The rates at a share of the way across, at a state.
UnitRates = Callable[[Array, Array], Array]

_FIXED = {"euler": EULER, "rk4": RK4, "symplectic": gauss_legendre(3)}
_SWEEPS = 12
# Dormand and Prince's fifth-order weights less their fourth-order ones; the last is at the end.
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_LEAST_STEP = 1e-15


@dataclass(frozen=True)
class Solver:
    name: str
    rtol: float = 1e-9
    atol: float = 1e-9
    most_steps: int = 100_000
    # Reverse-mode derivatives need checkpoints, which take longer to compile.
    reversible: bool = False

    @property
    def is_fixed(self) -> bool:
        return self.name in _FIXED

    def cross(self, rates: UnitRates, x: Array, count: int | Array = 1) -> Array:
        """The state at the end, or NaN. A fixed solver takes `count` equal steps."""
        if not self.is_fixed:
            plain = self.name == "adaptive" and not self.reversible
            return self._adapt(rates, x) if plain else self._by_diffrax(rates, x)
        size = jnp.asarray(1 / count, x.dtype)
        tableau = _FIXED[self.name]
        step = _implicit_step if tableau.implicit else _step
        return jax.lax.fori_loop(
            0, count, lambda at, x: step(tableau, rates, at * size, x, size), x
        )

    def _adapt(self, rates: UnitRates, x: Array) -> Array:
        """Every fit simulates, and this compiles in a fifth of the time that diffrax's loop takes.
        It also holds no callback, which would keep it out of the compilation cache."""
        rows = np.pad(np.vstack([DORMAND_PRINCE.a, DORMAND_PRINCE.b]), ((0, 0), (0, 1)))
        stages = [
            jnp.asarray(each, x.dtype) for each in (rows.sum(axis=1), np.vstack([rows, _ERROR]).T)
        ]
        origins = np.r_[np.ones(len(rows)), 0].astype(x.dtype)[:, None]

        def attempt(carried: Any) -> Any:
            share, size, count, x = carried
            last, size = size >= 1 - share, jnp.minimum(size, 1 - share)

            def stage(sums: Array, given: tuple[Array, ...]) -> tuple[Array, None]:
                index, offset, column = given
                slope = rates(share + offset * size, sums[index])
                return sums + size * column[:, None] * slope, None

            sums, _ = jax.lax.scan(stage, origins * x, (jnp.arange(len(rows)), *stages))
            end, allowed = sums[-2], self.atol + self.rtol * jnp.maximum(abs(x), abs(sums[-2]))
            error = jax.lax.stop_gradient(jnp.sqrt(jnp.mean((sums[-1] / allowed) ** 2)))
            factor = jnp.where(jnp.isnan(error), 0.2, jnp.clip(0.9 * error**-0.2, 0.2, 10))
            reached = jnp.where(error <= 1, jnp.where(last, 1, share + size), share)
            return reached, size * factor, count + 1, jnp.where(error <= 1, end, x)

        share, *_, x = jax.lax.while_loop(
            lambda c: (c[0] < 1) & (c[1] > _LEAST_STEP) & (c[2] < self.most_steps),
            attempt,
            (jnp.zeros((), x.dtype), jnp.ones((), x.dtype), jnp.zeros((), int), x),
        )
        return jnp.where(share >= 1, x, jnp.nan)

    def _by_diffrax(self, rates: UnitRates, x: Array) -> Array:
        import diffrax

        from nullcline.backends.jax.kvaerno import Kvaerno5

        implicit = Kvaerno5() if self.reversible else diffrax.Kvaerno5()
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda share, x, _: rates(share, x)),  # type: ignore[arg-type]
            implicit if self.name == "stiff" else diffrax.Tsit5(),
            jnp.zeros((), x.dtype),
            jnp.ones((), x.dtype),
            # A first step that overflows is rejected, but would leave NaN in a gradient.
            None if self.reversible else jnp.ones((), x.dtype),
            x,
            stepsize_controller=diffrax.PIDController(
                rtol=self.rtol, atol=self.atol, dtmin=_LEAST_STEP, force_dtmin=False
            ),
            adjoint=diffrax.RecursiveCheckpointAdjoint()
            if self.reversible
            else diffrax.ForwardMode(),
            max_steps=self.most_steps,
            throw=False,
        )
        return jnp.where(solution.result == diffrax.RESULTS.successful, solution.ys[0], jnp.nan)


def _step(tableau: Tableau, rates: UnitRates, share: Array, x: Array, size: Array) -> Array:
    """Written out stage by stage, which differentiates faster than a loop over them."""
    slopes: list[Array] = []

    def moved(weights: list[float]) -> Array:
        return x + size * sum(w * slope for w, slope in zip(weights, slopes, strict=False) if w)

    for row, offset in zip(tableau.a.tolist(), tableau.c.tolist(), strict=True):
        slopes.append(rates(share + offset * size, moved(row)))
    return moved(tableau.b.tolist())


def _implicit_step(
    tableau: Tableau, rates: UnitRates, share: Array, x: Array, size: Array
) -> Array:
    """The stages by fixed-point iteration; NaN if the step is too long for that to settle."""
    a, b, c = (jnp.asarray(each, x.dtype) for each in (tableau.a, tableau.b, tableau.c))

    def sweep(_: Array, last: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.vmap(rates)(share + c * size, x + size * product(a, last[0])), last[0]

    zeros = jnp.zeros((len(b), len(x)), x.dtype)
    slopes, before = jax.lax.fori_loop(0, _SWEEPS, sweep, (zeros, zeros))
    settled = size * jnp.abs(slopes - before).max() < 1e-5 * (1 + jnp.abs(x).max())
    return jnp.where(settled, x + size * b @ slopes, jnp.nan)
