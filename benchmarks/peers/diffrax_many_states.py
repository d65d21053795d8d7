"""A neural ODE of many states by diffrax and Adam. Prints its forecast error on the second table.

The columns are standardised, and the field is a linear term plus one hidden layer. Each step takes
random short stretches. The rate warms up and then decays. Without the L1 penalty, which lets the
units find their few variables, the network learns the training rows by heart.
"""

import sys

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

STRETCH, BATCH, UNITS_A_STATE, RATE, PENALTY = 2, 64, 6, 1e-2, 4e-3


def runs_of(path):
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    return rows[:, 2:].reshape(len(np.unique(rows[:, 0])), -1, rows.shape[1] - 2)


fitted, fresh, steps, seed = *map(runs_of, sys.argv[1:3]), *map(int, sys.argv[3:])
mean, spread, size = fitted.mean(axis=(0, 1)), fitted.std(axis=(0, 1)), fitted.shape[2]
fitted, fresh = (((each - mean) / spread).astype(np.float32) for each in (fitted, fresh))
speed, keys = float(np.diff(fitted, axis=1).std()), jax.random.split(jax.random.key(seed))
nets = (
    eqx.nn.MLP(size, size, UNITS_A_STATE * size, 1, jax.nn.silu, key=keys[0]),
    eqx.nn.Linear(size, size, key=keys[1]),
)
adam = optax.adam(optax.warmup_cosine_decay_schedule(0, RATE, 100, steps))


def paths(nets, runs):
    """From the first row of each, with time in rows and a step for each."""
    term = diffrax.ODETerm(lambda t, x, _: speed * jax.vmap(lambda x: nets[0](x) + nets[1](x))(x))
    last = runs.shape[1] - 1
    found = diffrax.diffeqsolve(
        term,
        diffrax.Bosh3(),
        0,
        last,
        1.0,
        runs[:, 0],
        saveat=diffrax.SaveAt(steps=True),
        max_steps=last,
        adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=last),
    )
    return found.ys.swapaxes(0, 1)


def loss(nets, runs):
    sizes = sum(jnp.abs(layer.weight).sum() for layer in (*nets[0].layers, nets[1]))
    return jnp.mean(((paths(nets, runs) - runs[:, 1:]) / speed) ** 2) + PENALTY * sizes / size


@eqx.filter_jit
def step(nets, state, runs):
    change, state = adam.update(eqx.filter_grad(loss)(nets, runs), state)
    return eqx.apply_updates(nets, change), state


state, rng = adam.init(eqx.filter(nets, eqx.is_array)), np.random.default_rng(seed)
for _ in range(steps):
    run = rng.integers(len(fitted), size=(BATCH, 1))
    rows = rng.integers(fitted.shape[1] - STRETCH, size=(BATCH, 1)) + np.arange(STRETCH + 1)
    nets, state = step(nets, state, fitted[run, rows])
errors = eqx.filter_jit(paths)(nets, fresh) - fresh[:, 1:]
print(float(np.sqrt(np.mean(errors**2))))
