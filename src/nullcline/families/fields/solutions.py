"""A fitted field as the pipeline takes it."""

from dataclasses import replace

from nullcline.inference.uncertainty import Uncertainty
from nullcline.models.field import Field
from nullcline.models.observation import ObservationModel
from nullcline.pipeline.solution import Solution
from nullcline.shapes import CovarianceFactor, PerColumn


def field_solution(
    model: Field, noise: PerColumn, factor: CovarianceFactor | None = None
) -> Solution:
    """With this noise in each column; and with the intervals that a factor of the coefficients'
    covariance gives, if there is one."""
    observation = ObservationModel.normal(noise, model.size[list(model.measured)])
    uncertainty = Uncertainty.of_sensors(model, observation, model.size)
    solution = Solution(model=model, uncertainty=uncertainty, noise=tuple(noise.tolist()))
    if factor is None:
        return solution
    return solution.with_uncertainty(replace(uncertainty, covariance_factor=factor))
