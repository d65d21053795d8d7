"""Multi-step training of 500 ELU units, 1500 steps of Adam through Dopri5."""

import sys

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

table, output, seed = sys.argv[1:]
runs = jnp.asarray(np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:].reshape(-1, 21, 2))
net, adam = eqx.nn.MLP(2, 2, 500, 1, jax.nn.elu, key=jax.random.key(int(seed))), optax.adam(1e-3)


def distance(net):
    def path(start):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, x, _: net(x)),
            diffrax.Dopri5(),
            0.0,
            20.0,
            None,
            start,
            saveat=diffrax.SaveAt(ts=jnp.arange(1.0, 21.0)),
            stepsize_controller=diffrax.PIDController(1e-4, 1e-4),
        ).ys

    return jnp.linalg.norm(jax.vmap(path)(runs[:, 0]) - runs[:, 1:], axis=2).mean()


@eqx.filter_jit
def step(net, state):
    loss, gradient = eqx.filter_value_and_grad(distance)(net)
    change, state = adam.update(gradient, state)
    return loss, eqx.apply_updates(net, change), state


state, least = adam.init(eqx.filter(net, eqx.is_array)), np.inf
for _ in range(1500):
    loss, moved, state = step(net, state)
    if loss < least:
        least, best = loss, net
    net = moved
np.savez(output, *(each for layer in best.layers for each in (layer.weight, layer.bias)))
