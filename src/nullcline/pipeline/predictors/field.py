"""A fitted field at the rows of a table. In a field's `Data`, the inputs are the coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from nullcline.backends import fields
from nullcline.data.arranging import Arranged
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed, warn
from nullcline.models.field import Field
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.predictors.base import Forecast, PathOptions, Predictor, nothing_to_score
from nullcline.pipeline.record import Fitted
from nullcline.pipeline.scores import ColumnScore, Validation, column_means, column_scores, spreads
from nullcline.pipeline.solution import Solution
from nullcline.shapes import Columns, Float, Paths, PerColumn, PerState, Sites, States
from nullcline.spec.points import field_rows

# Of the box's side. A network follows no equation beyond where it was held to one.
_MARGIN = 0.01


@dataclass(frozen=True)
class FieldPredictor(Predictor):
    """Its columns are all the fields, measured or not."""

    model: Field

    @property
    def columns(self) -> tuple[str, ...]:
        """For each field, the column that measures it, or else its own name."""
        measured = dict(zip(self.model.measured, self.model.outputs, strict=True))
        return tuple(measured.get(at, name) for at, name in enumerate(self.model.states))

    def values(self, points: Sites) -> Float[np.ndarray, "sites fields"]:
        """Each field at each point."""
        return fields.values(self.model, points)

    def residuals(self, points: Sites) -> Float[np.ndarray, "sites equations"]:
        """Each equation's left side less its right."""
        return fields.residuals(self.model, points)

    def arrange(self, tables: list[Table], roles: Roles) -> Arranged:
        return Arranged(field_rows(tables, replace(roles, outputs=self.columns)), (), ())

    def predict(self, arranged: Arranged, bands: bool) -> Forecast:
        self.warn_outside(arranged.data.inputs)
        return self.forecast(arranged.data, bands)

    def forecast(self, data: Data, bands: bool) -> Forecast:
        values = self.values(data.inputs)
        widths = self._half_widths(data.inputs) if bands else np.nan
        return Forecast(data, values, values - widths, values + widths, values, data.rows >= 0)

    def validate(self, trial: Solution, holdout: Holdout, rng: np.random.Generator) -> Validation:
        data, training, held = holdout.data, holdout.training, holdout.data.take(holdout.rows)
        values = self.values(held.inputs)[:, list(self.model.measured)]
        noise = self.uncertainty.observation.sigma
        scores = self._scores(held, values, column_means(data), noise, training)
        return Validation(holdout.description, scores)

    def score(self, arranged: Arranged, means: PerColumn) -> Validation:
        model, values = self.model, self.predict(arranged, bands=False).values
        data = arranged.data.blank(np.asarray(np.isnan(arranged.data.inputs).any(axis=1)))
        # A lone value has no neighbour to be compared with.
        data = replace(data, measured=np.where(data.seen.sum(axis=0) > 1, data.measured, np.nan))
        if not data.seen.any():
            raise nothing_to_score(f"values of {listed(self.columns)}")
        baseline, noise, measured = model.centre.copy(), 0 * model.centre, list(model.measured)
        baseline[measured], noise[measured] = means, self.uncertainty.observation.sigma
        return Validation("", self._scores(data, values, baseline, noise, None))

    def paths(self, data: Data, first: PerState, asked: PathOptions) -> tuple[Paths, States]:
        raise self.model.lacks("paths of a state")

    def warn_outside(self, points: Sites) -> None:
        """Warn of points beyond the box, except along a periodic side."""
        model, domain = self.model, self.model.domain
        assert domain is not None
        beyond = np.abs(points - model.middle) > (1 + 2 * _MARGIN) * model.half
        beyond &= ~np.array(model.periodic)
        if beyond.any():
            side = int(beyond.sum(axis=0).argmax())
            warn(
                f"outside-data: the field was fitted for {domain.names[side]} from "
                f"{domain.low[side]:.4g} to {domain.high[side]:.4g}, and obeys no equation in the "
                f"{beyond.any(axis=1).sum()} rows beyond. State a wider range in the equations, "
                "and fit again."
            )

    def _half_widths(self, points: Sites) -> Float[np.ndarray, "sites fields"]:
        model = self.model
        variances = fields.variances(model, points, self.uncertainty.covariance_factor)
        variances[:, list(model.measured)] += self.uncertainty.observation.sigma**2
        return self.uncertainty.quantile * np.sqrt(variances)

    def _scores(
        self, data: Data, values: Columns, means: PerColumn, noise: PerColumn, known: Data | None
    ) -> tuple[ColumnScore, ...]:
        """The second baseline is the nearest `known` row; with none, the nearest other row."""
        from scipy.spatial import KDTree

        others, rank = (data, 2) if known is None else (known, 1)
        nearest, half = np.full(data.measured.shape, np.nan), self.model.half
        for column in np.flatnonzero(data.seen.any(axis=0)):
            own, other = data.seen[:, column], others.seen[:, column]
            found = KDTree(others.inputs[other] / half).query(data.inputs[own] / half, [rank])[1]
            nearest[own, column] = others.measured[other, column][found[:, 0]]
        noises = np.broadcast_to(noise, values.shape)
        return column_scores(data, data.seen, (values, means, nearest), spreads(others), noises)


def field_predictor(fitted: Fitted) -> FieldPredictor:
    """Of a field; any other model is refused."""
    if not isinstance(fitted.model, Field):
        raise NullclineError(f"This needs a field, which a {fitted.model.kind!r} model is not.")
    return FieldPredictor(fitted.model, fitted.uncertainty)
