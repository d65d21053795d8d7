"""What a field must meet: its equations everywhere, its conditions, and the data."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nullcline.backends.jax.field import BATCH, Linear, Term
from nullcline.language.field_system import Place
from nullcline.models.field import FieldNetwork


class Demand(Protocol):
    """Residuals that should be zero, by site and column. A site is a row of coordinates."""

    def residuals(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray: ...

    def reach(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray: ...

    def linearize(self, model: FieldNetwork, sites: np.ndarray) -> Linear: ...


def uniform(model: FieldNetwork, count: int, rng: np.random.Generator) -> np.ndarray:
    """A few land on the faces, beyond which nothing else would hold the network."""
    shares = rng.uniform(-1.02, 1.02, (count, len(model.middle))).clip(-1, 1)
    return model.middle + model.half * shares


def usual_reach(model: FieldNetwork, demand: Demand, sites: np.ndarray) -> np.ndarray:
    """For each column, from a few even sites."""
    reach = demand.reach(model, sites[:BATCH]).mean(axis=0)
    return np.where(reach > 0, reach, 1.0)


@dataclass(frozen=True)
class Pointwise:
    """Equations, which have one place with every coordinate free; or a condition."""

    term: Term
    places: tuple[Place, ...]

    def residuals(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray:
        return self.term.values(model, self._points(sites))

    def linearize(self, model: FieldNetwork, sites: np.ndarray) -> Linear:
        return self.term.linearize(model, self._points(sites))

    def reach(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray:
        return self.term.reach(model, self._points(sites))

    def _points(self, sites: np.ndarray) -> np.ndarray:
        fixed = np.array(self.places, dtype=float)
        return np.where(np.isnan(fixed), sites[:, None], fixed)


@dataclass(frozen=True)
class Measured:
    """Its sites are the coordinates and then the measured values."""

    def residuals(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray:
        points, values = np.hsplit(sites, [len(model.middle)])
        misses = self._term(model).values(model, points[:, None]) - values
        return np.where(np.isnan(values), 0, misses)

    def linearize(self, model: FieldNetwork, sites: np.ndarray) -> Linear:
        points, values = np.hsplit(sites, [len(model.middle)])
        found = self._term(model).linearize(model, points[:, None])
        found.by_theta[np.isnan(values)] = 0
        return found._replace(values=np.where(np.isnan(values), 0, found.values - values))

    def reach(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray:
        return np.tile(model.size[list(model.measured)], (len(sites), 1))

    def _term(self, model: FieldNetwork) -> Term:
        return Term(tuple(Term.of_fields(model).expressions[field] for field in model.measured))


def equations_of(model: FieldNetwork) -> Pointwise:
    return Pointwise(Term(model.system.equations), ((None,) * len(model.middle),))


def conditions_of(model: FieldNetwork) -> list[Pointwise]:
    """Less the periodic ones, which the network meets by its form."""
    return [
        Pointwise(Term((each.residual,)), each.places)
        for each in model.system.conditions
        if not any(
            at is not None and joined
            for at, joined in zip(each.places[0], model.periodic, strict=True)
        )
    ]
