"""A network for the drift, by the filter."""

from dataclasses import replace

import numpy as np

from nullcline.families.neural import Neural
from nullcline.families.neural.networks import network_of, new_network
from nullcline.families.stochastic import FilteringMethod
from nullcline.families.stochastic.candidates import learning_start, refit_on_all
from nullcline.families.stochastic.diffusion import (
    regressed_rates,
    with_best_diffusion,
    with_constant_noise,
)
from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import (
    most_likely,
    recentred,
    with_best_priors,
    with_enough_substeps,
)
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Solution

# Noise limits what a network can learn, so a small one is enough.
_UNITS_A_STATE, _MOST_UNITS = 8, 24


def candidate(family: Neural, study: Study, method: FilteringMethod) -> Candidate:
    """From a linear drift on."""
    study.progress(family.activity, 0.3)
    estimate = recentred(most_likely(linear_start(family, study, method), 25)[0])
    estimate = with_enough_substeps(with_best_priors(with_best_diffusion(estimate)))
    return study.tested("a network, driven by noise", Solution.of(estimate), refit_on_all(estimate))


def linear_start(family: Neural, study: Study, method: FilteringMethod) -> Estimate:
    """A new network with the linear drift that regression gives, and constant noise."""
    return with_constant_noise(first_network(family, learning_start(study, method), study.rng))


def first_network(family: Neural, start: Estimate, rng: np.random.Generator) -> Estimate:
    """The linear drift of the start's nodes, beside a network that does nothing yet."""
    width = family.width or min(_UNITS_A_STATE * len(start.scales), _MOST_UNITS)
    estimate = new_network(replace(family, width=width), start, rng, sharpness=2.0)
    network = network_of(estimate)
    seen = (
        np.column_stack([start.nodes, *family.features(start.data)]) - network.centre
    ) / network.size
    linear = regressed_rates(start, np.column_stack([seen, np.ones(len(seen))])) / network.speed
    estimate = estimate.with_theta(np.r_[linear.T.ravel(), network.theta[linear.size :]])
    # The priors stay weak until the network has found some shape, or they would flatten it.
    return estimate.with_parameters(precision=np.where(network.prior_groups >= 0, 0.3, 0.0))
