"""A neural ODE of many states by diffrax and Adam. Prints its forecast error on the second table.

The columns are standardised, the field has a linear term, and each step takes 32 random stretches
of 10 intervals. The rate warms up and then decays.
"""

import sys

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

STRETCH, BATCH, WIDTH, DEPTH = 10, 32, 256, 2


def runs_of(path):
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    return rows[:, 2:].reshape(len(np.unique(rows[:, 0])), -1, rows.shape[1] - 2)


fitted, fresh, steps, seed = *map(runs_of, sys.argv[1:3]), *map(int, sys.argv[3:])
mean, spread, size = fitted.mean(axis=(0, 1)), fitted.std(axis=(0, 1)), fitted.shape[2]
fitted, fresh = ((each - mean) / spread for each in (fitted, fresh))
speed, keys = float(np.diff(fitted, axis=1).std()), jax.random.split(jax.random.key(seed))
nets = (
    eqx.nn.MLP(size, size, WIDTH, DEPTH, jax.nn.gelu, key=keys[0]),
    eqx.nn.Linear(size, size, key=keys[1]),
)
adam = optax.adamw(optax.warmup_cosine_decay_schedule(0, 3e-3, 100, steps), weight_decay=1e-2)


def paths(nets, runs):
    """From the first row of each, with time in rows."""
    term = diffrax.ODETerm(lambda t, x, _: speed * (nets[0](x) + nets[1](x)))
    last = runs.shape[1] - 1
    saved = diffrax.SaveAt(ts=jnp.arange(last + 1.0))

    def path(start):
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, last, 1.0, start, saveat=saved, max_steps=last
        ).ys

    return jax.vmap(path)(runs[:, 0])


@eqx.filter_jit
def step(nets, state, runs):
    gradient = eqx.filter_grad(lambda nets: jnp.mean((paths(nets, runs) - runs) ** 2))(nets)
    change, state = adam.update(gradient, state, eqx.filter(nets, eqx.is_array))
    return eqx.apply_updates(nets, change), state


state, rng = adam.init(eqx.filter(nets, eqx.is_array)), np.random.default_rng(seed)
for _ in range(steps):
    run = rng.integers(len(fitted), size=(BATCH, 1))
    rows = rng.integers(fitted.shape[1] - STRETCH, size=(BATCH, 1)) + np.arange(STRETCH + 1)
    nets, state = step(nets, state, fitted[run, rows].astype(np.float32))
errors = eqx.filter_jit(paths)(nets, fresh.astype(np.float32)) - fresh
print(float(np.sqrt(np.mean(errors[:, 1:] ** 2))))
