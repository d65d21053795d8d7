"""Training a generator, with and without the held-out rows, and assessing it by the filter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nullcline.backends.jax.adversarial import Game
from nullcline.data.dataset import Data
from nullcline.families.gan import GAN
from nullcline.families.gan.rows import training_rows, unused_rows, whole_rows
from nullcline.families.gan.units import drift_of, estimate_of, generator_of
from nullcline.families.gan.windows import Windows
from nullcline.families.neural import Neural
from nullcline.families.neural.stochastic import linear_start
from nullcline.families.stochastic import Filter
from nullcline.families.stochastic.candidates import filter_solution
from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import most_likely, moved_to
from nullcline.inference.filtering import Filtering, Scoring
from nullcline.inference.objective import Posterior
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.record import History
from nullcline.pipeline.solution import Concern, Solution, raising
from nullcline.progress import within
from nullcline.time_limit import out_of_time, share_of_time

# Of the steps: those that find the shape; and those that settle the trial, and then the final fit.
_FIRST_SHARE, _SETTLING_SHARE = 0.4, 0.3
# Sub-steps between rows, at first and at most; and the most steps of `simulate` that one may span.
# The midpoint rule then errs by a few percent in the variance where the drift is stiffest.
_SUBSTEPS, _MOST_SUBSTEPS, _PATH_STEPS = 3, 24, 3
# The chance of a false alarm in comparing the generator with the most likely network. A gap is too
# small to matter under these shares of a forecast's deviation, and of what the drift explains.
_CHANCE, _GAP, _GAP_OF_DRIFT = 1e-3, 0.05, 0.15


@dataclass(frozen=True, eq=False)
class _Training:
    """What its stages share."""

    method: GAN
    start: Estimate
    study: Study
    # The unit of time.
    spacing: float

    def played(
        self, game: Game, data: Data, substeps: int, report: Callable[[float], None], settles: bool
    ) -> Game:
        method, rng, network = self.method, self.study.rng, drift_of(self.start)[1]
        windows = Windows.of(whole_rows(data), network, self.spacing, method.horizon, rng)
        steps = max(round(method.steps * (_SETTLING_SHARE if settles else _FIRST_SHARE)), 1)
        return game.played(windows.draw, steps, substeps, rng, report, settles)

    def enough_substeps(self, game: Game) -> int:
        estimate = estimate_of(game.players.generator, self.start)
        needed = self.spacing / estimate.kernel.path_step(estimate.points) / _PATH_STEPS
        return int(np.clip(np.ceil(needed), _SUBSTEPS, _MOST_SUBSTEPS))

    def filtered(self, game: Game, data: Data, substeps: int) -> Estimate:
        """The generator, with the filter's means along these rows."""
        estimate = moved_to(estimate_of(game.players.generator, self.start), data, 2 * substeps)
        means = Filtering(estimate).run(estimate).means
        return estimate.but(nodes=means, converged=bool(np.isfinite(means).all()))


def candidate(family: Neural, method: GAN, rows: Data, study: Study) -> Candidate:
    """From a linear drift and a constant noise on. The final fit goes on from that to `rows`."""
    start, progress = linear_start(family, study, Filter()), study.progress
    training = _Training(method, start, study, whole_rows(rows).spacing)
    inputs = len(drift_of(start)[1].size) - len(start.scales)
    game = Game.begin(generator_of(start, training.spacing), inputs, study.rng)
    substeps, stage = method.substeps or _SUBSTEPS, "Training the generator"
    with share_of_time(_FIRST_SHARE / (_FIRST_SHARE + _SETTLING_SHARE)):
        game = training.played(game, rows, substeps, within(progress, stage, 0, 0.5), settles=False)
    # Another number must be compiled anew.
    if not (method.substeps or out_of_time()):
        substeps = training.enough_substeps(game)
    game = training.played(game, rows, substeps, within(progress, stage, 0.5, 0.25), settles=True)

    def refit(study: Study) -> Solution:
        data, report = training_rows(study.data), within(progress, stage, 0.8, 0.15)
        final = training.played(game, data, substeps, report, settles=True)
        solution = _assessed(training.filtered(final, data, substeps))
        least = np.minimum.accumulate(final.distances)
        history = History(tuple(least.tolist()), "hundred steps", "least distance, by the critic")
        return replace(solution, history=history, notes=tuple(unused_rows(data)))

    trial = Solution.of(training.filtered(game, rows, substeps))
    return study.tested("a network, driven by noise and trained against a critic", trial, refit)


def _assessed(estimate: Estimate) -> Solution:
    """A critic gives no posterior, and may be fooled. So the filter's likelihood gives the bands,
    and shows how much better such a network could be. The weights stay the generator's."""
    model, network = drift_of(estimate)
    # The powers may be collinear, so each state's largest stands for all.
    largest = model.shares.argmax(axis=1)[:, None] == np.arange(model.shares.shape[1])
    estimate = estimate.with_parameters(free=np.r_[np.ones(len(network.theta), bool), *largest])
    # The linear term shares the network's prior, or some of its draws would turn paths outward.
    precision = estimate.parameters.precision.copy()
    precision[: len(network.theta)] = precision.max()
    own = Scoring.at(estimate.with_parameters(precision=precision))
    solution = filter_solution(Posterior(own))
    best = most_likely(estimate, 10)[0]
    gap = own.problem.run(estimate).deviance - own.problem.run(best).deviance
    densities = solution.log_densities
    explained = 2 * np.sum(densities.model - densities.walk)
    found = shortfall(gap, explained, len(densities.model), solution.determined)
    return replace(solution, checks=(*solution.checks, raising(*found)))


def shortfall(gap: float, explained: float, values: int, parameters: float) -> Iterator[Concern]:
    """If the most likely network is surely better, and by enough to matter. In deviance, it leads
    the generator by `gap`, and the generator leads a random walk by what is `explained`."""
    slight = min(_GAP**2 * values, _GAP_OF_DRIFT**2 * explained)
    if gap > max(special.chdtri(max(parameters, 1), _CHANCE), slight):
        yield Concern(
            "Other weights of the same network make the data clearly more likely than the "
            "generator's do. Raise steps or horizon, or use the method filter.",
            "not-converged",
        )
