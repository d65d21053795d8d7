"""Networks as candidates, and their fits of all the data."""

from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned import WORKING_VALUES
from nullcline.families.learned.chains import Chains
from nullcline.families.learned.trials import Trials, is_enough, titled
from nullcline.families.neural import Layers, Neural
from nullcline.families.neural.hidden import fit_hidden_network, refine_hidden_network
from nullcline.families.neural.networks import refine_network
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import carry_over
from nullcline.inference.smoothing import fixed_estimate, smoothed_states
from nullcline.inference.uncertainty import Uncertainty, with_domain
from nullcline.pipeline.candidate import AS_GOOD_AS_EXACT, Candidate
from nullcline.pipeline.sampling import with_rare_rows

# A network's Jacobian is held whole: its entries, and the measured values that are ever of use.
_JACOBIAN_ENTRIES, _MOST_VALUES = 8_000_000, 40_000
# The size of the first weights of features that can follow a narrow detail.
_SHARP = 12.0


def network_entries(family: Layers, trials: Trials) -> list[Candidate]:
    """With smooth features; and with sharp ones, if those miss narrow details of the field."""
    rng, found = np.random.default_rng(trials.seed), []
    for title, sharpness in ((family.noun, 1.0), (f"{family.noun} with sharp features", _SHARP)):
        trained = family.trained(trials.holdout.training, trials.noise, rng, sharpness)
        found.append(last := trials.tested(title, trained, partial(finish_network, trained)))
        if not (last.patterned and last.misfit > 10 * AS_GOOD_AS_EXACT) or is_enough(last):
            break
    return found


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


def finish_network(trained: Estimate, data: Data) -> Estimate:
    """Its fit of as many of these rows as is affordable."""
    data = _affordable(trained, data)
    if not trained.process.stays_tight:
        return refine_network(carry_over(trained, data))
    # Tight nodes cannot be pulled far, so those of new rows are first found as a forecast's are.
    nodes = smoothed_states(fixed_estimate(with_domain(trained), Uncertainty.of(trained), data))
    return refine_network(trained.on(data, nodes))


def _finish_hidden(family: Neural, trials: Trials, trained: Estimate, data: Data) -> Estimate:
    if trained.process.stays_tight:
        # Hidden states that were shaped without the held-out rows are a poor start for them.
        hidden = len(trained.model.hidden)
        trained = _with_hidden(family, trials, hidden, trials.holdout.data) or trained
    if len(trained.data) == len(data):
        return trained
    return refine_hidden_network(carry_over(trained, _affordable(trained, data)))


def _affordable(estimate: Estimate, data: Data) -> Data:
    values = np.clip(_JACOBIAN_ENTRIES // len(estimate.free), WORKING_VALUES, _MOST_VALUES)
    return with_rare_rows(data, int(values) // max(len(data.scales), 2))
