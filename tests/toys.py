"""A family, a likelihood and a check that are defined outside the package."""

from dataclasses import dataclass

import numpy as np

from nullcline.declarations import count
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import refine, tightened
from nullcline.inference.shooting import shooting_posterior
from nullcline.models.base import Model
from nullcline.models.likelihood import Likelihood
from nullcline.pipeline.family import Family
from nullcline.pipeline.solution import Concern, Solution


@dataclass(frozen=True, eq=False)
class LogisticGrowth(Model):
    kind = "logistic"
    parameter_names = ("r", "K")

    def rates(self, t, x, u):
        return self.theta[0] * x * (1 - x / self.theta[1])

    def text(self, digits=12):
        (x,), (r, capacity) = self.states, self.theta
        return f"{x}' = {r:.{digits}g}*{x}*(1 - {x}/{capacity:.{digits}g})"


@dataclass(frozen=True)
class Logistic(Family):
    name = "logistic"

    rounds: int = count(4, 1, 10, "logistic: the updates of the noise.")

    def candidates(self, study):
        def fitted(data):
            names = data.roles.outputs
            model = LogisticGrowth(np.array([1.0, np.nanmax(data.measured)]), names, names, ())
            start = loose_start(data, study.options.noise).with_model(model)
            return tightened(refine(start, rounds=self.rounds))

        def refit(study):
            return Solution.by_shooting(shooting_posterior(fitted(study.data)))

        return [study.tested("logistic growth", Solution.of(fitted(study.holdout.training)), refit)]


class SquareRoot(Likelihood):
    """The variance is in proportion to the value, as that of a count is."""

    name = "sqrt"
    refusal = "is negative"

    def transform(self, values):
        return values**0.5

    def slope(self, values):
        return 0.5 * values**-0.5

    def perturbed(self, values, errors):
        return (values**0.5 + errors) ** 2

    def floor(self, measured):
        return 0.01 * measured


def reaches_its_capacity(evidence):
    solution = evidence.solution
    if np.nanmax(solution.along.data.measured) < 0.9 * solution.model.theta[1]:
        yield Concern("The growth was not followed to its end. Record for longer.", "short-record")
