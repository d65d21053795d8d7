import numpy as np
from pipeline.cases import case

from nullcline.data.column_roles import Roles
from nullcline.families.fields.discovery.checks import doubts
from nullcline.families.fields.discovery.writing import Naming
from nullcline.families.fields.forecasting import spline_field
from nullcline.families.fields.weak_checks import conditions, determination
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.gridding import gridded
from nullcline.inference.weak_form.terms import FieldTerm, rate
from nullcline.language.field_system import resolve_field
from nullcline.models.parameters import Interval
from nullcline.spec.points import field_data

U = ((0, (0, 0)),)
DECAY, DRIFT, SPREAD = (FieldTerm((0, order), U) for order in range(3))


def _data(waves=(1, 2.5, 4), speed=0.0, diffusion=0.1):
    """A solution of u_t = diffusion*u_xx - speed*u_x."""
    t, x = (each.ravel() for each in np.meshgrid(np.linspace(0, 2, 30), np.linspace(0, 6, 50)))
    u = sum(np.exp(-diffusion * k**2 * t) * np.sin(k * (x - speed * t)) for k in waves)
    u += 1e-3 * np.random.default_rng(0).normal(size=len(u))
    return field_data(Roles("t", None, ("u",), space=("x",)), np.column_stack([t, x]), u[:, None])


def _doubts(terms, *others, **named):
    data = _data(*others, **named)
    fit = WeakFit.afresh(gridded(data).form, rate(0, 1, 2), terms)
    return list(doubts(fit, [DECAY, DRIFT, SPREAD], Naming(("t", "x"), ("u",))))


@case("No term explains", "no-better-than-baseline", "poor", raised=(), spared=(SPREAD,))
def no_term(terms):
    return _doubts(terms)


@case("unexplained", "large-residual", raised=0.01, spared=0.0)
def a_small_term_is_missing(speed):
    return _doubts((SPREAD,), speed=speed)


@case("unexplained", "large-residual", "poor", raised=0.5, spared=0.01, milder="doubtful")
def a_large_term_is_missing(speed):
    return _doubts((SPREAD,), speed=speed)


@case("such as u_t = -0.4*u", "unidentifiable", raised=(2,), spared=(2, 3))
def one_mode(waves):
    return _doubts((SPREAD,), waves)


@case("one wave that travels", "unidentifiable", raised=0.0, spared=0.05)
def a_travelling_wave(diffusion):
    return _doubts((DRIFT, SPREAD) if diffusion else (DRIFT,), speed=1.0, diffusion=diffusion)


def _of_field(field, terms):
    t, x = (each.ravel() for each in np.meshgrid(np.linspace(0, 2, 30), np.linspace(0, 6, 50)))
    u = field(t, x) + 0.02 * np.random.default_rng(0).normal(size=len(t))
    data = field_data(Roles("t", None, ("u",), space=("x",)), np.column_stack([t, x]), u[:, None])
    fit = WeakFit.afresh(gridded(data).form, rate(0, 1, 2), terms)
    return list(doubts(fit, list(terms), Naming(("t", "x"), ("u",))))


@case("coefficient of u_xx changed with t", "correlated-residuals", raised=0.1, spared=0.0)
def a_coefficient_that_grows(growth):
    def field(t, x):
        return sum(
            np.exp(-0.1 * k**2 * (t + growth * t**2 / 2)) * np.sin(k * x) for k in (1, 2.5, 4)
        )

    return _of_field(field, (SPREAD,))


@case("smaller than its noise", "unidentifiable", raised=0.004, spared=0.3)
def a_slow_decay(k):
    return _of_field(lambda t, x: np.exp(-k * t) * np.sin(2 * x), (DECAY,))


@case("such as sin(u)", "unidentifiable", raised=True, spared=False)
def a_sine_as_a_series(is_sine):
    def field(t, x):
        first = 2 * np.sin(x)
        if is_sine:
            return 2 * np.arctan(np.tan(first / 2) * np.exp(t))
        return first * np.exp(t) / np.sqrt(1 + first**2 * np.expm1(2 * t) / 4)

    return _of_field(field, tuple(FieldTerm((0, 0), U * n) for n in (1, 3, 5)[: 2 + is_sine]))


@case("leave 'k' open", "unidentifiable", raised=0.51, spared=0.49)
def a_vague_coefficient(half):
    return list(determination([Interval("k", 1, 1 - half, 1 + half)]))


@case("do not meet an initial or a boundary", "large-residual", raised=0.1, spared=0.0)
def a_condition_that_the_data_break(value):
    system = resolve_field(f"u_t = 0.1*u_xx; u(t, 0) = {value}", ("t", "x"), ["u"])
    data = _data()
    return list(conditions(spline_field(gridded(data), data.roles, system, np.zeros(0), False)))
