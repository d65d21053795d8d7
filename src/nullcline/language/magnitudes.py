"""How large each unknown must be for the terms of the equations to balance.

Terms that are added have one size, the argument of a sine or an exponential is near 1, and a rate
is its state's range over a time scale. In logarithms these are linear conditions, so their
least-squares solution sizes every parameter and hidden state, in whatever units the data have.
"""

import numpy as np

from nullcline.language.evaluation import evaluate
from nullcline.language.system import System
from nullcline.language.tree import NET, Apply, Expression, Name, Number, apply, walk


def net_label(net: Apply) -> str:
    return f"net at {net.at}"


def _is_ramp(part: Expression) -> bool:
    return (
        isinstance(part, Apply) and part.operation in ("min", "max") and Number(0) in part.arguments
    )


def _ramp_label(part: Expression) -> str:
    return f"ramp at {getattr(part, 'at', 0)}"


class Magnitudes:
    """`sizes` holds what the data show, by label; `ranges` how far the measured states move."""

    def __init__(self, system: System, sizes: dict[str, float], ranges: dict[str, float]) -> None:
        labels = [Name(name).label for name in system.parameters]
        labels += [*system.states, *map(net_label, system.nets)]
        self._unknown = [label for label in labels if label not in sizes]
        # max(x - c, 0) may be far smaller than x and c, so each such ramp has a factor of its own.
        parts = [part for each in system.definitions.values() for part in walk(each)]
        self._ramps = [_ramp_label(part) for part in parts if _is_ramp(part)]
        self._unknown += self._ramps
        # A size is a row: its power of each unknown, its power of the time scale, and a logarithm.
        units = np.eye(len(self._unknown) + 2)
        self._time, self._log = units[-2], units[-1]
        self._known = {label: np.log(size) * self._log for label, size in sizes.items()}
        self._rows = {**dict(zip(self._unknown, units, strict=False)), **self._known}
        self._conditions: list[np.ndarray] = []
        self._constants: dict[str, np.float64] = {}
        for label, expression in system.definitions.items():
            self._define(label, expression)
        for state in system.states:
            moves = np.log(ranges[state]) * self._log if state in ranges else self._rows[state]
            self._balance(self._rows.get(state + "'"), moves - self._time)
        for start in system.starts:
            self._balance(self._size(start.value), self._rows[start.target.label])

    def solve(self, time_scale: float, given: dict[str, float]) -> dict[str, float]:
        """The size of every unknown, taking the `given` ones nearly as they are."""
        pins = [
            10 * (self._rows[label] - np.log(abs(value)) * self._log)
            for label, value in given.items()
            if value
        ]
        # What nothing determines is taken to be near 1.
        rows = np.array(
            [
                *self._conditions,
                *pins,
                *((0.05 if n in self._ramps else 1e-3) * self._rows[n] for n in self._unknown),
            ]
        )
        rows = rows.reshape(-1, len(self._log))
        wanted = -rows[:, -2:] @ [np.log(time_scale), 1.0]
        logs = np.linalg.lstsq(rows[:, :-2], wanted)[0].clip(-300, 300)
        return dict(zip(self._unknown, np.exp(logs).tolist(), strict=True))

    def _define(self, label: str, expression: Expression) -> None:
        if (value := self._constant(expression)) is not None:
            self._constants[label] = value
        size = self._size(expression)
        if label in self._known:
            self._balance(size, self._known[label])
        elif size is not None:
            self._rows[label] = size

    def _constant(self, expression: Expression) -> np.float64 | None:
        for part in walk(expression):
            if isinstance(part, Name) and part.label not in self._constants:
                return None
            if isinstance(part, Apply) and part.operation == NET:
                return None
        return evaluate(expression, self._constants)

    def _balance(self, one: np.ndarray | None, other: np.ndarray | None) -> None:
        if one is not None and other is not None:
            self._conditions.append(one - other)

    def _size(self, expression: Expression) -> np.ndarray | None:
        """None for zero, which balances anything."""
        if (value := self._constant(expression)) is not None:
            return np.log(abs(value)) * self._log if value and np.isfinite(value) else None
        if not isinstance(expression, Apply):
            return self._rows.get(expression.label) if isinstance(expression, Name) else None
        if expression.operation == NET:
            return self._rows[net_label(expression)]
        if expression.operation == "sqrt":
            return self._size(apply("^", expression.arguments[0], Number(0.5)))
        size = self._combined(expression, [self._size(each) for each in expression.arguments])
        if size is not None and _is_ramp(expression):
            return size + self._rows.get(_ramp_label(expression), 0)
        return size

    def _combined(self, expression: Apply, sizes: list[np.ndarray | None]) -> np.ndarray | None:
        operation, first, last = expression.operation, sizes[0], sizes[-1]
        if operation in ("+", "-", "min", "max"):
            self._balance(first, last)
            present = [size for size in sizes if size is not None]
            return min(present, key=lambda size: np.count_nonzero(size[:-2]), default=None)
        if first is None or operation in ("neg", "abs"):
            return first
        if operation in ("*", "/"):
            return None if last is None else first + last * (1 if operation == "*" else -1)
        if operation == "^":
            exponent = self._constant(expression.arguments[1])
            if exponent is not None and np.isfinite(exponent):
                return first * exponent
            self._balance(last, 0 * self._log)
            return first
        if operation != "sign":
            self._balance(first, last if operation == "atan2" else 0 * self._log)
        return 0 * self._log
