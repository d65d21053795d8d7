import numpy as np
import pytest

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.families.neural.networks import new_network
from nullcline.families.training.rates import most_haste, network_rates
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import evidence_deviance, refine
from nullcline.models.perceptron import Perceptron
from nullcline.spec.options import Options

NEURON, BOX = nc.systems.fitzhugh_nagumo(), {"v": (-2, 2), "w": (-2, 2)}


def untrained(width):
    table = nc.generate(NEURON, runs=4, noise=0.02)
    start = loose_start(prepare(table, "neural", Options()).data, "additive")
    return new_network(nc.Neural(width), start, np.random.default_rng(0))


@pytest.mark.parametrize("seed", [24, 40])
def test_a_network_leaves_an_optimum_in_which_every_unit_bends_at_the_centre(seed):
    fit = nc.fit(nc.generate(NEURON, seed=100 * seed + 1, box=BOX), "neural", seed=seed)
    true, ours = (
        nc.generate(each, pairs=85, step=1.0, box=BOX)[["v", "w"]] for each in (NEURON, fit.model)
    )
    assert np.linalg.norm(true - ours, axis=1)[1::2].mean() < 1e-3


def test_the_evidence_is_against_priors_that_are_too_wide_or_too_narrow():
    fitted = refine(refine(untrained(6), rounds=2), rounds=10, priors=True)
    for factor in (1e-3, 1e3):
        other = fitted.with_parameters(precision=factor * fitted.parameters.precision)
        assert evidence_deviance(refine(other, rounds=1)) > evidence_deviance(fitted) + 10


def test_no_prior_becomes_narrower_than_is_allowed():
    start = refine(untrained(6), rounds=2)
    assert refine(start, rounds=3, priors=True).parameters.precision.max() > 2
    assert refine(start, rounds=3, priors=True, most_precision=2).parameters.precision.max() == 2


def test_only_the_features_of_one_wide_layer_move_much_faster():
    sizes = (2, 24, 2), (2, 500, 2), (2, 4000, 2), (2, 500, 500, 2)
    assert [most_haste(Perceptron(each)) for each in sizes] == [1, 10, 10, 1]
    model = untrained(500).model
    ratios = network_rates(model, None, 10) / network_rates(model, None)
    assert np.allclose(ratios, np.repeat([1, 10, 2], [6, 1500, 1002]), rtol=0.01)
