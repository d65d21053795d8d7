"""Fitting the user's module as a network is fitted."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.backends.jax.modules import ModuleForm
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.families.custom import Custom
from nullcline.families.learned.chains import Chains
from nullcline.families.learned.large import large_entry, large_start
from nullcline.families.learned.trials import Finish, Trials, titled
from nullcline.families.neural.candidates import finish_network, with_held
from nullcline.families.neural.networks import NOISE_RATIO, refine_network, train_network
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.library import CandidateLibrary
from nullcline.families.sparse.shooting import ShootingSearch
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.limits import MOST_DENSE_WEIGHTS
from nullcline.models.custom import CustomField
from nullcline.models.held import Held
from nullcline.pipeline.candidate import Candidate
from nullcline.spec.options import Options
from nullcline.time_limit import out_of_time


def entries(family: Custom, trials: Trials, hidden: int) -> list[Candidate]:
    """From the module's own weights. With hidden states, also from a polynomial model's paths."""
    form = family.form
    data, title = trials.holdout.training, titled(f"the module {form.name}", hidden)

    def tested(title: str, trained: Estimate, anew: Finish | None = None) -> Candidate:
        finish = partial(finish_network, trained, anew=anew)
        return trials.tested(with_held(title, trained.model), trained, finish)

    if not hidden and family.is_large(data.roles, Options()):
        return [large_entry(title, trials, _with_module(large_start(trials), form))]
    if len(form.theta) > MOST_DENSE_WEIGHTS:
        form = form.holding(Held.of(form.shapes, form.theta))
    if not hidden:
        anew = partial(_trained, form, trials.noise)
        return [tested(title, anew(data), anew)]
    chains = Chains.of(data, hidden, None)
    start = chains.start(data, trials.noise)
    found = [tested(title, train_network(_with_module(start, form)))]
    if found[0].leaves_room and not out_of_time():
        search = ShootingSearch(CandidateLibrary(Sparse(functions=False), start, chains.parents))
        if rough := search.run(start, None):
            found.append(tested(f"{title}, from a polynomial", _along(rough.estimate, form)))
    return found


def _trained(form: ModuleForm, noise: str, data: Data) -> Estimate:
    return train_network(_with_module(loose_start(data, noise), form))


def _along(rough: Estimate, form: ModuleForm) -> Estimate:
    """The module first learns another model's paths, as if its hidden states were measured."""
    data, states = rough.data, rough.model.states
    roles = replace(data.roles, outputs=states)
    paths = Data(roles, data.times, data.run, rough.nodes, data.inputs, data.rows)
    taught = refine(_with_module(loose_start(paths, "additive"), form), rounds=4, priors=True)
    start = _with_module(rough, form).with_theta(taught.model.theta)
    return refine_network(start.with_parameters(precision=taught.parameters.precision))


def _with_module(start: Estimate, form: ModuleForm) -> Estimate:
    names = start.model
    timed = form.uses_time(len(names.states), len(names.inputs))
    model = CustomField(form.theta, names.states, names.outputs, names.inputs, form, timed)
    estimate = start.with_model(model).with_observation(most_ratio=NOISE_RATIO)
    if not np.isfinite(estimate.kernel.rates(estimate.points)).all():
        raise NullclineError(
            f"{form.name} gives rates that are not finite at some of the measured states. Look for "
            "a division by zero or the logarithm of a negative value, or change its first weights."
        )
    # Each array's prior is at first wide enough for the values that it has.
    groups = model.prior_groups + 1
    squares = np.bincount(groups, model.theta**2) / np.maximum(np.bincount(groups), 1)
    precision = np.where(groups > 0, 1 / np.maximum(squares, 1)[groups], 0.0)
    return estimate.with_parameters(precision=precision)
