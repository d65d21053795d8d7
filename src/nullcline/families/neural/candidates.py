"""Networks as candidates, and their fits of all the data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned import WORKING_VALUES
from nullcline.families.learned.chains import Chains
from nullcline.families.learned.trials import Trials, is_enough, most_small_rows, titled
from nullcline.families.neural import Layers, Neural
from nullcline.families.neural.hidden import fit_hidden_network, refine_hidden_network
from nullcline.families.neural.networks import refine_network
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import carry_over
from nullcline.inference.hyperparameters import evidence_deviance, has_independent_misfits, refine
from nullcline.inference.smoothing import fixed_estimate, smoothed_states
from nullcline.inference.uncertainty import Uncertainty, with_domain
from nullcline.models.base import Model
from nullcline.pipeline.candidate import AS_GOOD_AS_EXACT, Candidate
from nullcline.pipeline.sampling import rare_rows, with_rare_rows
from nullcline.time_limit import out_of_time

# A network's Jacobian is held whole: its entries, and the measured values that are ever of use.
_JACOBIAN_ENTRIES, _MOST_VALUES = 8_000_000, 40_000
# The size of the first weights of features that can follow a narrow detail.
_SHARP = 12.0
# For a first fit. With many fewer, the evidence would drop terms that all the rows need.
_VALUES_A_WEIGHT = 8
# Rows for each that is rare, and the fewest values. With three times as many, the error of Van der
# Pol's runs from new starts doubles.
_CROWDING, _EVEN_VALUES = 20, 12_000


def network_entries(family: Layers, trials: Trials) -> list[Candidate]:
    """With smooth features; and with sharp ones, if those miss narrow details of the field."""
    rng, found = np.random.default_rng(trials.seed), []
    for title, sharpness in ((family.noun, 1.0), (f"{family.noun} with sharp features", _SHARP)):
        trained = family.trained(trials.holdout.training, trials.noise, rng, sharpness)
        finish = partial(finish_network, trained, anew=partial(_anew, family, trials, sharpness))
        found.append(last := trials.tested(with_held(title, trained.model), trained, finish))
        if not (last.patterned and last.misfit > 10 * AS_GOOD_AS_EXACT) or is_enough(last):
            break
    return found


def with_held(title: str, model: Model) -> str:
    """Saying how many of its weights are fitted, if some are held."""
    if not model.held_weights:
        return title
    return f"{title}, fitted in {len(model.theta):,} of its {model.weight_count:,} weights"


def _anew(family: Layers, trials: Trials, sharpness: float, data: Data) -> Estimate:
    return family.trained(data, trials.noise, np.random.default_rng(trials.seed), sharpness)


def hidden_entries(family: Neural, trials: Trials, hidden: int) -> list[Candidate]:
    """One candidate, or none if every fit overflows."""
    trained = _with_hidden(family, trials, hidden, trials.holdout.training)
    if trained is None:
        return []
    finish = partial(_finish_hidden, family, trials, trained)
    return [trials.tested(titled(family.noun, hidden), trained, finish)]


def _with_hidden(family: Neural, trials: Trials, hidden: int, data: Data) -> Estimate | None:
    rng, chains = np.random.default_rng([trials.seed, len(data)]), Chains.identified(data, hidden)
    return fit_hidden_network(family, chains, data, trials.noise, rng)


def finish_network(
    trained: Estimate, data: Data, anew: Callable[[Data], Estimate] | None = None
) -> Estimate:
    """Its fit of as many of these rows as is affordable and of use. `anew` trains a network of the
    same kind on other rows, which is tried where the record has rare regions."""
    if anew and (even := _evenly_fitted(trained, data, anew)):
        # More rows of a region in which only noise is left would cost accuracy in the others.
        if len(even.data) == len(data) or has_independent_misfits(even):
            return even
        trained = even
    data = _affordable(trained, data)
    if not trained.process.stays_tight:
        return refine_network(carry_over(trained, data))
    # Tight nodes cannot be pulled far, so those of new rows are first found as a forecast's are.
    nodes = smoothed_states(fixed_estimate(with_domain(trained), Uncertainty.of(trained), data))
    return refine_network(trained.on(data, nodes))


def _evenly_fitted(
    trained: Estimate, data: Data, anew: Callable[[Data], Estimate]
) -> Estimate | None:
    """On rows that crowd less, the better by the evidence of the trained network and one that began
    on a few rows. None if there is no rare region, or if the model does not explain the record.

    Many rows of one region keep many units busy, which do as they like elsewhere.
    """
    few = _VALUES_A_WEIGHT * len(trained.free) // len(data.scales)
    is_plain = not (trained.model.hidden or trained.process.is_loose)
    if not (is_plain and few < 2 * most_small_rows(trained) and len(data) > 2 * few):
        return None
    if not (rare := int(rare_rows(data, len(data)).sum())):
        return None
    most = max(_CROWDING * rare, _EVEN_VALUES // len(data.scales))
    even = with_rare_rows(data, min(most, _affordable_rows(trained)))
    continued = refine_network(carry_over(trained, even))
    if out_of_time():
        return continued
    small = anew(with_rare_rows(data, few))
    # The priors creep toward their best, and a large fit cannot wait for them.
    small = refine(small, rounds=20, priors=True, process_noise=True, steady=0.02)
    # The evidence is comparable only under the same scales.
    small = small.but(scales=trained.scales, observation=trained.observation)
    return min(continued, refine_network(carry_over(small, even)), key=evidence_deviance)


def _finish_hidden(family: Neural, trials: Trials, trained: Estimate, data: Data) -> Estimate:
    if trained.process.stays_tight:
        # Hidden states that were shaped without the held-out rows are a poor start for them.
        hidden = len(trained.model.hidden)
        trained = _with_hidden(family, trials, hidden, trials.holdout.data) or trained
    if len(trained.data) == len(data):
        return trained
    return refine_hidden_network(carry_over(trained, _affordable(trained, data)))


def _affordable(estimate: Estimate, data: Data) -> Data:
    return with_rare_rows(data, _affordable_rows(estimate))


def _affordable_rows(estimate: Estimate) -> int:
    values = np.clip(_JACOBIAN_ENTRIES // len(estimate.free), WORKING_VALUES, _MOST_VALUES)
    return int(values) // max(len(estimate.data.scales), 2)
