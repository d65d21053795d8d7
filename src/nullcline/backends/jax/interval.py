"""Crossing one interval, which is always from 0 to 1, with any of the solvers."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from nullcline.backends.jax import steps
from nullcline.backends.tableaus import ADAPTIVE, GROW, LEAST_STEP, SAFETY, SHRINK, TABLEAUS
from nullcline.shapes import Scalar, State


@dataclass(frozen=True)
class Solver:
    """A method, by its name in `SOLVERS`, and the limits within which it adapts."""

    name: str
    rtol: float = 1e-9
    atol: float = 1e-9
    most_steps: int = 100_000
    # Reverse-mode derivatives need checkpoints, which take longer to compile.
    reversible: bool = False

    @property
    def is_fixed(self) -> bool:
        """Whether its steps are of one length."""
        return self.name not in ADAPTIVE

    def cross(self, rates: steps.Rates, x: State, count: int | Scalar = 1) -> State:
        """The state at the end, or NaN. A fixed solver takes `count` equal steps."""
        if not self.is_fixed:
            plain = self.name == "adaptive" and not self.reversible
            return self._adapt(rates, x) if plain else self._by_diffrax(rates, x)
        size = jnp.asarray(1 / count, x.dtype)

        def step(index: Scalar, x: State) -> State:
            within = steps.within(rates, index * size, size)
            # Unrolled stages differentiate faster than a loop over them.
            return steps.stages(TABLEAUS[self.name], within, x, size, unroll=True).end

        return jax.lax.fori_loop(0, count, step, x)

    def between(self, rates: steps.Rates, x: State, t0: Scalar, t1: Scalar, count: int) -> State:
        """The same from t0 to t1, for rates in time. On a unit interval both are parameters, so
        either may be the later or have a slope."""
        length = t1 - t0
        return self.cross(
            lambda share, x: length.astype(x.dtype) * rates(t0 + share * length, x), x, count
        )

    def _adapt(self, rates: steps.Rates, x: State) -> State:
        """This compiles in a fifth of the time that diffrax's loop takes. It also holds no
        callback, which would keep it out of the compilation cache."""
        pair = TABLEAUS["adaptive"]

        def attempt(carried: Any) -> Any:
            share, size, count, x = carried
            last, size = size >= 1 - share, jnp.minimum(size, 1 - share)
            end, errors = steps.stages(pair, steps.within(rates, share, size), x, size)
            allowed = self.atol + self.rtol * jnp.maximum(abs(x), abs(end))
            error = jax.lax.stop_gradient(jnp.sqrt(jnp.mean((errors / allowed) ** 2)))
            factor = jnp.clip(SAFETY * error ** (-1 / pair.order), SHRINK, GROW)
            factor = jnp.where(jnp.isnan(error), SHRINK, factor)
            reached = jnp.where(error <= 1, jnp.where(last, 1, share + size), share)
            return reached, size * factor, count + 1, jnp.where(error <= 1, end, x)

        share, *_, x = jax.lax.while_loop(
            lambda c: (c[0] < 1) & (c[1] > LEAST_STEP) & (c[2] < self.most_steps),
            attempt,
            (jnp.zeros((), x.dtype), jnp.ones((), x.dtype), jnp.zeros((), int), x),
        )
        return jnp.where(share >= 1, x, jnp.nan)

    def _by_diffrax(self, rates: steps.Rates, x: State) -> State:
        import diffrax

        from nullcline.backends.jax.kvaerno import Kvaerno5

        implicit = Kvaerno5() if self.reversible else diffrax.Kvaerno5()
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda share, x, _: rates(share, x)),
            implicit if self.name == "stiff" else diffrax.Tsit5(),
            jnp.zeros((), x.dtype),
            jnp.ones((), x.dtype),
            # A first step that overflows is rejected, but would leave NaN in a gradient.
            None if self.reversible else jnp.ones((), x.dtype),
            x,
            stepsize_controller=diffrax.PIDController(
                rtol=self.rtol, atol=self.atol, dtmin=LEAST_STEP, force_dtmin=False
            ),
            adjoint=diffrax.RecursiveCheckpointAdjoint()
            if self.reversible
            else diffrax.ForwardMode(),
            max_steps=self.most_steps,
            throw=False,
        )
        return jnp.where(solution.result == diffrax.RESULTS.successful, solution.ys[0], jnp.nan)
