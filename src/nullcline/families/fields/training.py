"""Rounds of Levenberg-Marquardt, between which the sites and the demands' weights change."""

from dataclasses import dataclass, replace

import numpy as np

from nullcline.backends.jax.field import BATCH, Term
from nullcline.choices import MOST_STAGES, Discrete
from nullcline.fields.demands import Demand, Measured, conditions_of, equations_of, uniform
from nullcline.fields.problem import Block, FieldProblem
from nullcline.fields.sites import following_residual
from nullcline.fields.stages import Stages
from nullcline.fields.start import new_field, rescaled, with_first_coefficients
from nullcline.fitting.progress import Progress
from nullcline.inference.optimize.levenberg import minimize
from nullcline.requests.field import FieldRequest

_ROUND = 10
# From a slow start: the rounds in which coefficients may only rise, and by how much in each.
_CAUTIOUS_ROUNDS, _LEASH = 3, 3.0
# The weight of the equations against the data and the conditions: at first, once firm, and at
# most, which it reaches only while they hold far better than the data are fitted.
_LOOSE, _FIRM, _TIGHTEST = 0.1, 3.0, 24.0
_WEIGHT_SIZE = 10.0
_FIRST_Q = 16
_EQUATIONS_A_SITE = 6
# Errors at which to stop, as shares of a field's size or of a coefficient.
_EXACT = 2e-7
_ENOUGH_FROM_DATA = 1e-4
_STEADY = 3e-5
_HOLDING = 5e-4


@dataclass(frozen=True)
class Round:
    coefficients: np.ndarray
    # Root mean squares, as shares of the fields' sizes. That of the equations is at the round's
    # sites, before it trained on them.
    misfit: float
    residual: float
    tightness: float

    @property
    def error(self) -> float:
        return float(np.hypot(self.misfit, _FIRM * self.residual))


class Trainer:
    def __init__(self, request: FieldRequest, data: np.ndarray, rng: np.random.Generator) -> None:
        self.method, self.data, self.rng = request.method, data, rng
        self.model = new_field(request, rng)
        self.equations: Demand = equations_of(self.model)
        if isinstance(self.method, Discrete):
            edges = np.unique(np.r_[request.low[0], request.points[:, 0], request.high[0]])
            q = min(self.method.q or MOST_STAGES, _FIRST_Q)
            self.equations = Stages(edges, q, _EQUATIONS_A_SITE)
        self.conditions = conditions_of(self.model)
        self.sites = [uniform(self.model, BATCH, rng) for _ in range(1 + len(self.conditions))]
        self.tightness, self.damping, self.misfit = _LOOSE, 1e-3, 0.0
        self.noise = self.model.size[list(request.measured)]
        self._finishing = self._cautious = False
        self.rounds: list[Round] = []
        self.problem = FieldProblem([], 0.0)

    def run(self, progress: Progress) -> None:
        count = self.method.steps // _ROUND
        for index in range(len(self.rounds), count):
            progress("Fitting the field", 0.9 * index / count)
            self._round()
            settled = self._has_settled()
            if not self._raise_q(ending=settled or index >= count - 2) and settled:
                break
            self._tighten()

    def finish_on(self, data: np.ndarray) -> None:
        self.data, self._finishing = data, True
        for _ in range(2):
            self._round()

    def find_coefficients(self, share: float | None) -> None:
        """The data alone give a network whose derivatives suggest them. With a share, they start
        that much smaller, and positive."""
        if count := len(self.model.parameter_names):
            self._descend([self._data_block()], 15)
            sites = self.rng.permutation(self.data)[: 4 * BATCH, : len(self.model.middle)]
            theta = with_first_coefficients(self.model, sites).theta
            theta[:count] = share * np.abs(theta[:count]) if share else theta[:count]
            self.model = self.model.replace(theta=theta.clip(*self.model.bounds))
            self._cautious = bool(share)

    def _leash(self) -> np.ndarray | None:
        """Until the network follows the equations, its errors pull the coefficients anywhere."""
        if not self._cautious or len(self.rounds) >= _CAUTIOUS_ROUNDS:
            return None
        return np.outer([1, _LEASH], self.model.theta[: len(self.model.parameter_names)])

    def try_out(self, rounds: int) -> bool:
        """False if the method's steps leave no room for a trial."""
        if self.method.steps // _ROUND <= rounds:
            return False
        for _ in range(rounds):
            self._round()
            self._tighten()
        return True

    def _round(self) -> None:
        fields = Term.of_fields(self.model).values(self.model, self.sites[0][:, None])
        self.model = rescaled(self.model, fields)
        # Where noise limits the fit, fewer sites hold the equations well enough.
        rows = self.method.points // (2 if self.tightness > _FIRM else 1)
        # Few sites leave a front free to slip between them, which only data would correct.
        rows *= 3 if self._finishing and not self.model.parameter_names else 1
        equations = self._block(0, self.equations, rows, self.tightness)
        residual = float(np.linalg.norm(equations.residuals(self.model))) / self.tightness
        rows = BATCH * len(self.model.middle) // 4
        conditions = [self._block(at, each, rows, 1) for at, each in enumerate(self.conditions, 1)]
        data = [self._data_block()] if len(self.data) else []
        # A step costs in proportion to q, and a large q only polishes what a smaller one found.
        q = self.equations.q if isinstance(self.equations, Stages) else 1
        self._descend([*data, *conditions, equations], int(np.clip(_ROUND * 32 // q, 2, _ROUND)))
        coefficients = self.model.theta[: len(self.model.parameter_names)]
        self.rounds.append(Round(coefficients, self.misfit, residual, self.tightness))

    def _descend(self, blocks: list[Block], iterations: int) -> None:
        # The costs are means, so a prior of fixed width weighs as the noise over the count.
        decay = self.misfit**2 / max(len(self.data), BATCH) / _WEIGHT_SIZE**2
        self.problem = FieldProblem(blocks, decay, self._leash())
        descent = minimize(
            self.problem, self.model, iterations=iterations, tolerance=0, damping=self.damping
        )
        self.model, self.damping = descent.point, min(3 * descent.damping, 1e-3)
        given = [each.residuals(self.model) for each in blocks if each.demand is not self.equations]
        self.misfit = float(np.linalg.norm(np.concatenate([[0.0], *given])))
        if len(self.data):
            squares = np.sum(Measured().residuals(self.model, self.data) ** 2, axis=0)
            self.noise = np.sqrt(squares / self._counts)

    @property
    def _counts(self) -> np.ndarray:
        return np.sum(~np.isnan(self.data[:, len(self.model.middle) :]), axis=0)

    def _data_block(self) -> Block:
        """A noisier column counts for less, within limits that keep one from being given up."""
        sizes = self.model.size[list(self.model.measured)]
        shares = self.noise / sizes + 1e-100
        trust = np.clip(np.sqrt(np.mean(shares**2)) / shares, 0.3, 3)
        return Block(Measured(), self.data, trust / sizes / np.sqrt(self._counts.sum()))

    def _block(self, index: int, demand: Demand, rows: int, weight: float) -> Block:
        sites, reach = following_residual(self.model, demand, self.sites[index], rows, self.rng)
        self.sites[index] = sites
        return Block(demand, sites, weight / reach / np.sqrt(reach.size))

    def _tighten(self) -> None:
        last = self.rounds[-1]
        spare = last.residual * self.tightness < 0.2 * last.misfit
        self.tightness = min(2 * self.tightness, _TIGHTEST if spare else max(_FIRM, self.tightness))

    def _raise_q(self, ending: bool) -> bool:
        """Double it if the network fails the finer step. A q that was asked for comes at the
        end."""
        stages, method = self.equations, self.method
        if not (isinstance(stages, Stages) and isinstance(method, Discrete)):
            return False
        most, due = method.q or MOST_STAGES, bool(ending and method.q)
        if stages.q == most:
            return False
        finer = replace(stages, q=most if due else min(2 * stages.q, most))
        sites = uniform(self.model, BATCH, self.rng)
        if not due:
            own, other = (
                np.mean(each.residuals(self.model, sites) ** 2) for each in (stages, finer)
            )
            due = other > 2 * own and self.tightness >= _FIRM
        self.equations = finer if due else stages
        return due

    def _has_settled(self) -> bool:
        firm = [each for each in self.rounds if each.tightness >= _FIRM]
        errors = [each.error for each in firm]
        if len(firm) < 3:
            return False
        # With no data there is no noise to stop at, and a lull is seldom the end.
        lull = 5 if len(self.data) else 12
        if len(firm) > lull + 2 and min(errors[-lull:]) > 0.85 * min(errors[:-lull]):
            return True
        if not self.model.parameter_names:
            return errors[-1] < (_ENOUGH_FROM_DATA if len(self.data) else _EXACT)
        if firm[-1].residual > _HOLDING + 0.05 * self.misfit:
            return False
        values = firm[-1].coefficients
        root, _ = self.problem.inverse_root(self.model)
        errors_of = (
            np.linalg.norm(root[: len(values)], axis=1) * self.misfit / np.sqrt(len(self.data))
        )
        moved = np.ptp([each.coefficients for each in firm[-3:]], axis=0)
        return bool(np.all(moved < np.maximum(0.4 * errors_of, _STEADY * np.abs(values))))
