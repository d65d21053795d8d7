"""What a model does, whether fitted or from the catalogue. docs/analysis.md has the methods."""

from nullcline.analysis.branches import bifurcations
from nullcline.analysis.cycles import limit_cycles
from nullcline.analysis.linear import linearize, transfer_function
from nullcline.analysis.long_runs import lyapunov_exponents, poincare_section
from nullcline.analysis.portrait import basins, nullclines, separatrices, speeds
from nullcline.analysis.rest import equilibria

__all__ = [
    "basins",
    "bifurcations",
    "equilibria",
    "limit_cycles",
    "linearize",
    "lyapunov_exponents",
    "nullclines",
    "poincare_section",
    "separatrices",
    "speeds",
    "transfer_function",
]
