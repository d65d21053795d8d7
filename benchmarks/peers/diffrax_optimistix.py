"""One-step training of 24 tanh units in float64, 150 steps of Levenberg-Marquardt."""

import sys

import diffrax
import equinox as eqx
import jax
import numpy as np
import optimistix

jax.config.update("jax_enable_x64", True)
table, output, seed = sys.argv[1:]
runs = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:].reshape(-1, 21, 2)
starts, ends = runs[:, :-1].reshape(-1, 2), runs[:, 1:].reshape(-1, 2)
net = eqx.nn.MLP(2, 2, 24, 1, jax.nn.tanh, key=jax.random.key(int(seed)))
weights, form = eqx.partition(net, eqx.is_array)


def misses(weights, _):
    net = eqx.combine(weights, form)

    def end(start):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, x, _: net(x)),
            diffrax.Tsit5(),
            0.0,
            1.0,
            0.1,
            start,
            stepsize_controller=diffrax.PIDController(1e-6, 1e-6),
            adjoint=diffrax.ForwardMode(),
            throw=False,
        ).ys[0]

    return jax.vmap(end)(starts) - ends


solver = optimistix.LevenbergMarquardt(1e-10, 1e-10)
best = optimistix.least_squares(misses, solver, weights, max_steps=150, throw=False).value
np.savez(output, *(each for layer in best.layers for each in (layer.weight, layer.bias)))
