import numpy as np
from pipeline.cases import case

from nullcline.data.column_roles import Roles
from nullcline.families.fields.discovery.checks import doubts
from nullcline.families.fields.discovery.writing import Naming
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.gridding import gridded
from nullcline.inference.weak_form.terms import FieldTerm, rate
from nullcline.spec.points import field_data

U = ((0, (0, 0)),)
DECAY, DRIFT, SPREAD = (FieldTerm((0, order), U) for order in range(3))


def _doubts(terms, waves=(1, 2.5, 4), speed=0.0, diffusion=0.1):
    """Of these terms, in a solution of u_t = diffusion*u_xx - speed*u_x."""
    t, x = (each.ravel() for each in np.meshgrid(np.linspace(0, 2, 30), np.linspace(0, 6, 50)))
    u = sum(np.exp(-diffusion * k**2 * t) * np.sin(k * (x - speed * t)) for k in waves)
    u += 1e-3 * np.random.default_rng(0).normal(size=len(u))
    data = field_data(Roles("t", None, ("u",), space=("x",)), np.column_stack([t, x]), u[:, None])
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
