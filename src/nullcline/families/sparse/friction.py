"""A start for bodies with dry friction whose positions alone are measured.

A linear model of such a body is poor, and its hidden state may be far from the speed whose sign
matters. So that sign is in the model from the first, and is fitted as typed equations are.
"""

import numpy as np

from nullcline.families.sparse.library import CandidateLibrary, Subset
from nullcline.inference.estimate import LOOSE, TIGHT, Estimate
from nullcline.inference.tightening import first_stage, with_tight_nodes
from nullcline.models.library import Slot, Term

# Of the root mean square of its equation's rate. The search finds weaker friction from a linear
# model, and a sign often takes up this much of what other terms would.
_LEAST_FRICTION = 0.1


def with_friction(library: CandidateLibrary, start: Estimate) -> tuple[Subset, Estimate] | None:
    """Linear terms and the sign of each hidden speed, with their fit; None if no sign matters."""
    measured = len(start.data.scales)
    speeds = {term.factors[0][0] for at, term in library.slots[: library.fixed] if at < measured}
    slots = ((at, *library.slots[at]) for at in library.offered)
    signs = [at for at, state, term in slots if state == term.switch and state in speeds]
    if not signs:
        return None
    # No input acts on a position directly, or the hidden state would not be its speed.
    linear = (at for at in library.up_to(1) if library.slots[at][0] not in library.parents)
    chosen = tuple(sorted([*linear, *signs]))
    first = library.estimate(start, chosen, np.zeros(len(chosen)))
    rough = first_stage(first.with_process(level=LOOSE, shares=np.ones(len(start.scales))))
    if rough is None:
        return None
    found = library.coefficients(rough, chosen) * library.units[list(chosen)]
    values = {library.slots[at]: value for at, value in zip(chosen, found, strict=True)}
    if not any(_is_braked(rough, values, library.slots[at][0]) for at in signs):
        return None
    tight = with_tight_nodes(rough.with_solver(scheme="explicit"))
    fitted = start.but(model=tight.model, parameters=tight.parameters, nodes=tight.nodes)
    return chosen, fitted.with_observation(sigma=tight.sigma).with_process(level=TIGHT)


def _is_braked(rough: Estimate, values: dict[Slot, float], speed: int) -> bool:
    """Whether dry friction matters in the equation of that speed. If a negative damping undoes
    half of it, the two only imitate some other term, as in an oscillator that excites itself."""
    friction, slope = (values[speed, Term(((speed, each),))] for each in ("sign", "1"))
    both = rough.nodes[:, speed], rough.kernel.rates(rough.points)[:, speed]
    size, rate = np.sqrt(np.mean(np.square(both), axis=1))
    return bool(-friction > max(_LEAST_FRICTION * rate, 2 * slope * size))
