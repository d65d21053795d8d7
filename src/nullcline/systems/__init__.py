"""Well-known systems, each a Model whose parameters can be changed by keyword."""

from nullcline.systems.catalogue import (
    fitzhugh_nagumo,
    henon_heiles,
    lorenz,
    lotka_volterra,
    pendulum,
    saddle,
    spring,
    two_bodies,
    van_der_pol,
)

__all__ = [
    "fitzhugh_nagumo",
    "henon_heiles",
    "lorenz",
    "lotka_volterra",
    "pendulum",
    "saddle",
    "spring",
    "two_bodies",
    "van_der_pol",
]
