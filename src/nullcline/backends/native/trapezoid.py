"""The trapezoid rule between two nodes, a segment in each lane."""

from nullcline.backends.native.builder import Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.backends.native.integration import Stretches
from nullcline.backends.native.machine import Linked, Machine, load_lane, store_lane


@Routine
def trapezoid(
    code: Builder,
    linked: Linked,
    begin: Value,
    end: Value,
    stretches: Stretches,
    nodes: Memory,
    found: tuple[Memory, Memory, Memory, Memory],
) -> None:
    """For the row of each stretch: its defect, and the Jacobians in the node before, in its own and
    in theta, unless these have no rows."""
    machine, size = Machine(code, linked), nodes.shape[1]
    defects, by_ends = code.array(size), code.array(2, size, size)
    by_theta, derivatives = code.array(size, machine.parameters), found[1].shape[0] > 0
    for first in code.range(begin, end, step=code.lanes):
        with code.when(machine.is_wanted):
            rows, used = stretches.first.after(first), code.minimum(end - first, code.lanes)
            defects.fill(0.0)
            by_theta.fill(0.0)
            for lane in code.range(used):
                load_lane(machine.arguments.after(size + 1), lane, stretches.intervals[rows[lane]])
            for side in code.range(2):
                for lane in code.range(used):
                    load_lane(machine.arguments, lane, nodes[rows[lane] - 1 + side])
                machine.arguments[size], sign = side, 2.0 * side - 1.0
                machine.forward(slopes=True)
                for state in code.range(size):
                    defects[state] += sign * machine.arguments[state] - 0.5 * machine.output(state)
                for state in code.range(code.where(derivatives, size, 0)):
                    machine.pull_output(state, by_theta=True)
                    for other in code.range(size):
                        by_ends[side, state, other] = -0.5 * machine.by_varied(other)
                    by_ends[side, state, state] += sign
                    for index in code.range(machine.parameters):
                        by_theta[state, index] -= 0.5 * machine.by_theta(index)
            for lane in code.range(used):
                store_lane(found[0][rows[lane]], defects, lane)
                with code.when(derivatives):
                    parts = by_ends[0], by_ends[1], by_theta
                    for target, source in zip(found[1:], parts, strict=True):
                        store_lane(target[rows[lane]], source, lane)
