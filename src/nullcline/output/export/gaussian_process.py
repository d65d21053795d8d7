"""The parts of the module for a Gaussian process: its posterior mean."""

import numpy as np

from nullcline.models.gaussian_process import KernelField, StableKernelField
from nullcline.models.lyapunov import LEAST
from nullcline.output.export.sources import HELD, Parts

_PROCESS = '''
def process(seen):
    """The Gaussian process at these states and inputs."""
    z = (seen - CENTRE) / SIZE
    angles = FREQUENCIES @ z
    return SPEED * (COEFFICIENTS @ np.concatenate([np.cos(angles), np.sin(angles), z, [1]]))
'''
_FREE = '''
def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp."""
    return process(np.concatenate([state, held(inputs, t)]))
'''
_STABLE = '''
def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp. `slope` is the gradient of V."""
    z, directions, biases = (state - EQUILIBRIUM) / SIZE, RIDGES[:, :-1], RIDGES[:, -1]
    bends = (np.tanh((directions @ z + biases) / 2) - np.tanh(biases / 2)) / 2
    slope = BOWL @ z + (HEIGHTS * bends) @ directions
    free = (process(state) - process(EQUILIBRIUM)) / SIZE
    excess = max(slope @ (free + DECAY * z), 0)
    return SIZE * (free - slope * excess / (slope @ slope + 1e-100))
'''


def process_parts(model: KernelField) -> Parts:
    """Its waves and their coefficients."""
    constants = {"CENTRE": model.centre, "SIZE": model.size, "SPEED": model.speed}
    constants |= {"FREQUENCIES": model.frequencies, "COEFFICIENTS": model.coefficients}
    return constants, [HELD, _PROCESS, _FREE]


def stable_process_parts(model: StableKernelField) -> Parts:
    """The same, and the Lyapunov function that corrects it."""
    size, (factor, ridges) = len(model.states), model.pieces
    factor, (first, last) = factor.reshape(size, -1), model.ridges.layers(ridges)
    return process_parts(model)[0] | {
        "EQUILIBRIUM": model.theta[:size],
        "DECAY": np.asarray(model.decay),
        "BOWL": factor.T @ factor + LEAST * np.eye(size),
        "RIDGES": first,
        "HEIGHTS": last[0, :-1] ** 2,
    }, [_PROCESS, _STABLE]
