"""Pictures of a fit. Each draws on the Matplotlib `ax`, or on a new figure, and returns it."""

from nullcline.plot.fields import field, residual, slices
from nullcline.plot.landscape import energy
from nullcline.plot.runs import conjugates, coverage

__all__ = ["conjugates", "coverage", "energy", "field", "residual", "slices"]
