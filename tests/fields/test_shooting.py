"""Noisy snapshots that are fitted by solving from the first."""

import numpy as np
import pytest
from fields.test_discovery import merging_fronts, table

import nullcline as nc
from nullcline.families.fields.shooting import Shot
from nullcline.families.fields.shooting_candidates import _leaves_noise, _solution
from nullcline.language.field_system import resolve_field
from nullcline.spec.points import field_data


def shot(text, guesses, fields=merging_fronts, periodic=False, x=(-6, 6, 150)):
    """From a rough field, with coefficients that are well off."""
    rough = nc.fit(table(fields, 0.05, x=x), space="x")
    given = table(fields, 0.02, times=(0, 3, 2), x=x)
    data = field_data(rough.record.roles, given[["t", "x"]].to_numpy(), given[["u"]].to_numpy())
    model = rough.model.replace(
        system=resolve_field(text, ("t", "x"), ["u"]),
        theta=np.array(guesses),
        periodic=(False, periodic),
    )
    return Shot.like(model, data, np.array([0.02])).descended()


def test_the_coefficients_are_as_near_as_their_intervals_say():
    found = shot("u_t + a*u*u_x = nu*u_xx", [1.2, 0.1])
    assert _leaves_noise(found)
    for each, truth in zip(_solution(found).parameters, (1, 0.25), strict=True):
        assert abs(each.value - truth) < 1.5 * (each.high - each.value) < 0.2 * truth


def test_a_periodic_field():
    def waves(t, x):
        return {"u": sum(np.exp(-0.05 * k**2 * t) * np.sin(k * (x - 0.3 * t)) for k in (1, 2))}

    text = "u_t + c*u_x = D*u_xx; u(t, 0) = u(t, 2*pi)"
    found = shot(text, [0.4, 0.03], waves, True, (0, 2 * np.pi, 150))
    assert found.coefficients == pytest.approx([0.3, 0.05], rel=0.04)
    ends = _solution(found).model.spline.at(np.array([[1.5, 0], [1.5, 2 * np.pi]]), (0, 0))
    np.testing.assert_allclose(ends, waves(1.5, 0)["u"], atol=0.015)


def test_wrong_equations_leave_more_than_noise():
    found = shot("u_t = nu*u_xx", [0.3])
    assert found is None or not _leaves_noise(found)
