from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import bare, concerns_of, held_out

from nullcline.families.fields import checks
from nullcline.families.fields.assessment import FieldErrors, FreshResiduals
from nullcline.families.fields.candidates import _intervals, _too_few_stages
from nullcline.families.fields.snapshots import undersampling
from nullcline.families.fields.stages import Stages
from nullcline.families.fields.training import Round
from nullcline.language.field_system import resolve_field
from nullcline.models.field import FieldNetwork
from nullcline.models.parameters import Interval

SYSTEM = resolve_field("u_t = k*(1 - u^2) + d*u_x; k < 5", ("t", "x"), ["u"])
ERRORS = FieldErrors(np.zeros(1), np.zeros(1), np.zeros((2, 1)), np.zeros(1))
FRESH = FreshResiduals(1e-5, np.eye(2))
FAILS = "the equations fail", "large-residual"


def _field(k=1.0, units=((1, 0), (0, 0)), heights=(1, 0)):
    """A sum of height·tanh(rate·t + shift) over the units. By default it solves the equation."""
    first = [(rate, 0, shift) for rate, shift in units]
    theta = np.r_[k, 1.0, np.ravel(first), heights, 0]
    box = np.zeros(2), np.ones(2), np.zeros(1), np.ones(1)
    return FieldNetwork(theta, ("u",), ("u",), ("t", "x"), *box, SYSTEM, (0,), (False,) * 2, (2,))


def _concerns(check, validation=None, k=1.0, half=0.0, noise=0.0):
    intervals = Interval("k", k, k - half, k + half), Interval("d", 1, 1, 1)
    return concerns_of(bare(_field(k), noise, parameters=intervals), validation, [check])


@case("no better than their mean", "no-better-than-baseline", "poor", raised=0.96, spared=0.94)
def baseline(error):
    return _concerns(checks.baseline, held_out(error))


@case("held-out error in x", raised=0.051, spared=0.049)
def held_out_error(error):
    return _concerns(checks.accuracy, held_out(error))


@case("held-out error in x", raised=0.21, spared=0.19)
def held_out_error_near_the_noise(error):
    return _concerns(checks.accuracy, held_out(error, noise=0.1))


@case("held-out error in x", raised=0.61, spared=0.59)
def held_out_error_whatever_the_noise(error):
    return _concerns(checks.accuracy, held_out(error, noise=0.6))


@case("do not separate 'k', 'd'", "unidentifiable", raised=1e-7, spared=1e-4)
def terms_that_are_alike(difference):
    fresh = replace(FRESH, effects=np.array([[1, 1], [0, difference]]))
    return _concerns(partial(checks.coefficients, fresh))


@case("k stopped at its bound", "at-bound", raised=5.0, spared=4.999)
def bound(k):
    return _concerns(partial(checks.coefficients, FRESH), k=k)


@case("hardly determine k", "unidentifiable", raised=0.51, spared=0.49)
def wide_interval(half):
    return _concerns(partial(checks.coefficients, FRESH), half=half)


@case("hardly determine k", "unidentifiable", raised=0.011, spared=0.009)
def wide_interval_of_a_small_term(half):
    return _concerns(partial(checks.coefficients, FRESH), k=1e-4, half=half)


@case("of the term with k", "large-residual", raised=0.021, spared=0.019)
def residual_against_a_term(size):
    return _concerns(partial(checks.coefficients, replace(FRESH, size=size)), k=0.1)


def _residuals(noise=0.0, correlation=0.0, **sizes):
    errors = replace(ERRORS, correlation=np.array([correlation]))
    return _concerns(partial(checks.residuals, errors), held_out(**sizes), noise=noise)


@case(*FAILS, raised=0.0011, spared=0.0009)
def residual(size):
    return _residuals(residual=size)


@case(*FAILS, "poor", raised=0.031, spared=0.029, milder="doubtful")
def gross_residual(size):
    return _residuals(residual=size)


@case(*FAILS, raised=0.0061, spared=0.0059)
def residual_with_noise(size):
    return _residuals(0.05, residual=size)


@case(*FAILS, raised=0.3, spared=0.0)
def a_pattern_does_not_count_as_noise(correlation):
    return _residuals(0.05, correlation, residual=0.002)


@case("the conditions fail", "large-residual", raised=0.0011, spared=0.0009)
def conditions(size):
    return _residuals(residual=0.0, conditions=size)


@case("leave u uncertain", "unidentifiable", raised=0.11, spared=0.09)
def uncertain_field(deviation):
    errors = replace(ERRORS, deviation=np.array([deviation]))
    return _concerns(partial(checks.identifiability, errors))


@case("follow a pattern", "correlated-residuals", raised=0.26, spared=0.24)
def pattern(correlation):
    errors = replace(ERRORS, correlation=np.array([correlation]))
    return _concerns(partial(checks.correlation, errors), held_out(noise=0.02))


@case("still moving", "not-converged", "poor", raised=0.031, spared=0.029)
def moving_coefficient(move):
    rounds = [Round(np.array([k, 1.0]), 0.0, 0.0, 1.0) for k in (3, 1 + move, 1)]
    errors = replace(ERRORS, covariance_factor=0.02 * np.eye(2))
    return _intervals(SimpleNamespace(model=_field(), rounds=rounds), errors, 1.96, FRESH)[1]


def _finer(k, own):
    """The residual of its own step is the share `own` of that with twice the stages."""
    stages, model = Stages(np.array([-1.0, 1.0]), 8), _field(k)
    size = FreshResiduals.of(model, replace(stages, q=16), 16, np.random.default_rng(0)).size
    trainer = SimpleNamespace(model=model, rng=np.random.default_rng(0))
    return _too_few_stages(trainer, stages, replace(FRESH, size=own * size), 16)


@case("Raise q from 8", "too-few-stages", raised=0.32, spared=0.34)
def finer_step(own):
    return _finer(1.1, own)


@case("Raise q from 8", "too-few-stages", raised=1.002, spared=1.001)
def finer_step_that_hardly_fails(k):
    return _finer(k, 0.0)


def _bump(travel, snapshots=2):
    """It rises from zero and falls back between two times, and its spread counts as 0.1."""
    height = 0.1 * travel / 4
    model = _field(units=((20, 3), (20, -3)), heights=(height, -height))
    times = np.r_[-1, np.linspace(1, 2, snapshots - 1)]
    return undersampling(model, series(0 * times, inputs=np.column_stack([times, 0 * times])))


@case("Between two snapshots", "unidentifiable", raised=3.6, spared=3.4)
def roundabout_way(travel):
    return _bump(travel)


@case("Between two snapshots", "unidentifiable", raised=4, spared=5)
def roundabout_way_with_many_times(snapshots):
    return _bump(10.0, snapshots)
