"""The equations as Gauss-Legendre steps from each snapshot to the next (Raissi et al., 2019)."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from nullcline.backends.jax.field import Linear, Term
from nullcline.backends.tableaus import gauss_legendre
from nullcline.families.fields import MOST_STAGES
from nullcline.families.fields.constraints import Constraint, Residuals
from nullcline.families.fields.reading import FieldSpecification
from nullcline.models.field import FieldNetwork
from nullcline.shapes import Float, Sites

# Rows of a Jacobian that are held at once.
_MOST_HELD = 8192
# Stages to begin with, which are cheap and find most of the field.
_FIRST_Q = 16
# Of a step's equations, those that one site tests. More sites tell more than more of these.
_EQUATIONS_A_SITE = 6

Places: TypeAlias = Float[np.ndarray, "sites places coordinates"]
Mixing: TypeAlias = Float[np.ndarray, "sites tested q"]


@dataclass(frozen=True, eq=False)
class Stages(Constraint):
    """Each stage u_k, and the end, must be u(begin) + Δt·Σ a_ks·rate(u_s).

    The stages are the network at the stages' times, so their number adds no weights. A site stands
    for the step that holds its time, and for `per_site` of that step's equations: the last, and
    others spread evenly, starting from where its time falls.
    """

    edges: Float[np.ndarray, " snapshots"]
    q: int
    # The stages that it must end with; None leaves them to be chosen.
    asked: int | None = None

    @classmethod
    def between(cls, problem: FieldSpecification, points: Sites, q: int | None) -> "Stages":
        """Steps from each time of the data to the next, and to the ends of the box."""
        edges = np.unique(np.r_[problem.low[0], points[:, 0], problem.high[0]])
        return cls(edges, min(q or MOST_STAGES, _FIRST_Q), q)

    def finer(self, ending: bool) -> "Stages":
        """With twice the stages, up to the most; at the end, with those that were asked for."""
        most = self.asked or MOST_STAGES
        return replace(self, q=most if ending and self.asked else min(2 * self.q, most))

    @property
    def per_site(self) -> int:
        """The equations that each site tests."""
        return min(self.q + 1, _EQUATIONS_A_SITE)

    def residuals(self, model: FieldNetwork, sites: Sites) -> Residuals:
        stages, ends, mix, lengths = self._layout(sites)
        rates = self._rates(model).values(model, _flat(stages)).reshape(*stages.shape[:2], -1)
        fields = Term.of_fields(model).values(model, _flat(ends)).reshape(*ends.shape[:2], -1)
        return _defects(fields, rates, mix, lengths).reshape(len(sites), -1)

    def linearize(self, model: FieldNetwork, sites: Sites) -> Linear:
        groups = np.array_split(sites, -(-len(sites) * self.q // _MOST_HELD))
        parts = [self._linearize(model, each) for each in groups]
        return Linear(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def _linearize(self, model: FieldNetwork, sites: Sites) -> Linear:
        stages, ends, mix, lengths = self._layout(sites)
        rates = self._rates(model).linearize(model, _flat(stages))
        fields = Term.of_fields(model).linearize(model, _flat(ends))
        values, by_theta = (
            _defects(
                own.reshape(*ends.shape[:2], -1), rate.reshape(*stages.shape[:2], -1), mix, lengths
            )
            for own, rate in zip(fields, rates, strict=True)
        )
        return Linear(
            values.reshape(len(sites), -1), by_theta.reshape(len(sites), -1, len(model.theta))
        )

    def sensitivity(self, model: FieldNetwork, sites: Sites) -> Residuals:
        """As for the same equations in continuous time, on average over the step."""
        ends = self._layout(sites)[1]
        rates = self._rates(model).sensitivity(model, _flat(ends)).reshape(*ends.shape[:2], -1)
        return np.tile(model.size / model.half[0] + rates.mean(axis=1), self.per_site)

    def _rates(self, model: FieldNetwork) -> Term:
        return Term(model.system.equations, solved=True)

    def _layout(self, sites: Sites) -> tuple[Places, Places, Mixing, Float[np.ndarray, " sites"]]:
        """For each site: its stages; the step's beginning and the chosen equations' points; their
        rows of the tableau; and the step's length."""
        tableau, others = gauss_legendre(self.q), self.per_site - 1
        step = np.searchsorted(self.edges[1:-1], sites[:, 0])
        begins, lengths = self.edges[step], np.diff(self.edges)[step]
        offsets = np.minimum((sites[:, 0] - begins) / lengths, 1 - 1e-9)
        chosen = ((np.arange(others) + offsets[:, None]) * self.q / others).astype(int)
        chosen = np.column_stack([chosen, np.full(len(sites), self.q)])

        def at(shares: Float[np.ndarray, "*sites places"]) -> Places:
            times = begins[:, None] + lengths[:, None] * shares
            points = np.repeat(sites[:, None], times.shape[1], axis=1)
            points[:, :, 0] = times
            return points

        ends = np.column_stack([np.zeros(len(sites)), np.r_[tableau.c, 1][chosen]])
        return at(tableau.c), at(ends), np.vstack([tableau.a, tableau.b])[chosen], lengths


def _defects(
    fields: Float[np.ndarray, "sites 1+tested values"],
    rates: Float[np.ndarray, "sites q values"],
    mix: Mixing,
    lengths: Float[np.ndarray, " sites"],
) -> Float[np.ndarray, "sites tested values"]:
    """Over the step's length, so that they are rates too."""
    defects = fields[:, 1:] - fields[:, :1]
    defects /= lengths[:, None, None]
    defects -= mix @ rates
    return defects


def _flat(points: Places) -> Places:
    return points.reshape(-1, 1, points.shape[2])
