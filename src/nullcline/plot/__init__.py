"""Pictures. Each draws on the Matplotlib `ax`, or on a new figure, and returns it."""

from nullcline.plot.fields import field, residual, slices
from nullcline.plot.landscape import energy
from nullcline.plot.phase import basins, bifurcations, phase_portrait, poincare_section, speeds
from nullcline.plot.random import density, transitions
from nullcline.plot.runs import conjugates, coverage
from nullcline.plot.series import candidates, errors, frames, learned_term, simulation, training

__all__ = [
    "basins",
    "bifurcations",
    "candidates",
    "conjugates",
    "coverage",
    "density",
    "energy",
    "errors",
    "field",
    "frames",
    "learned_term",
    "phase_portrait",
    "poincare_section",
    "residual",
    "simulation",
    "slices",
    "speeds",
    "training",
    "transitions",
]
