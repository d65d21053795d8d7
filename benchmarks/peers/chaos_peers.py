"""The peers of chaos.py. Each takes a run and its step, and yields fields as NumPy functions."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pysindy
from scipy.signal import savgol_filter

STEPS, BATCH, WINDOW = 3000, 64, 10


def sindy_fields(run, step):
    """A grid of degrees, thresholds, and ways to take derivatives, on standardised sizes."""
    size = run.std(axis=0)
    smoothed = [(run / size, pysindy.FiniteDifference(order=6)(run / size, step))]
    smoothed += [
        [savgol_filter(run / size, width, 4, order, step, axis=0) for order in (0, 1)]
        for width in (9, 15, 25)
    ]
    for states, rates in smoothed:
        speed = rates.std(axis=0)
        for degree in (2, 3, 4):
            library = pysindy.PolynomialLibrary(degree).fit(states)
            terms = np.asarray(library.transform(states))
            lengths = np.sqrt(np.mean(terms**2, axis=0))
            for threshold in (0.001, 0.01, 0.03, 0.1, 0.3):
                found = pysindy.STLSQ(threshold, alpha=1e-6).fit(terms / lengths, rates / speed)
                matrix = (found.coef_ / lengths).T * speed * size
                yield (
                    lambda x, m=matrix, p=library.powers_: np.prod((x / size)[:, None] ** p, 2) @ m
                )


def adam_field(run, step, seed):
    """Two layers of 64 softplus units, on windows of ten rows, with a cosine schedule."""
    centre, size = run.mean(axis=0), run.std(axis=0)
    scaled = jnp.asarray((run - centre) / size, jnp.float32)
    # In a unit of ten rows the rates are about 1.
    net = eqx.nn.MLP(len(size), len(size), 64, 2, jax.nn.softplus, key=jax.random.key(seed))
    starts = np.random.default_rng(seed).integers(len(run) - WINDOW, size=(STEPS, BATCH))
    net = _trained(net, scaled, starts)
    layers = [(np.asarray(each.weight, float), np.asarray(each.bias, float)) for each in net.layers]

    def field(x):
        z = (x - centre) / size
        for weight, bias in layers[:-1]:
            z = np.logaddexp(z @ weight.T + bias, 0)
        return (z @ layers[-1][0].T + layers[-1][1]) * size / (WINDOW * step)

    return field


@eqx.filter_jit
def _trained(net, scaled, starts):
    adam, times = (
        optax.adam(optax.cosine_decay_schedule(1e-2, STEPS)),
        jnp.linspace(0, 1, WINDOW + 1),
    )
    weights, form = eqx.partition(net, eqx.is_array)

    def loss(weights, windows):
        term = diffrax.ODETerm(lambda t, x, _: jax.vmap(eqx.combine(weights, form))(x))
        solver, x = diffrax.Bosh3(), windows[:, 0]

        def advance(x, row):
            state = solver.init(term, 0.0, times[1], x, None)
            x = solver.step(term, 0.0, times[1], x, None, state, False)[0]
            return x, jnp.mean((x - row) ** 2)

        return jax.lax.scan(advance, x, windows[:, 1:].swapaxes(0, 1))[1].mean()

    def update(carried, first):
        weights, state = carried
        gradient = jax.grad(loss)(weights, scaled[first[:, None] + jnp.arange(WINDOW + 1)])
        change, state = adam.update(gradient, state)
        return (optax.apply_updates(weights, change), state), None

    return eqx.combine(jax.lax.scan(update, (weights, adam.init(weights)), starts)[0][0], form)
