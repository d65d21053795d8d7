"""Of a population's residuals and draws."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from pipeline.cases import case

from nullcline.families.typed.population import checks, draws
from nullcline.families.typed.population.residuals import Pattern
from nullcline.inference.dispersion import Dispersion
from nullcline.inference.mixed.modes import Sample
from nullcline.language.resolver import resolve
from nullcline.models.base import StatedColumn
from nullcline.models.distributions import DISTRIBUTIONS
from nullcline.models.equations import Equations
from nullcline.pipeline.scores import ColumnScore, Validation

ONE, OTHER = np.random.default_rng(0).normal(size=(2, 60))


def _held_out(size=1.0, error=0.5, columns=1):
    validation = Validation("", (ColumnScore("DV", error, 1.0, 1.0, 1.0, 0.1),))
    solution = SimpleNamespace(model=SimpleNamespace(outputs=["DV"] * columns))
    evidence = SimpleNamespace(validation=validation, solution=solution)
    return list(checks.held_out(Pattern("", "", 1e-4, size), evidence))


def _known(*values):
    """Draws that the cells leave no doubt about."""
    return Sample(np.column_stack(values)[None], np.zeros(0), np.ones((1, len(values[0]))))


@case("do not measure every column", raised=2, spared=1)
def column_that_is_not_tested(columns):
    return _held_out(columns=columns)


@case("no better than by the mean", "no-better-than-baseline", "poor", raised=2.0, spared=1.2)
def held_out_subjects_that_are_missed(size):
    return _held_out(size, error=1.0)


@case("1.4 times as far from the population", "dispersion", raised=1.4, spared=1.2)
def held_out_subjects_that_are_unlike(size):
    return _held_out(size)


@case("own curve fits DV no better", "no-better-than-baseline", "poor", raised=0.97, spared=0.9)
def curves_that_explain_nothing(misfit):
    return list(checks.explained({"DV": misfit}))


@case("own curves leave most of DV", raised=0.7, spared=0.5)
def curves_that_explain_little(misfit):
    return list(checks.explained({"DV": misfit}))


@case("follow a trend in time", "correlated-residuals", raised=0.3, spared=0.1)
def trend(size):
    return list(checks.trend([Pattern("DV", "time", 1e-9, size)], []))


@case("correlation of 0.3 with the next", "correlated-residuals", raised=1e-4, spared=0.01)
def memory(chance):
    return list(checks.trend([], [Pattern("DV", "", chance, 0.3)]))


@case("as poisson(...) states", "dispersion", raised=200, spared=110)
def counts_that_scatter_more(squares):
    stated = StatedColumn(DISTRIBUTIONS["poisson"], (0,), False)
    return list(checks.dispersion({"DV": Dispersion(stated, squares, 100)}))


@case("are larger at high values", "noise-model", raised=2.0, spared=1.3)
def noise_that_grows(ratio):
    return list(checks.scatter([Pattern("DV", "larger", 1e-9, ratio)]))


@case("from the fit at time 2 for ID 4", "outliers", raised=1e-4, spared=0.05)
def wild_cell(chance):
    return list(checks.wild_cells([Pattern("DV", "time 2 for ID 4", chance, 5.0)]))


@case("CL varies with SEX", "missing-covariate", raised=1.5, spared=0.3)
def covariate(effect):
    known = pd.DataFrame({"SEX": np.where(OTHER > 0, "M", "F"), "AGE": np.roll(OTHER, 1)})
    means = (ONE + effect * (OTHER > 0))[:, None]
    return list(checks.population(list(draws.dependences(["CL"], means, known)), []))


@case("CL do not follow its distribution", "population-shape", raised=6.0, spared=1.0)
def two_groups(gap):
    found = draws.shapes(["CL"], _known(ONE + gap * (OTHER > 0)), np.random.default_rng(0))
    return list(checks.population([], list(found)))


@case("Add correlated V, CL", "correlated-draws", "good", raised=1.0, spared=0.1)
def draws_that_go_together(share):
    found = draws.correlations(["V", "CL"], _known(ONE, OTHER + share * ONE))
    return list(checks.correlation(list(found)))


@case("too few to test a population", raised=7, spared=8)
def few_subjects(subjects):
    return list(checks.enough_data(subjects, 50))


@case("once each subject is determined", raised=5, spared=10)
def few_cells(freedom):
    return list(checks.enough_data(30, freedom))


@case("omega stopped at zero", "at-bound", "good", raised=0.0, spared=0.01)
def spread_of_zero(omega):
    text = "x' = -k*x; k ~ lognormal(1, omega) by ID"
    system = resolve(text, ["x", "ID"], lambda name: "x")
    return list(checks.bounds(system, Equations.of(system, np.array([omega]))))
