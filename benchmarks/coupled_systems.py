"""Coupled nonlinear systems of any size, with their columns in a random order."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scaling import paths


class System(NamedTuple):
    field: object
    # Draws so many starts.
    starts: object
    step: float
    # The rows of a run that is fitted, and of a forecast that is scored.
    samples: int
    lead: int


def lorenz96(size, rng):
    def field(x):
        return (np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) - x + 8

    def starts(count):
        early = paths(field, rng.normal(2, 3, (count, size)), 50, 0.05, 0, rng, range(size))
        return early.to_numpy()[49::50, 2:]

    return System(field, starts, 0.025, 300, 20)


def oscillators(size, rng):
    """Van der Pol oscillators, each pulled by three others through springs that saturate."""
    count = size // 2
    others = np.array(
        [rng.choice(np.delete(np.arange(count), at), 3, False) for at in range(count)]
    )
    stiffness, damping = rng.uniform(0.7, 2, count), rng.uniform(0.3, 1, count)

    def field(z):
        x, v = np.hsplit(z, 2)
        pull = np.tanh(x[:, others] - x[:, :, None]).sum(axis=2)
        return np.hstack([v, damping * (1 - x**2) * v - stiffness * x + 0.3 * pull])

    return System(field, lambda runs: rng.uniform(-2, 2, (runs, size)), 0.1, 100, 50)


def lattice(size, rng):
    """The Brusselator on a ring, with diffusion."""

    def field(z):
        u, v = np.hsplit(z, 2)
        spread = [np.roll(each, 1, 1) + np.roll(each, -1, 1) - 2 * each for each in (u, v)]
        return np.hstack(
            [1 - 4 * u + u**2 * v + 0.2 * spread[0], 3 * u - u**2 * v + 0.1 * spread[1]]
        )

    return System(field, lambda runs: rng.uniform(0.5, 3, (runs, size)), 0.1, 100, 50)


def recurrent(size, rng):
    """A random recurrent network, in which every unit drives every other."""
    weights = rng.normal(0, 1.8 / np.sqrt(size), (size, size))

    def field(x):
        return np.tanh(x) @ weights.T - x

    return System(field, lambda runs: rng.normal(0, 1.3, (runs, size)), 0.2, 50, 25)


def rate_network(size, rng):
    """The same with the saturation after the sum."""
    weights, bias = rng.normal(0, 1.8 / np.sqrt(size), (size, size)), rng.normal(0, 0.3, size)

    def field(x):
        return np.tanh(x @ weights.T + bias) - x

    return System(field, lambda runs: rng.uniform(-1, 1, (runs, size)), 0.2, 50, 25)


SYSTEMS = {
    each.__name__: each for each in (lorenz96, oscillators, lattice, recurrent, rate_network)
}


def tables(name, size, noise, seed, rows=3000):
    """Runs whose noise is that share of each column's spread; and 20 clean ones from new starts."""
    rng = np.random.default_rng(seed)
    system = SYSTEMS[name](size, rng)
    names = [f"x{at + 1}" for at in rng.permutation(size)]
    fitted, fresh = (
        paths(system.field, system.starts(runs), samples, system.step, 0, rng, names)
        for runs, samples in ((rows // system.samples, system.samples), (20, system.lead + 1))
    )
    fitted[names] += noise * fitted[names].std().to_numpy() * rng.normal(size=(len(fitted), size))
    order = ["run", "t", *(f"x{at + 1}" for at in range(size))]
    return pd.DataFrame(fitted[order]), pd.DataFrame(fresh[order])
