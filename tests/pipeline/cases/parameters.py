"""Of typed equations."""

from dataclasses import replace

import numpy as np
from inference.tank import THETA, TIMES, driven, estimate_on, noisy, path
from pipeline.cases import case

from nullcline.families.typed.diagnosis import diagnose
from nullcline.inference.multistart import Optimum
from nullcline.inference.shooting import shooting_posterior

SEVERAL = "Several sets of parameters", "several-optima"


def _diagnosed(estimate, *others):
    return diagnose(shooting_posterior(estimate), [Optimum(estimate, 0.0), *others])[0]


def with_input(slope, theta=THETA, level=1.0, sigma=0.01):
    """With w = level + slope·t, which is more like u = 1 the less its slope."""
    k, a, b = theta
    nodes = path(TIMES, (k, a + b * level, b * slope))
    inputs = np.column_stack([np.ones(len(TIMES)), level + slope * TIMES])
    data = replace(driven(nodes), inputs=inputs)
    return _diagnosed(estimate_on(data, theta, sigma, nodes=nodes))


@case("say nothing about b.", "unidentifiable", raised=0.0, spared=0.01)
def input_that_is_zero(slope):
    return with_input(slope, level=0.0)


@case("changing a by +1% and b by -1.25% fits", "unidentifiable", raised=0.0, spared=1e-3)
def inputs_that_are_alike(slope):
    return with_input(slope)


@case("hardly determine a and b", "unidentifiable", raised=1e-3, spared=0.1)
def inputs_that_are_nearly_alike(slope):
    return with_input(slope)


@case("hardly determine", "unidentifiable", raised=0.4, spared=1e-4)
def a_value_that_is_only_near_zero_is_not_vague(b):
    return with_input(1e-3, (1.0, 50.0, b))


@case("k stopped at its bound, 5", "at-bound", raised=5.0, spared=4.999)
def bound(k):
    return with_input(1.0, (k, 0.5, 0.4))


def _with_rival(factor=2.0, behind=1.0, converged=True):
    """Whose k is that multiple of the best one's."""
    best = estimate_on(noisy(0.001), sigma=0.001)
    rival = best.with_theta(THETA * [factor, 1, 1]).but(converged=converged)
    return _diagnosed(best, Optimum(rival, behind))


@case("k = 1, a = 0.5, b = 0.4; k = 2, a = 0.5", "several-optima", raised=5.9, spared=6.1)
def rival_deviance(behind):
    return _with_rival(behind=behind)


@case(*SEVERAL, raised=1.031, spared=1.029)
def rival_distance(factor):
    return _with_rival(factor)


@case(*SEVERAL, raised=True, spared=False)
def rival_convergence(converged):
    return _with_rival(converged=converged)


@case(*SEVERAL, raised=2.0, spared=-2.0)
def equal_rival_with_a_negative_value(factor):
    return _with_rival(factor, behind=0.0)
