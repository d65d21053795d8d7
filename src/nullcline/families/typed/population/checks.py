"""The checks of a population. Each pattern must be beyond chance, and large enough to matter."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from nullcline.families.typed.likelihoods import refutation
from nullcline.families.typed.population import draws
from nullcline.families.typed.population.residuals import (
    ColumnResiduals,
    Pattern,
    posterior_draws,
    trends,
)
from nullcline.families.typed.population.starts import centres
from nullcline.inference.dispersion import Dispersion
from nullcline.inference.mixed.marginal import Laplace
from nullcline.inference.mixed.subjects import labels_of
from nullcline.language.groups import spread_power
from nullcline.language.system import System
from nullcline.models.base import Model
from nullcline.pipeline.checks.common import (
    NEGLIGIBLE,
    NO_BETTER,
    NOISIEST,
    NOT_CONVERGED,
    at_bounds,
)
from nullcline.pipeline.scores import spreads
from nullcline.pipeline.solution import Check, Concern, Evidence, raising
from nullcline.spec.request import Request

# How often each check may fault a right model; and those of the covariates and of a draw's shape,
# which have only the subjects to go by. Together they then fault about two in a hundred.
_FALSE, _FALSE_COVARIATE, _FALSE_SHAPE = 0.002, 0.01, 0.005
# In sds of the noise, and as a correlation: less is within what Laplace's approximation leaves.
_SLIGHT_TREND, _SLIGHT_MEMORY = 0.15, 0.15
# Ratios of sds within which a 95% band still holds about 90%.
_SLIGHT_RATIO, _SLIGHT_HELD_RATIO = 1.5, 1.25
# Of a draw's variance. A covariate that explains less would narrow a band by under a tenth.
_WEAK = 0.2
# Of Anderson and Darling's statistic, for each subject: two equal groups 3 sds apart have 0.006.
_NEARLY_NORMAL = 0.006
# With fewer subjects, or cells beyond those that set the draws, a wrong model passes every check.
_LEAST_SUBJECTS, _LEAST_FREEDOM = 8, 8


def of_fit(system: System, local: Laplace, tested: Pattern, request: Request) -> tuple[Check, ...]:
    """All of them. `tested` is of the held-out subjects."""
    fit = local.point
    if not (fit.converged and local.finite):
        return (raising(NOT_CONVERGED),)
    rng, data, names = np.random.default_rng(0), fit.subjects.data, _names(system)
    drawn = posterior_draws(fit, rng)
    errors = local.values[:, : len(system.outputs)] - data.measured
    misfit = np.sqrt(np.nanmean(errors**2, axis=0)) / spreads(data)
    # The rounding of a simulated table need not be random.
    columns = list(ColumnResiduals.each(fit, drawn, rng))
    columns = [each for each in columns if misfit[each.cells.stated.column] > NEGLIGIBLE]
    labels, places = labels_of(system, data)
    places, by = places[fit.subjects.begins], system.drawn[0].column.name
    known = draws.covariates(request.tables, request.data, labels_of(system, request.data)[1])
    means = np.einsum("cs,csd->sd", drawn.weights, drawn.draws)[:, : len(names)]
    fitted = [e.fitted_noise and not e.distribution.counts for e in fit.population.columns]
    own = centres(system, fit.population)
    memories = [each.memory(_leverage(each, local)) for each in columns]
    concerns = [
        *explained(dict(zip(system.outputs, misfit * fitted, strict=True))),
        *trend(list(trends(columns, local, own)), memories),
        *dispersion({each.name: each.dispersion for each in columns}),
        *scatter([each.scatter(_leverage(each, local)) for each in columns]),
        *wild_cells([each.worst([f"{by} {labels[at]}" for at in places]) for each in columns]),
        *population(
            list(draws.dependences(names, means, known.loc[places])),
            list(draws.shapes(names, drawn, rng)),
        ),
        *correlation(list(draws.correlations(names, drawn))),
        *enough_data(len(places), local.observations - local.leverages.sum()),
    ]
    return raising(*concerns), partial(held_out, tested)


def held_out(tested: Pattern, evidence: Evidence) -> Iterator[Concern]:
    """Subjects that the trial has not seen must look like its population's."""
    validation = evidence.validation
    if not (tested.chance < _FALSE and tested.size > _SLIGHT_HELD_RATIO):
        if len(validation.scores) < len(evidence.solution.model.outputs):
            yield Concern(
                "The held-out subjects do not measure every column, so not all are tested."
            )
    elif validation.relative() >= NO_BETTER * validation.relative("mean"):
        yield Concern(
            "The held-out subjects are predicted no better than by the mean, and far worse than "
            "the model expects. Question the equations, and look for subjects unlike the rest.",
            "no-better-than-baseline",
            "poor",
        )
    else:
        yield Concern(
            f"The held-out subjects lie {tested.size:.2g} times as far from the population as it "
            "expects. Look for subjects unlike the rest, or for a covariate.",
            "dispersion",
        )


def explained(misfits: dict[str, float]) -> Iterator[Concern]:
    """Of each column whose noise is fitted: the error of the subjects' own curves, as a share of
    the spread."""
    for name, misfit in misfits.items():
        if misfit >= NO_BETTER:
            yield Concern(
                f"Even each subject's own curve fits {name} no better than its mean. Question the "
                "equations and their starts.",
                "no-better-than-baseline",
                "poor",
            )
        elif misfit > NOISIEST:
            yield Concern(
                f"The subjects' own curves leave most of {name}, as noise of {misfit:.0%} of its "
                "spread."
            )


def trend(trends: list[Pattern], memories: list[Pattern]) -> Iterator[Concern]:
    """A misfit that the subjects share; or else one that each has in its own way."""
    if found := _clearest(trends, _SLIGHT_TREND):
        yield Concern(
            f"The residuals of {found.name} follow a trend in {found.against}, of {found.size:.2g} "
            "times the noise. The equations may lack a compartment, a lag or a saturation.",
            "correlated-residuals",
            is_cause=True,
        )
    elif found := _clearest(memories, _SLIGHT_MEMORY):
        yield Concern(
            f"Within a subject, each residual of {found.name} has a correlation of "
            f"{found.size:.2g} with the next. Another parameter may differ between subjects, or "
            "the equations may lack a term.",
            "correlated-residuals",
        )


def dispersion(columns: dict[str, Dispersion]) -> Iterator[Concern]:
    """A distribution that is stated in full must be as wide as the cells show."""
    for name, found in columns.items():
        if found.too_narrow or found.too_wide:
            yield Concern(refutation(found, name, widened=False), "dispersion")


def scatter(patterns: list[Pattern]) -> Iterator[Concern]:
    """The noise must grow with the value as its model says."""
    if found := _clearest(patterns, _SLIGHT_RATIO):
        yield Concern(
            f"Beside the noise that the model gives, the residuals of {found.name} are "
            f"{found.against} at high values than at low ones, by up to {found.size:.2g} times. "
            "State noise with a constant and a proportional part, as in normal(C, a + b*C).",
            "noise-model",
        )


def wild_cells(patterns: list[Pattern]) -> Iterator[Concern]:
    """None is set aside, since a subject's few cells cannot outvote one."""
    if found := _clearest(patterns, 0.0):
        yield Concern(
            f"{found.name} lies {found.size:.2g} standard deviations from the fit at "
            f"{found.against}. If that is a mistake, blank it; or state heavier tails with "
            "student(...).",
            "outliers",
        )


def population(dependences: list[Pattern], shapes: list[Pattern]) -> Iterator[Concern]:
    """The draws must not follow a covariate; and must be normal, unless one explains why not."""
    covariate = _clearest(dependences, _WEAK, _FALSE_COVARIATE)
    if covariate:
        yield Concern(
            f"{covariate.name} varies with {covariate.against}, which explains "
            f"{covariate.size:.0%} of its differences between subjects. Put that in the centre of "
            "its distribution; if it is a dose, look for a saturation.",
            "missing-covariate",
        )
    for each in shapes:
        if _clearest([each], _NEARLY_NORMAL, _FALSE_SHAPE) and not (
            covariate and covariate.name == each.name
        ):
            yield Concern(
                f"The subjects' values of {each.name} do not follow its distribution. They may "
                "form groups, or a few may be unlike the rest: see fit.individuals.",
                "population-shape",
            )


def correlation(patterns: list[Pattern]) -> Iterator[Concern]:
    """It leaves the population's values right, so it is only named."""
    if found := _clearest(patterns, _WEAK):
        yield Concern(
            f"The subjects' values of {found.name} and {found.against} go together, and are drawn "
            f"independently. Add correlated {found.name}, {found.against}, or a covariate of both.",
            "correlated-draws",
            "good",
        )


def enough_data(subjects: int, freedom: float) -> Iterator[Concern]:
    """`freedom` counts the cells beyond those that set the draws."""
    if subjects < _LEAST_SUBJECTS:
        yield Concern(f"With {subjects} subjects, there are too few to test a population.")
    elif freedom < _LEAST_FREEDOM:
        yield Concern("Too few measurements are left, once each subject is determined, to test it.")


def bounds(system: System, model: Model) -> Iterator[Concern]:
    """An sd of zero is no fault of the model, but says that a draw is needless."""
    values, theta = dict(zip(system.parameters, model.theta, strict=False)), model.theta.copy()
    for drawn in system.drawn:
        if values.get(name := spread_power(drawn)[0]) == 0:
            theta[system.parameters.index(name)] = np.nan
            yield Concern(
                f"{name} stopped at zero: the data show no difference in {drawn.target.name} "
                "between the subjects. Its draw can be dropped.",
                "at-bound",
                "good",
            )
    yield from at_bounds(model.replace(theta=theta))


def _leverage(column: ColumnResiduals, local: Laplace) -> float:
    return float(local.leverages[column.cells.rows, column.cells.stated.column].mean())


def _names(system: System) -> list[str]:
    return [each.target.name for each in system.drawn]


def _clearest(patterns: Iterable[Pattern], slight: float, false: float = _FALSE) -> Pattern | None:
    """Of those that are beyond chance, allowing for their number, and larger than slight."""
    patterns = list(patterns)
    clear = [e for e in patterns if e.chance * len(patterns) < false and e.size > slight]
    return min(clear, key=lambda each: (each.chance, -each.size), default=None)
