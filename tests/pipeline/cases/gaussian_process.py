import numpy as np
from inference.tank import series
from pipeline.cases import case

from nullcline.families.gaussian_process.kernels import new_process
from nullcline.families.gaussian_process.stable import rests_elsewhere
from nullcline.inference.first_nodes import loose_start


@case("to a cycle or to another attractor", "does-not-settle", "poor", raised=0.03, spared=0.06)
def a_process_that_keeps_circling(lost):
    """A linear spiral that loses this share of its radius in the time of the record."""
    angles = np.linspace(0, 30, 90)
    free = new_process(loose_start(series(np.c_[np.cos(angles), np.sin(angles)]), "additive"))
    model, duration = free.model, free.data.duration
    rates = np.array([[-lost, -30], [30, -lost]]) / duration
    coefficients = np.zeros(model.deviations.shape)
    coefficients[:, -3:] = np.c_[rates * model.size, rates @ model.centre] / model.speed[:, None]
    free = free.with_theta((coefficients / model.deviations).ravel())
    return rests_elsewhere(free.with_observation(sigma=np.full(2, 1e-3)), np.zeros(2))
