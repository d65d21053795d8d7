"""Coefficients from a few snapshots, which hardly show the rates.

Faster dynamics than the true ones can pass through the same snapshots, by going round and coming
back, or by what enters at an open boundary. The slowest that fits is meant.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from nullcline.backends.jax.field import Term
from nullcline.data.dataset import Data
from nullcline.families.fields.constraints import uniform
from nullcline.families.fields.reading import FieldSpecification
from nullcline.families.fields.training import Trainer
from nullcline.inference.multistart import MultiStart, Optimum
from nullcline.models.field import FieldNetwork
from nullcline.pipeline.candidate import Study
from nullcline.pipeline.solution import Concern

# With more times than this, the data show the rates themselves.
_FEW_TIMES = 4
# For each start in turn, the share of the first coefficients from which it rises, if it does.
_SHARES = (None, 0.1, 0.5, 0.3)
# Rounds of a trial: until the equations' weight is firm, and one more.
_TRIAL_ROUNDS = 6
# Of the field's size, beyond the misfit: a residual at which the equations are being followed.
_FOLLOWING = 1e-2
# In spreads. A wave that moves by half its length travels π.
_DIRECT, _ROUNDABOUT = 2.5, 3.5


class FieldStarts(MultiStart[Trainer]):
    """The first start that soon follows the equations by a direct way is enough."""

    def __init__(self, problem: FieldSpecification, study: Study) -> None:
        super().__init__()
        self._problem, self._study, self._direct = problem, study, False

    def batches(self) -> Iterator[Iterable[Optimum[Trainer]]]:
        for share in _SHARES:
            trainer = Trainer(self._problem, self._study)
            trainer.find_coefficients(share)
            if not are_few(trainer.model, trainer.data) or not trainer.try_out(_TRIAL_ROUNDS):
                yield [Optimum(trainer, 0.0)]
                return
            last, way = trainer.rounds[-1], _travel(trainer.model, trainer.data)
            negative = bool(np.any(last.coefficients < 0))
            follows = last.residual < _FOLLOWING + last.misfit
            self._direct = follows and way < _DIRECT and not (negative and share is None)
            score = last.error * max(way, 1) ** 2 * (3 if negative else 1)
            yield [Optimum(trainer, float(np.nan_to_num(score, nan=1e300)))]

    def is_enough(self) -> bool:
        return self._direct


def undersampling(model: FieldNetwork, data: Data) -> Iterator[Concern]:
    """If the field goes a long way round between snapshots."""
    if are_few(model, data) and (way := _travel(model, data)) >= _ROUNDABOUT:
        yield Concern(
            f"Between two snapshots the field changes by {way:.0f} times its spread, so other "
            "coefficients may pass through them too. Add a snapshot between, or boundary "
            "conditions.",
            "unidentifiable",
        )


def _travel(model: FieldNetwork, data: Data) -> float:
    """The longest way that a field goes from one snapshot to the next, over its spread."""
    points = np.tile(uniform(model, 128, np.random.default_rng(0)), (65, 1, 1))
    found = [0.0]
    for begin, end in pairwise(np.unique(data.inputs[:, 0])):
        points[:, :, 0] = np.linspace(begin, end, len(points))[:, None]
        values = Term.of_fields(model).values(model, points.reshape(-1, 1, points.shape[2]))
        values = values.reshape(*points.shape[:2], -1)
        way = np.sqrt(np.mean(np.diff(values, axis=0) ** 2, axis=1)).sum(axis=0)
        found.append(np.max(way / np.maximum(values[[0, -1]].std(axis=(0, 1)), 0.1 * model.size)))
    return float(max(found))


def are_few(model: FieldNetwork, data: Data) -> bool:
    """Whether coefficients are to be found from too few times to show the rates."""
    timed = model.parameter_names and model.system.timed
    return bool(timed) and len(np.unique(data.inputs[:, 0])) <= _FEW_TIMES
