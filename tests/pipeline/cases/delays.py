"""Of delays."""

import numpy as np
from backends.delayed import equations, estimate_of, rows_at
from pipeline.cases import case

from nullcline.families.typed.delays import fitted_history
from nullcline.pipeline.checks.common import at_bounds


@case("The data show no delay", "at-bound", "good", raised=0.0, spared=0.01)
def delay_of_zero(delay):
    return list(at_bounds(equations("x' = u(t - d) - x", d=delay)))


@case("the first 2 in time of the run", "fitted-history", "good", raised=True, spared=False)
def history(is_fitted):
    estimate = estimate_of(equations("x' = -x(t - 2)"), rows_at(np.arange(9.0)))
    return list(fitted_history(estimate.with_history(is_fitted)))
