"""A traced function at many points, with its Jacobians; or applied step after step."""

from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native.builder import Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.backends.native.machine import Linked, Machine, load_lane, store_lane
from nullcline.backends.native.programs import LANES, Program, lanes_for
from nullcline.shapes import Float


class Evaluated(NamedTuple):
    """The Jacobians are in the program's varied argument and in its wanted parameters."""

    values: Float[Any, "points outputs"]
    by_varied: Float[Any, "points outputs varied"]
    by_theta: Float[Any, "points outputs wanted"]


def evaluate(program: Program, points: Float[np.ndarray, "points arguments"]) -> Evaluated:
    """The function at each row of arguments."""
    shape = len(points), program.outputs
    found = Evaluated(
        np.empty(shape), np.empty((*shape, program.varied)), np.empty((*shape, program.wanted))
    )
    sweeps = 1 + program.outputs if program.varied or program.wanted else 1
    arguments = np.ascontiguousarray(points, dtype=float), found
    program.run(_evaluate, arguments, len(points), LANES, len(points) * sweeps)
    return found


@Routine
def _evaluate(
    code: Builder, linked: Linked, begin: Value, end: Value, points: Memory, found: Evaluated
) -> None:
    machine = Machine(code, linked)
    values = code.array(machine.outputs)
    by_varied, by_theta = code.array(machine.varied), code.array(machine.parameters)
    for first in code.range(begin, end, step=code.lanes):
        with code.when(machine.is_wanted):
            used = code.minimum(end - first, code.lanes)
            for lane in code.range(used):
                load_lane(machine.arguments, lane, points[first + lane])
            machine.forward(slopes=True)
            for index in code.range(machine.outputs):
                values[index] = machine.output(index)
                with code.when(machine.varied + machine.parameters > 0):
                    machine.pull_output(index, by_theta=True)
                    for place in code.range(machine.varied):
                        by_varied[place] = machine.by_varied(place)
                    for place in code.range(machine.parameters):
                        by_theta[place] = machine.by_theta(place)
                    for lane in code.range(used):
                        store_lane(found.by_varied[first + lane, index], by_varied, lane)
                        store_lane(found.by_theta[first + lane, index], by_theta, lane)
            for lane in code.range(used):
                store_lane(found.values[first + lane], values, lane)


def scan(
    program: Program,
    carried: Float[np.ndarray, "paths carried"],
    shared: Float[np.ndarray, "steps shared"],
    own: Float[np.ndarray, "steps paths own"],
    fixed: Float[np.ndarray, "paths fixed"],
) -> Float[np.ndarray, "steps paths outputs"]:
    """The function of these four at each step. Its first outputs are carried to the next."""
    found = np.empty((*own.shape[:2], program.outputs))
    arguments = (*(np.ascontiguousarray(each, float) for each in (carried, shared, own, fixed)),)
    paths = len(carried)
    program.run(_scan, (*arguments, found), paths, lanes_for(paths), paths * len(shared))
    return found


@Routine
def _scan(
    code: Builder,
    linked: Linked,
    begin: Value,
    end: Value,
    carried: Memory,
    shared: Memory,
    own: Memory,
    fixed: Memory,
    found: Memory,
) -> None:
    machine = Machine(code, linked)
    values, at_shared = code.array(machine.outputs), machine.arguments.after(carried.shape[1])
    at_own = at_shared.after(shared.shape[1])
    for first in code.range(begin, end, step=code.lanes):
        used = code.minimum(end - first, code.lanes)
        for lane in code.range(used):
            load_lane(machine.arguments, lane, carried[first + lane])
            load_lane(at_own.after(own.shape[2]), lane, fixed[first + lane])
        for step in code.range(shared.shape[0]):
            with code.when(machine.is_wanted):
                at_shared.reshape(shared.shape[1]).assign(shared[step])
                for lane in code.range(used):
                    load_lane(at_own, lane, own[step, first + lane])
                machine.forward()
                for index in code.range(machine.outputs):
                    values[index] = machine.output(index)
                machine.arguments.reshape(carried.shape[1]).assign(values)
                for lane in code.range(used):
                    store_lane(found[step, first + lane], values, lane)
