"""The working memory of a gradient through nc.odeint, as XLA plans it, against solver steps."""

import jax
import jax.numpy as jnp

import nullcline as nc


def field(_, y, weights):
    return weights[1] @ jnp.tanh(weights[0] @ y) - y


def main():
    weights, start = (jnp.ones((200, 100)), jnp.ones((100, 200))), jnp.ones(100)
    print("RK4 steps  backpropagation    adjoint")
    for steps in (10, 100, 1000, 10_000, 100_000):

        def loss(weights, adjoint, steps=steps):
            path = nc.odeint(field, start, [0, 1], weights, adjoint, solver="rk4", substeps=steps)
            return jnp.sum(path[-1] ** 2)

        gradient = jax.jit(jax.grad(loss), static_argnums=1)
        plans = (
            gradient.lower(weights, each).compile().memory_analysis() for each in (False, True)
        )
        print(
            "{:9}  {:12.2f} MB  {:6.2f} MB".format(
                steps, *(p.temp_size_in_bytes / 1e6 for p in plans)
            )
        )


if __name__ == "__main__":
    main()
