"""The data and the measurements of the study."""

import jax
import numpy as np

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.families.neural.networks import new_network
from nullcline.families.training.conjugate import pull_back, train_on_velocities
from nullcline.families.training.rates import SHARPNESS
from nullcline.families.training.rollouts import Units
from nullcline.families.training.straight_fields import fields_by_adam
from nullcline.inference.first_nodes import loose_start
from nullcline.pipeline.holdout import hold_out
from nullcline.progress import silent
from nullcline.spec.options import Options

NETWORK = nc.Neural(500, 1, "elu")
SYSTEMS = {
    "D": (nc.systems.fitzhugh_nagumo("D"), 1.0),
    "G": (nc.systems.fitzhugh_nagumo("G"), 1.0),
    "Lorenz": (nc.systems.lorenz(), 0.05),
}
# Runs, samples, and the time between them in steps.
SETS = {
    "pairs": (200, 2, 1),
    "runs": (10, 21, 1),
    "pair test": (85, 2, 1),
    "long pair test": (85, 2, 1.5),
    "rollout test": (100, 21, 1),
}
SWEPT = [nc.Neural(width, 1, "elu") for width in (100, 250, 500, 1000)]
SWEPT += [nc.Neural(500, 1, activation) for activation in ("relu", "sigmoid", "tanh")]
# Test runs on which the bands are checked.
_COVERED_RUNS = 25


def table_for(name, system, seed, noise=0.0, model=None):
    """One of the sets, from the true system or, with the same starts, from a model."""
    truth, step = SYSTEMS[system]
    runs, samples, steps = SETS[name]
    sides = zip(truth.domain.low, truth.domain.high, strict=True)
    return nc.generate(
        model or truth,
        runs=runs,
        samples=samples,
        step=steps * step,
        noise=noise,
        seed=100 * seed + 10 * list(SYSTEMS).index(system) + list(SETS).index(name),
        box=dict(zip(truth.states, sides, strict=True)),
    )


def mean_distances(table, other):
    """For each run, after its start; infinite if it blew up."""
    gaps = (table - other).drop(columns=["run", "t"]).to_numpy()
    gaps = np.linalg.norm(gaps, axis=1).reshape(table.run.nunique(), -1)
    return np.nan_to_num(gaps[:, 1:].mean(axis=1), nan=np.inf, posinf=np.inf)


def distances(model, name, system, seed):
    return mean_distances(table_for(name, system, seed), table_for(name, system, seed, model=model))


def coverage(fit, system, seed, noise):
    """The share of new measurements that the 95% bands hold, forecast from each run's first row."""
    table, states = table_for("rollout test", system, seed, noise), list(fit.model.states)
    table = table[table.run < _COVERED_RUNS]
    later = table.t > 0
    bands = fit.predict(
        table.assign(**{name: table[name].mask(later) for name in states}), bands=True
    )
    inside = [table[each].between(bands[f"{each}_low"], bands[f"{each}_high"]) for each in states]
    return float(np.mean([each[later] for each in inside]))


@jax.enable_x64(True)
def with_and_without_transform(system, seed):
    """The mean error of each run fitted alone by multi-step, in the coordinates it was fitted
    in."""
    errors, measured = [], table_for("runs", system, seed)
    fit = nc.fit(measured, NETWORK, method=nc.Conjugate(final_steps=1), seed=seed)
    for table in (measured, fit.conjugates):
        data = prepare(table, "neural", Options()).data
        runs, rng = [data.take(run) for run in data.runs], np.random.default_rng(seed)
        models = fields_by_adam(nc.Neural(), nc.MultiStep(), runs, rng, lambda _: None)
        for model, (_, run) in zip(models, table.groupby("run"), strict=True):
            start = run.iloc[0][["v", "w"]].to_dict()
            again = nc.generate(model, runs=1, step=1.0, start=start)
            errors.append(mean_distances(run.reset_index(drop=True), again))
    return np.reshape(errors, (2, -1)).mean(axis=1).tolist()


@jax.enable_x64(True)
@np.errstate(all="ignore")
def sweep(system, seed):
    """The rollout errors of each last network, on one set of pulled-back velocities."""
    data = prepare(table_for("runs", system, seed), "neural", Options()).data
    rng, method, start = np.random.default_rng(seed), nc.Conjugate(), loose_start(data, "additive")
    units = [Units.of(new_network(each, start, rng, SHARPNESS).model, data) for each in SWEPT]
    velocities = pull_back(units[0], method, data, hold_out(data).rows, rng, silent).velocities
    errors = {}
    for choice, unit in zip(SWEPT, units, strict=True):
        (trained,) = train_on_velocities(
            unit, np.ones(2), method, [velocities], seed, lambda _: None
        )
        found = distances(unit.model.replace(theta=trained.theta), "rollout test", system, seed)
        errors[f"{choice.width} {choice.activation}"] = found.tolist()
    return errors
