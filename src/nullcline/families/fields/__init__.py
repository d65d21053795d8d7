"""Partial differential equations, by a network of time and space or by their weak form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nullcline.declarations import count
from nullcline.errors import NullclineError
from nullcline.limits import MOST_DENSE_WEIGHTS
from nullcline.pipeline.family import Family, Method
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.dataset import Data
    from nullcline.families.fields.constraints import Constraint
    from nullcline.families.fields.reading import FieldSpecification
    from nullcline.language.field_system import FieldSystem
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout
    from nullcline.shapes import Sites
    from nullcline.spec.request import Request

# As in Raissi et al. (2019); the step is exact to rounding long before.
MOST_STAGES = 500


@dataclass(frozen=True)
class Continuous(Method):
    """For a field: a network of time and space, held to the equation at collocation `points`.

    `steps` is the most steps of Levenberg-Marquardt; it stops sooner once they gain little.
    """

    name = "continuous"

    width: int = count(14, 2, 1000, "Units in each layer of a network.")
    depth: int = count(5, 1, 16, "Hidden layers of a network.")
    points: int = count(2560, 100, 20_000, "For a field: the collocation points.")
    steps: int = count(600, 10, 10**6, "For a field: the most steps.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width**2 * (self.depth - 1) > MOST_DENSE_WEIGHTS:
            raise NullclineError(
                f"A field's network may have {MOST_DENSE_WEIGHTS:,} weights. Use a smaller width "
                "or depth."
            )

    def applied_to(self, family: Family, arranged: Arranged, options: Options) -> Family:
        from nullcline.language.parser import NEEDS_SPACE

        raise NullclineError(f"The {self.name} method is for fields. {NEEDS_SPACE}")

    def for_field(self) -> Continuous:
        return self

    def check_field(self, system: FieldSystem, points: Sites) -> None:
        """Refuse equations or data that it cannot take."""

    def equations(self, problem: FieldSpecification, points: Sites) -> Constraint:
        """The equations as it holds the network to them."""
        from nullcline.families.fields.constraints import equations_of

        return equations_of(problem.system)


@dataclass(frozen=True)
class Discrete(Continuous):
    """For a field: a Gauss-Legendre step of q stages from each snapshot to the next.

    By default q is doubled until it no longer matters.
    """

    name = "discrete"

    points: int = count(1536, 100, 20_000, "For a field: the collocation points.")
    q: int | None = count(None, 1, MOST_STAGES, "discrete: the stages of each step.")

    def check_field(self, system: FieldSystem, points: Sites) -> None:
        from nullcline.families.fields.reading import check_snapshots

        check_snapshots(system, points)

    def equations(self, problem: FieldSpecification, points: Sites) -> Constraint:
        from nullcline.families.fields.stages import Stages

        return Stages.between(problem, points, self.q)


@dataclass(frozen=True)
class FieldEquations(Family):
    """Typed equations with derivatives in space. `problem` is known once the data are read."""

    name = "field"

    text: str
    problem: FieldSpecification | None = None

    def read(self, sources: Any, options: Options) -> Request:
        from nullcline.families.fields.reading import read_field

        return read_field(self, sources, options)

    def usable(self, data: Data) -> Data:
        return data

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        import numpy as np

        from nullcline.pipeline.holdout import hold_out_points

        # Sorted first, so that the order of the rows cannot change the fit.
        order = np.lexsort(np.hstack([data.inputs, data.measured]).T[::-1])
        return hold_out_points(data.take(order), rng)

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.fields.candidates import candidate

        assert self.problem is not None
        return [candidate(self.problem, study)]


@dataclass(frozen=True)
class ByWeakForm(Family):
    """Fields whose equations are tested by a forecast of their last times."""

    def usable(self, data: Data) -> Data:
        return data

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        from nullcline.families.fields.forecasting import hold_out_times

        return hold_out_times(data)


@dataclass(frozen=True)
class WeakFieldEquations(ByWeakForm):
    """Typed equations, for fields that are all measured densely."""

    name = "weak field"

    problem: FieldSpecification

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.fields.weak_candidates import candidate

        return [candidate(self.problem, study)]
