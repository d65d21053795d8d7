"""Coefficients from a few snapshots, which hardly show the rates.

Faster dynamics than the true ones can pass through the same snapshots, by going round and coming
back, or by what enters at an open boundary. The slowest that fits is meant.
"""

from itertools import pairwise

import numpy as np

from nullcline.backends.jax.field import Term
from nullcline.fields.demands import uniform
from nullcline.fields.training import Trainer
from nullcline.models.field import FieldNetwork
from nullcline.requests.field import FieldRequest
from nullcline.result import Finding

_FEW_TIMES = 4
# For each start in turn, the share of the first coefficients from which it climbs, if it does.
_CLIMBS = (None, 0.1, 0.5, 0.3)
_TRIAL_ROUNDS = 6
_FOLLOWING = 1e-2
# In spreads. A wave that moves by half its length travels π.
_DIRECT, _ROUNDABOUT = 2.5, 3.5


def best_start(request: FieldRequest, data: np.ndarray, rng: np.random.Generator) -> Trainer:
    """The first that soon follows the equations by a direct way; else the best."""
    trials = []
    for share in _CLIMBS:
        trainer = Trainer(request, data, rng)
        trainer.find_coefficients(share)
        if not _are_few(trainer.model, data) or not trainer.try_out(_TRIAL_ROUNDS):
            return trainer
        last, way = trainer.rounds[-1], travel(trainer.model, data)
        negative = bool(np.any(last.coefficients < 0))
        trials.append((last.error * max(way, 1) ** 2 * (3 if negative else 1), trainer))
        follows = last.residual < _FOLLOWING + last.misfit
        if follows and way < _DIRECT and not (negative and share is None):
            break
    return min(trials, key=lambda trial: trial[0])[1]


def travel(model: FieldNetwork, data: np.ndarray) -> float:
    """The longest way that a field goes from one snapshot to the next, over its spread."""
    points = np.tile(uniform(model, 128, np.random.default_rng(0)), (65, 1, 1))
    found = [0.0]
    for begin, end in pairwise(np.unique(data[:, 0])):
        points[:, :, 0] = np.linspace(begin, end, len(points))[:, None]
        values = Term.of_fields(model).values(model, points.reshape(-1, 1, points.shape[2]))
        values = values.reshape(*points.shape[:2], -1)
        way = np.sqrt(np.mean(np.diff(values, axis=0) ** 2, axis=1)).sum(axis=0)
        found.append(np.max(way / np.maximum(values[[0, -1]].std(axis=(0, 1)), 0.1 * model.size)))
    return float(max(found))


def undersampled(model: FieldNetwork, data: np.ndarray) -> list[Finding]:
    if not _are_few(model, data) or (way := travel(model, data)) < _ROUNDABOUT:
        return []
    message = (
        f"Between two snapshots the field changes by {way:.0f} times its spread, so other "
        "coefficients may pass through them too. Add a snapshot between, or boundary conditions."
    )
    return [Finding("unidentifiable", message)]


def _are_few(model: FieldNetwork, data: np.ndarray) -> bool:
    return (
        bool(model.parameter_names and model.system.timed)
        and len(np.unique(data[:, 0])) <= _FEW_TIMES
    )
