"""Fitting the user's module as a network is fitted."""

from functools import partial

import numpy as np

from nullcline.backends.jax.modules import ModuleForm
from nullcline.errors import NullclineError
from nullcline.families.custom import Custom
from nullcline.families.learned.chains import Chains
from nullcline.families.learned.large import large_entry
from nullcline.families.learned.trials import Trials, titled
from nullcline.families.neural.candidates import finish_network
from nullcline.families.neural.networks import NOISE_RATIO, train_network
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start
from nullcline.models.custom import CustomField
from nullcline.pipeline.candidate import Candidate
from nullcline.spec.options import Options


def entries(family: Custom, trials: Trials, hidden: int) -> list[Candidate]:
    """One candidate, from the module's own weights."""
    data, form = trials.holdout.training, family.form
    title = titled(f"the module {form.name}", hidden)
    if not hidden and family.is_large(data.roles, Options()):
        return [large_entry(title, trials, partial(_with_module, form=form))]
    start = loose_start(data, trials.noise)
    if hidden:
        start = Chains.of(data, hidden, None).start(data, trials.noise)
    trained = train_network(_with_module(start, form))
    return [trials.tested(title, trained, partial(finish_network, trained))]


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
