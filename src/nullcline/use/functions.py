"""The values of what a model has learned besides its field."""

import numpy as np
import pandas as pd

from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.models.domain import grid
from nullcline.models.markov import MarkovGrid
from nullcline.models.nets import WithNets
from nullcline.pipeline.record import Record
from nullcline.shapes import Float, PerRow


def energy(model: Model, points: Float[np.ndarray, "points states+inputs"]) -> PerRow:
    """A Hamiltonian's H, or a stable model's V."""
    states, inputs = np.hsplit(points, [len(model.states)])
    return Kernel(model).energy(Points(np.zeros(len(points)), states, inputs))


def learned_term(record: Record, index: int, points: int) -> pd.DataFrame:
    """A `net(...)` of typed equations, on a grid over the range of its arguments."""
    model, terms = record.model, record.learned_terms
    if not isinstance(model, WithNets) or not 0 <= index < len(terms):
        raise NullclineError(
            f"There is no learned term {index}; the equations have {len(terms)} net(...)."
        )
    term = terms[index]
    where = grid(np.array(term.low), np.array(term.high), points)
    values = np.column_stack([where, model.net_value(index, where)])
    return pd.DataFrame(values, columns=[*term.arguments, term.call])


def markov_grid(model: Model) -> MarkovGrid:
    """The model, if it is one; otherwise a refusal."""
    if not isinstance(model, MarkovGrid):
        raise model.lacks("a transition matrix")
    return model
