"""What a field must meet: its equations everywhere, its conditions, and the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nullcline.backends.jax.field import BATCH, Linear, Term
from nullcline.data.dataset import Data
from nullcline.language.field_system import FieldSystem, Place
from nullcline.models.field import FieldNetwork
from nullcline.shapes import Float, Sites

Residuals: TypeAlias = Float[np.ndarray, "sites equations"]


class Constraint(ABC):
    """Residuals that should be zero at each of some sites."""

    @abstractmethod
    def residuals(self, model: FieldNetwork, sites: Sites) -> Residuals:
        """In the user's units."""

    @abstractmethod
    def linearize(self, model: FieldNetwork, sites: Sites) -> Linear:
        """The same, with their Jacobian."""

    @abstractmethod
    def sensitivity(self, model: FieldNetwork, sites: Sites) -> Residuals:
        """How far each residual moves if the fields change smoothly by their own size."""

    def usual_sensitivity(
        self, model: FieldNetwork, sites: Sites
    ) -> Float[np.ndarray, " equations"]:
        """Its mean over a few of these sites, which are even."""
        found = self.sensitivity(model, sites[:BATCH]).mean(axis=0)
        return np.where(found > 0, found, 1.0)

    def resampled(
        self, model: FieldNetwork, old: Sites, rows: int, rng: np.random.Generator
    ) -> tuple[Sites, Residuals]:
        """New sites with about that many residuals, half even and half where those are large; and
        what to divide each residual by.

        Within a front a small error in the field makes a vast residual. Dividing by the sensitivity
        there keeps the front from drowning out all else.
        """
        usual = self.usual_sensitivity(model, uniform(model, BATCH // 4, rng))
        count = max(rows // len(usual), 16)
        # Near the old sites too, or a narrow front would hold too few candidates.
        old = np.tile(old, (2, 1))
        distances = model.half * 10 ** rng.uniform(-3, -1, (len(old), 1))
        near = old + distances * rng.normal(size=old.shape)
        near = near.clip(model.middle - model.half, model.middle + model.half)
        pool = np.vstack([uniform(model, 3 * count, rng), near])
        scales = np.fmax(self.sensitivity(model, pool), usual)
        sizes = np.nan_to_num(
            np.linalg.norm(self.residuals(model, pool) / scales, axis=1), posinf=0
        )
        odds = 1 + sizes / (sizes.mean() + 1e-300)
        chosen = rng.choice(len(pool), count, replace=False, p=odds / odds.sum())
        return pool[chosen], scales[chosen]


@dataclass(frozen=True)
class Pointwise(Constraint):
    """Equations, which have one place with every coordinate free; or a condition."""

    term: Term
    places: tuple[Place, ...]

    def residuals(self, model: FieldNetwork, sites: Sites) -> Residuals:
        return self.term.values(model, self._points(sites))

    def linearize(self, model: FieldNetwork, sites: Sites) -> Linear:
        return self.term.linearize(model, self._points(sites))

    def sensitivity(self, model: FieldNetwork, sites: Sites) -> Residuals:
        return self.term.sensitivity(model, self._points(sites))

    def _points(self, sites: Sites) -> Float[np.ndarray, "sites places coordinates"]:
        fixed = np.array(self.places, dtype=float)
        return np.where(np.isnan(fixed), sites[:, None], fixed)


class _Measured(Constraint):
    """Its sites are the coordinates and then the measured values."""

    def residuals(self, model: FieldNetwork, sites: Sites) -> Residuals:
        points, values = np.hsplit(sites, [len(model.middle)])
        errors = self._term(model).values(model, points[:, None]) - values
        return np.where(np.isnan(values), 0, errors)

    def linearize(self, model: FieldNetwork, sites: Sites) -> Linear:
        points, values = np.hsplit(sites, [len(model.middle)])
        found = self._term(model).linearize(model, points[:, None])
        found.by_theta[np.isnan(values)] = 0
        return found._replace(values=np.where(np.isnan(values), 0, found.values - values))

    def sensitivity(self, model: FieldNetwork, sites: Sites) -> Residuals:
        return np.tile(model.size[list(model.measured)], (len(sites), 1))

    def _term(self, model: FieldNetwork) -> Term:
        return Term(tuple(Term.of_fields(model).expressions[field] for field in model.measured))


MEASURED = _Measured()


def measured_sites(data: Data) -> Sites:
    """For `MEASURED`."""
    return np.hstack([data.inputs, data.measured])


def uniform(model: FieldNetwork, count: int, rng: np.random.Generator) -> Sites:
    """Even sites. A few land on the faces, beyond which nothing else would hold the network."""
    shares = rng.uniform(-1.02, 1.02, (count, len(model.middle))).clip(-1, 1)
    return model.middle + model.half * shares


def equations_of(system: FieldSystem) -> Pointwise:
    """In continuous time."""
    return Pointwise(Term(system.equations), ((None,) * len(system.coordinates),))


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
