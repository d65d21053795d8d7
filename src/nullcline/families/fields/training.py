"""Rounds of Levenberg-Marquardt, between which the sites and the constraints' weights change."""

from dataclasses import dataclass

import numpy as np

from nullcline.backends.jax.field import BATCH, Term
from nullcline.data.dataset import Data
from nullcline.families.fields.collocation import Block, Collocation
from nullcline.families.fields.constraints import (
    MEASURED,
    Constraint,
    conditions_of,
    equations_of,
    measured_sites,
    uniform,
)
from nullcline.families.fields.guessing import with_first_coefficients
from nullcline.families.fields.reading import FieldSpecification
from nullcline.families.fields.stages import Stages
from nullcline.families.fields.start import new_field, rescaled
from nullcline.families.fields.weak_candidates import first_fit
from nullcline.inference.objective import Posterior
from nullcline.inference.optimize.levenberg import minimize
from nullcline.models.parameters import Parameters
from nullcline.pipeline.candidate import Study
from nullcline.progress import MISFIT, Progress, report_cost
from nullcline.shapes import Coefficients
from nullcline.time_limit import out_of_time

# Steps in a round. Many more, and the network would learn the sites and not the equations.
_ROUND = 10
# From a slow start: the rounds in which coefficients may only rise, and by how much in each.
_CAUTIOUS_ROUNDS, _MOST_RISE = 3, 3.0
# The weight of the equations against the data and the conditions: at first, once firm, and at
# most, which it reaches only while they hold far better than the data are fitted.
_FIRST_WEIGHT, _FIRM, _MOST_WEIGHT = 0.1, 3.0, 24.0
# The width of the prior on the network's weights; wide, so that it only stops them running away.
_PRIOR_WIDTH = 10.0
# Errors at which to stop, as shares of a field's size: from the conditions alone, near what double
# precision allows; from data; and what the equations must hold to before coefficients are believed.
_EXACT, _ENOUGH_FROM_DATA, _HOLDING = 2e-7, 1e-4, 5e-4
# A coefficient that moves by less than this share of itself has converged.
_STEADY = 3e-5


@dataclass(frozen=True)
class Round:
    """The state of the fit after one."""

    coefficients: Coefficients
    # Root mean squares, as shares of the fields' sizes. That of the equations is at the round's
    # sites, before it trained on them.
    misfit: float
    residual: float
    weight: float

    @property
    def error(self) -> float:
        """Both together."""
        return float(np.hypot(self.misfit, _FIRM * self.residual))


class Trainer:
    """One start, and its course."""

    def __init__(self, problem: FieldSpecification, study: Study) -> None:
        self.method, self.data, self.rng = problem.method, study.holdout.training, study.rng
        self.model = new_field(problem, study.data, self.rng)
        self.equations = self.method.equations(problem, study.data.inputs)
        self._gridded = (problem, study.data) if problem.has_weak_form else None
        self._conditions = conditions_of(self.model)
        self._sites = [
            uniform(self.model, BATCH, self.rng) for _ in range(1 + len(self._conditions))
        ]
        self._weight, self._damping, self._misfit = _FIRST_WEIGHT, 1e-3, 0.0
        self.noise = self.model.size[list(problem.measured)]
        self._finishing = self._cautious = False
        self.rounds: list[Round] = []
        self.objective = Collocation([], Parameters.of(self.model))

    @property
    def stages(self) -> Stages | None:
        """The equations, if they are held in discrete time."""
        return self.equations if isinstance(self.equations, Stages) else None

    def find_coefficients(self, share: float | None) -> None:
        """The data alone give a network whose derivatives suggest them, unless the weak form does.
        With a share, they start that much smaller, and positive."""
        if count := len(self.model.parameter_names):
            self._descend([self._data_block()], 15)
            sites = self.rng.permutation(self.data.inputs)[: 4 * BATCH]
            weak = first_fit(*self._gridded)[0] if self._gridded else None
            if weak and weak.converged:
                theta = np.r_[weak.model.theta, self.model.theta[count:]]
            else:
                equations = equations_of(self.model.system)
                theta = with_first_coefficients(
                    self.model,
                    lambda model, few: equations.residuals(model, sites[: BATCH if few else None]),
                ).theta
            theta[:count] = share * np.abs(theta[:count]) if share else theta[:count]
            self.model = self.model.replace(theta=theta.clip(*self.model.bounds))
            self._cautious = bool(share)

    def try_out(self, rounds: int) -> bool:
        """Take that many rounds. False if the method's steps leave no room for a trial."""
        if self.method.steps // _ROUND <= rounds:
            return False
        for _ in range(rounds):
            self._round()
            self._raise_weight()
            if out_of_time():
                break
        return True

    def run(self, progress: Progress) -> None:
        """Take rounds until they gain little, or the method's steps or the time are spent."""
        count = self.method.steps // _ROUND
        for index in range(len(self.rounds), count):
            if self.rounds and out_of_time():
                break
            progress("Fitting the field", 0.9 * index / count)
            self._round()
            converged = self._has_converged()
            if not self._raise_q(ending=converged or index >= count - 2) and converged:
                break
            self._raise_weight()

    def finish_on(self, data: Data) -> None:
        """Take two more rounds, with these data."""
        self.data, self._finishing = data, True
        self._round()
        if not out_of_time():
            self._round()

    def _round(self) -> None:
        fields = Term.of_fields(self.model).values(self.model, self._sites[0][:, None])
        self.model = rescaled(self.model, fields)
        rows = self.method.points
        if self._weight > _FIRM:
            # Where noise limits the fit, fewer sites hold the equations well enough.
            rows //= 2
        if self._finishing and not self.model.parameter_names:
            # Few sites leave a front free to slip between them, which only data would correct.
            rows *= 3
        equations = self._block(0, self.equations, rows, self._weight)
        residual = float(np.linalg.norm(equations.residuals(self.model))) / self._weight
        rows = BATCH * len(self.model.middle) // 4
        conditions = [self._block(at, each, rows, 1) for at, each in enumerate(self._conditions, 1)]
        data = [self._data_block()] if len(self.data) else []
        # A step costs in proportion to q, and a large q only polishes what a smaller one found.
        q = self.stages.q if self.stages else 1
        self._descend([*data, *conditions, equations], int(np.clip(_ROUND * 32 // q, 2, _ROUND)))
        coefficients = self.model.theta[: len(self.model.parameter_names)]
        self.rounds.append(Round(coefficients, self._misfit, residual, self._weight))
        report_cost(MISFIT, self.rounds[-1].error)

    def _descend(self, blocks: list[Block], iterations: int) -> None:
        self.objective = Collocation(blocks, self._parameters())
        descent = minimize(
            self.objective, self.model, iterations=iterations, tolerance=0, damping=self._damping
        )
        self.model, self._damping = descent.point, min(3 * descent.damping, 1e-3)
        given = [e.residuals(self.model) for e in blocks if e.constraint is not self.equations]
        self._misfit = float(np.linalg.norm(np.concatenate([[0.0], *given])))
        if len(self.data):
            errors = MEASURED.residuals(self.model, measured_sites(self.data))
            self.noise = np.sqrt(np.sum(errors**2, axis=0) / self.data.seen.sum(axis=0))

    def _parameters(self) -> Parameters:
        parameters, count = Parameters.of(self.model), len(self.model.parameter_names)
        # The costs are means, so a prior of fixed width weighs as the noise over the count.
        parameters.precision[count:] = (
            self._misfit**2 / max(len(self.data), BATCH) / _PRIOR_WIDTH**2
        )
        if self._cautious and len(self.rounds) < _CAUTIOUS_ROUNDS:
            # Until the network follows the equations, its errors pull the coefficients anywhere.
            low, high = parameters.low[:count], parameters.high[:count]
            low[:], high[:] = np.outer([1, _MOST_RISE], self.model.theta[:count]).clip(low, high)
        return parameters

    def _data_block(self) -> Block:
        """A noisier column counts for less, within limits that keep one from being given up."""
        sizes = self.model.size[list(self.model.measured)]
        shares = self.noise / sizes + 1e-100
        weights = np.clip(np.sqrt(np.mean(shares**2)) / shares, 0.3, 3)
        return Block(
            MEASURED, measured_sites(self.data), weights / sizes / np.sqrt(self.data.seen.sum())
        )

    def _block(self, index: int, constraint: Constraint, rows: int, weight: float) -> Block:
        sites, scales = constraint.resampled(self.model, self._sites[index], rows, self.rng)
        self._sites[index] = sites
        return Block(constraint, sites, weight / scales / np.sqrt(scales.size))

    def _raise_weight(self) -> None:
        last = self.rounds[-1]
        spare = last.residual * self._weight < 0.2 * last.misfit
        self._weight = min(2 * self._weight, _MOST_WEIGHT if spare else max(_FIRM, self._weight))

    def _raise_q(self, ending: bool) -> bool:
        """Double it if the network fails the finer step. A q that was asked for comes last."""
        stages = self.stages
        if not stages or (finer := stages.finer(ending)).q == stages.q:
            return False
        sites = uniform(self.model, BATCH, self.rng)
        if not (ending and stages.asked):
            own, other = (np.mean(e.residuals(self.model, sites) ** 2) for e in (stages, finer))
            if not (other > 2 * own and self._weight >= _FIRM):
                return False
        self.equations = finer
        return True

    def _has_converged(self) -> bool:
        firm = [each for each in self.rounds if each.weight >= _FIRM]
        errors = [each.error for each in firm]
        if len(firm) < 3:
            return False
        # With no data there is no noise to stop at, and a lull is seldom the end.
        lull = 5 if len(self.data) else 12
        if len(firm) > lull + 2 and min(errors[-lull:]) > 0.85 * min(errors[:-lull]):
            return True
        if not self.model.parameter_names:
            return errors[-1] < (_ENOUGH_FROM_DATA if len(self.data) else _EXACT)
        if firm[-1].residual > _HOLDING + 0.05 * self._misfit:
            return False
        values, factor = (
            firm[-1].coefficients,
            Posterior(self.objective.linearize(self.model)).factor,
        )
        standard = (
            np.linalg.norm(factor[: len(values)], axis=1) * self._misfit / np.sqrt(len(self.data))
        )
        moved = np.ptp([each.coefficients for each in firm[-3:]], axis=0)
        return bool(np.all(moved < np.maximum(0.4 * standard, _STEADY * np.abs(values))))
