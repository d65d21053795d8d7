"""The equations as Gauss-Legendre steps from each snapshot to the next (Raissi et al., 2019)."""

from dataclasses import dataclass

import numpy as np

from nullcline.backends.jax.field import Linear, Term
from nullcline.backends.jax.gauss import gauss_legendre
from nullcline.models.field import FieldNetwork

# Rows of a Jacobian that are held at once.
_MOST_HELD = 8192


@dataclass(frozen=True, eq=False)
class Stages:
    """Each stage u_k, and the end, must be u(begin) + Δt·Σ a_ks·rate(u_s).

    The stages are the network at the stages' times, so their number adds no weights. A site stands
    for the step that holds its time, and for `per_site` of that step's equations: the last, and
    others spread evenly, starting from where its time falls.
    """

    edges: np.ndarray
    q: int
    most_per_site: int

    @property
    def per_site(self) -> int:
        return min(self.q + 1, self.most_per_site)

    def residuals(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray:
        stages, ends, mix, lengths = self._layout(sites)
        rates = self._rates(model).values(model, _flat(stages)).reshape(*stages.shape[:2], -1)
        fields = Term.of_fields(model).values(model, _flat(ends)).reshape(*ends.shape[:2], -1)
        return _defects(fields, rates, mix, lengths).reshape(len(sites), -1)

    def linearize(self, model: FieldNetwork, sites: np.ndarray) -> Linear:
        groups = np.array_split(sites, -(-len(sites) * self.q // _MOST_HELD))
        parts = [self._linearize(model, each) for each in groups]
        return Linear(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def _linearize(self, model: FieldNetwork, sites: np.ndarray) -> Linear:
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

    def reach(self, model: FieldNetwork, sites: np.ndarray) -> np.ndarray:
        """As for the same equations in continuous time, on average over the step."""
        ends = self._layout(sites)[1]
        rates = self._rates(model).reach(model, _flat(ends)).reshape(*ends.shape[:2], -1)
        return np.tile(model.size / model.half[0] + rates.mean(axis=1), self.per_site)

    def _rates(self, model: FieldNetwork) -> Term:
        return Term(model.system.equations, solved=True)

    def _layout(self, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each site: its stages; the step's beginning and the chosen equations' points; their
        rows of the tableau; and the step's length."""
        tableau, others = gauss_legendre(self.q), self.per_site - 1
        step = np.searchsorted(self.edges[1:-1], sites[:, 0])
        begins, lengths = self.edges[step], np.diff(self.edges)[step]
        offsets = np.minimum((sites[:, 0] - begins) / lengths, 1 - 1e-9)
        chosen = ((np.arange(others) + offsets[:, None]) * self.q / others).astype(int)
        chosen = np.column_stack([chosen, np.full(len(sites), self.q)])

        def at(shares: np.ndarray) -> np.ndarray:
            times = begins[:, None] + lengths[:, None] * shares
            points = np.repeat(sites[:, None], times.shape[1], axis=1)
            points[:, :, 0] = times
            return points

        ends = np.column_stack([np.zeros(len(sites)), np.r_[tableau.c, 1][chosen]])
        return at(tableau.c), at(ends), np.vstack([tableau.a, tableau.b])[chosen], lengths


def _defects(
    fields: np.ndarray, rates: np.ndarray, mix: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Over the step's length, so that they are rates too."""
    defects = fields[:, 1:] - fields[:, :1]
    defects /= lengths[:, None, None]
    defects -= mix @ rates
    return defects


def _flat(points: np.ndarray) -> np.ndarray:
    return points.reshape(-1, 1, points.shape[2])
