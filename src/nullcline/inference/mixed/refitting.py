"""A finished fit of a population, taken up again on fewer of its cells."""

from dataclasses import replace

import numpy as np

from nullcline.data.dataset import Data
from nullcline.inference.mixed.marginal import Mixed, descend
from nullcline.inference.mixed.population import Draws, Population
from nullcline.inference.mixed.subjects import labels_of
from nullcline.models.parameters import Parameters


def gain_on(population: Population, draws: Draws, own: Data, fewer: Data) -> float:
    """By how much its marginal log-likelihood rises from its `own` data to the `fewer` cells of the
    same rows, once it is fitted to those. `draws` are the most likely, for each label."""
    model = population.model
    assert model.ode_system is not None
    subjects = population.subjects(own)
    places = labels_of(model.ode_system, subjects.data)[1][subjects.begins]
    first = population.typical_draws(subjects)
    first[:, : population.drawn] = draws[places]
    before = Mixed.begin(population, subjects, _parameters(population), first)
    after = descend(replace(before, subjects=population.subjects(fewer)).under(population))
    return float(before.modes.deviances.sum() - after.modes.deviances.sum()) / 2


def _parameters(population: Population) -> Parameters:
    """The named ones are free, with the noise levels and any growth that the fit found."""
    own, noise = Parameters.of(population.model), population.observation
    plain = population.plain[: 1 if noise.pooled else None]
    named = np.arange(len(own.free)) < len(own.names)
    levels = np.isin(range(len(noise.sigma)), plain)
    return population.parameters(own, np.r_[named, levels, noise.growth > 0])
