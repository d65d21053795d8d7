"""Crossing one interval in each lane, from the share 0 to 1, in equal or in adaptive steps."""

from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native import elementary
from nullcline.backends.native.builder import Builder, Memory, Value
from nullcline.backends.native.steps import Step, set_identity
from nullcline.backends.tableaus import GROW, LEAST_STEP, ORDER, SAFETY, SHRINK


class Control(NamedTuple):
    """The limits of adaptive steps."""

    # A step may err in a state by the `tolerance` times its scale plus its size.
    scales: Any
    # In one interval. A run that needs more is stiff, or blows up.
    most_steps: Any = 100_000
    # A run fails once a state is this large.
    limit: Any = np.inf
    # Far below the noise of any measurement.
    tolerance: Any = 1e-9


class Crossing:
    """It moves `x`; and with `derivatives`, sets the Jacobians of the end in the start."""

    def __init__(self, code: Builder, step: Step, derivatives: Value) -> None:
        self.code, self.step, self.derivatives, self.size = code, step, derivatives, step.size
        machine = step.machine
        self.x, self._column = code.array(self.size), code.array(self.size)
        self.by_state = code.array(machine.varied, self.size)
        self.by_theta = code.array(self.size, machine.parameters)
        # The share at which it ended, which is under 1 after a root or a failure.
        self.share = code.array(1)
        # The function's further outputs. It stops where one rises through zero.
        self._conditions = code.array(machine.outputs - self.size)

    def in_equal_steps(self, count: Value) -> None:
        """That many in each lane."""
        code, index, h = self.code, self.code.variable(0.0), 1.0 / count
        self._begin()
        with code.loop(lambda: (count > index.value) & self.step.machine.is_wanted):
            share = index.value * h
            self.step.take(self.x, share, h)
            self._accept(count > index.value, share, h)
            index.value += 1.0
        self.share[0] = 1.0

    def adaptively(self, live: Value, first: Value, control: Control) -> Value:
        """From a first step, in the live lanes. Returns the step to try next. A failure is NaN.

        A step that passes a root is bisected, and ends within rounding beyond it.
        """
        code, zero = self.code, self.code.in_lanes(0.0)
        share, proposal = code.variable(code.where(live, zero, 1.0)), code.variable(first)
        low, high = code.variable(zero), code.variable(zero + np.inf)
        going, arrived, count = code.variable(live), code.variable(~live), code.variable(0)
        self._begin()
        self._rises(self.x, zero, live)
        with code.loop(lambda: going.value & self.step.machine.is_wanted):
            at, left = share.value, 1.0 - share.value
            h = code.where(going.value, code.minimum(proposal.value, left), 0.0)
            self.step.take_with_error(self.x, at, h)
            error, inside = self._error(control)
            accurate = going.value & ((error <= 1) | (high.value < np.inf))
            rose = self._rises(self.step.end, at + h, accurate & (high.value == np.inf)) & accurate
            high.value = code.where(rose, h, high.value)
            bracketed = high.value < np.inf
            low.value = code.where(bracketed & ~rose, h, low.value)
            narrow = high.value - low.value <= LEAST_STEP
            accepted = accurate & (~bracketed | (rose & narrow))
            with code.when(accepted):
                self._accept(accepted, at, h)
            share.value = code.where(accepted, code.where(h < left, at + h, 1.0), at)
            middle = code.where(narrow, high.value, 0.5 * (low.value + high.value))
            following = code.where(bracketed, middle, h * self._factor(error))
            proposal.value = code.where(going.value, following, proposal.value)
            arrived.value |= accepted & inside & (rose | (share.value == 1))
            count.value += 1
            able = (bracketed | (proposal.value > LEAST_STEP)) & (count.value < control.most_steps)
            going.value &= ~arrived.value & able & (inside | ~accepted)
        for state in code.range(self.size):
            self.x[state] = code.where(arrived.value, self.x[state], np.nan)
        self.share[0] = share.value
        return proposal.value

    def _begin(self) -> None:
        with self.code.when(self.derivatives):
            set_identity(self.by_state)
            self.by_theta.fill(0.0)

    def _accept(self, lanes: Value, share: Value, h: Value) -> None:
        code, step = self.code, self.step
        with code.when(self.derivatives):
            step.differentiate(share, h)
            self._chain(lanes, self.by_state, None)
            self._chain(lanes, self.by_theta, step.by_theta)
        for state in code.range(self.size):
            self.x[state] = code.where(lanes, step.end[state], self.x[state])

    def _chain(self, lanes: Value, jacobian: Memory, added: Memory | None) -> None:
        """Carry a Jacobian through the step."""
        code, old = self.code, self._column
        for column in code.range(jacobian.shape[1]):
            for row in code.range(self.size):
                old[row] = jacobian[row, column]
            for row in code.range(self.size):
                total = code.variable(code.in_lanes(added[row, column] if added else 0.0))
                for state in code.range(self.size):
                    slope = self.step.by_state[row, state]
                    total.value = code.multiply_add(slope, old[state], total.value)
                jacobian[row, column] = code.where(lanes, total.value, old[row])

    def _error(self, control: Control) -> tuple[Value, Value]:
        """The step's root mean square error over what is allowed; and if it ends in the limit."""
        code, step = self.code, self.step
        total, largest = (code.variable(code.in_lanes(0.0)) for _ in range(2))
        for state in code.range(self.size):
            end = abs(step.end[state])
            size = control.scales[state] + code.maximum(end, abs(self.x[state]))
            relative = step.error[state] / (control.tolerance * size)
            total.value += relative * relative
            largest.value = code.maximum(largest.value, end)
        return code.intrinsic("sqrt", total.value / self.size), largest.value < control.limit

    def _factor(self, error: Value) -> Value:
        """By which the step changes."""
        code = self.code
        factor = SAFETY * elementary.exp(code, code.intrinsic("log", error) * (-1 / ORDER))
        return code.minimum(code.maximum(code.in_lanes(SHRINK), factor), float(GROW))

    def _rises(self, x: Memory, share: Value, kept: Value) -> Value:
        """Whether a condition has turned positive there. Where none has, the `kept` lanes go on
        from these values."""
        code, conditions, machine = self.code, self._conditions, self.step.machine
        rose = code.variable(kept & 0)
        with code.when(conditions.shape[0] > 0):
            self.step.evaluate(x, share)
            for index in code.range(conditions.shape[0]):
                rose.value |= (conditions[index] <= 0) & (machine.output(self.size + index) > 0)
            rose.value &= share > 0
            for index in code.range(conditions.shape[0]):
                value = machine.output(self.size + index)
                conditions[index] = code.where(kept & ~rose.value, value, conditions[index])
        return rose.value
