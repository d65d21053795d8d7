import pytest
from samples import stored

import nullcline as nc
from nullcline.models.kinds import model_class

PROPERTIES = ("has_network", "symbolic", "lists_values", "conservative")
KINDS = {
    "typed": ("deterministic", {"symbolic", "lists_values"}),
    "grey": ("deterministic", {"has_network", "symbolic", "lists_values"}),
    "sde": ("stochastic", {"symbolic", "lists_values"}),
    "neural": ("deterministic", {"has_network"}),
    "map": ("deterministic", {"has_network"}),
    "hamiltonian": ("deterministic", {"has_network", "conservative"}),
    "stable": ("deterministic", {"has_network"}),
    "noisy": ("stochastic", {"has_network"}),
    "markov": ("chain", set()),
    "field": ("field", {"has_network", "symbolic"}),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_says_what_it_is(name):
    model = stored(name).model
    assert (model.dynamics, {each for each in PROPERTIES if getattr(model, each)}) == KINDS[name]
    assert model_class(model.kind) is type(model)


def test_an_unknown_kind_is_refused_by_name():
    with pytest.raises(nc.NullclineError, match="kind 'other'"):
        model_class("other")
